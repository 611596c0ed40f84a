package fleet

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/larder-cache/larder/server/datadir"
	"github.com/larder-cache/larder/testenv"
)

// A Link is a larder's connection to one of the services.
type Link string

// The links.
const (
	ToTemporal Link = "Temporal"
	ToNATS     Link = "NATS"
	ToCatalog  Link = "the catalog"
	ToSource   Link = "the source"
)

// A Larder is one `larder serve` or `larder worker`.
type Larder struct {
	Name string
	// Dir contains its log, its data directory and its temporary files.
	Dir string
	// Relays has one relay per link if Config.Relayed is set.
	Relays map[Link]*testenv.Relay

	args, env []string
	process   atomic.Pointer[testenv.Process]
	server    atomic.Pointer[datadir.ServerInfo]
}

// AddServer starts another `larder serve`, and waits until it is ready.
func (f *Fleet) AddServer(name string, flags ...string) (*Larder, error) {
	l, err := f.newLarder(name, append([]string{"serve", "-f", f.File(), "--ports", "auto"}, flags...))
	if err != nil {
		return nil, err
	}
	f.Servers = append(f.Servers, l)
	if err := l.Start(); err != nil {
		return nil, err
	}
	return l, l.AwaitReady()
}

// AddWorker starts another `larder worker`, and waits until it is ready.
func (f *Fleet) AddWorker(flags ...string) (*Larder, error) {
	l, err := f.newLarder(fmt.Sprintf("worker-%d", len(f.Workers)+1), append([]string{"worker"}, flags...))
	if err != nil {
		return nil, err
	}
	f.Workers = append(f.Workers, l)
	l.server.Store(&datadir.ServerInfo{Token: f.Servers[0].Server().Token})
	return l, l.Start()
}

func (f *Fleet) newLarder(name string, args []string) (*Larder, error) {
	l := &Larder{Name: name, Dir: filepath.Join(f.Dir, name), args: args, Relays: map[Link]*testenv.Relay{}}
	addrs := map[Link]string{ToTemporal: f.Temporal.Addr, ToNATS: f.NATS.Addr, ToCatalog: f.Catalog.Addr(), ToSource: f.Source.Addr()}
	for link, addr := range addrs {
		if f.config.Relayed {
			relay, err := testenv.StartRelay(addr)
			if err != nil {
				return nil, err
			}
			l.Relays[link], addrs[link], f.stops = relay, relay.Addr, append(f.stops, relay.Close)
		}
	}
	linkURL := func(server *testenv.Server, link Link) string {
		return strings.Replace(server.URL("postgres"), server.Addr(), addrs[link], 1)
	}
	l.env = slices.Concat(slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "LARDER_") }), []string{
		"LARDER_TEMPORAL=" + addrs[ToTemporal], "LARDER_NATS=nats://" + addrs[ToNATS],
		"LARDER_CATALOG=" + linkURL(f.Catalog, ToCatalog) + "&application_name=" + name,
		"LARDER_STAGING=" + f.Bucket.Staging, "SOURCE_URL=" + linkURL(f.Source, ToSource),
		"LARDER_DATA_DIR=" + l.DataDir(), "TMPDIR=" + l.TempDir(),
	}, f.config.Env)
	return l, os.MkdirAll(l.TempDir(), 0o700)
}

// DataDir returns the path of its data directory.
func (l *Larder) DataDir() string { return filepath.Join(l.Dir, "data") }

// TempDir returns the directory of its temporary files.
func (l *Larder) TempDir() string { return filepath.Join(l.Dir, "tmp") }

// LogPath returns the path of the file with its stdout and stderr.
func (l *Larder) LogPath() string { return filepath.Join(l.Dir, "log") }

// Process is its latest process.
func (l *Larder) Process() *testenv.Process { return l.process.Load() }

// Server returns the addresses of its latest process. A worker has only HTTP.
func (l *Larder) Server() datadir.ServerInfo { return *l.server.Load() }

// Start starts a process that has exited, on new ports, and waits until it is listening.
func (l *Larder) Start() error {
	binary, err := testenv.LarderBinary()
	if err != nil {
		return err
	}
	cmd := exec.Command(binary, l.args...)
	cmd.Dir, cmd.Env = l.Dir, l.env
	checkStarted := l.readServerFile
	if l.args[0] == "worker" {
		port, err := testenv.FreePort()
		if err != nil {
			return err
		}
		cmd.Args = append(cmd.Args, "--ports", fmt.Sprintf("http=%d", port))
		l.server.Store(&datadir.ServerInfo{HTTP: fmt.Sprintf("http://127.0.0.1:%d", port), Token: l.Server().Token})
		checkStarted = l.CheckReady
	}
	process, err := testenv.StartProcess(cmd, l.LogPath(), syscall.SIGKILL)
	if err != nil {
		return err
	}
	l.process.Store(process)
	if err := process.Await(checkStarted); err != nil {
		return fmt.Errorf("%s: %w", l.Name, err)
	}
	return nil
}

func (l *Larder) readServerFile() error {
	server, err := datadir.Dir(l.DataDir()).ReadServerInfo()
	if err != nil || server == nil {
		return errors.Join(err, errors.New("server.json does not exist"))
	}
	l.server.Store(server)
	return nil
}

// CheckReady requests /readyz.
func (l *Larder) CheckReady() error {
	_, err := l.Get("/readyz")
	return err
}

// AwaitReady polls /readyz until it succeeds, for example while a replica catches up.
func (l *Larder) AwaitReady() error { return l.Process().Await(l.CheckReady) }

// Get requests path over HTTP and returns the response body.
func (l *Larder) Get(path string) (string, error) {
	request, err := http.NewRequest(http.MethodGet, l.Server().HTTP+path, nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+l.Server().Token)
	response, err := (&http.Client{Timeout: 30 * time.Second}).Do(request)
	if err != nil {
		return "", err
	}
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", path, response.Status, body)
	}
	return string(body), errors.Join(err, response.Body.Close())
}

// Kill sends SIGKILL and waits for the process to exit.
func (l *Larder) Kill() {
	if process := l.Process(); process != nil {
		process.Stop()
	}
}
