package fleet

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats.go"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"

	"github.com/larder-cache/larder/testenv"
	"github.com/larder-cache/larder/workflows"
)

// A Service is a server whose data and address persist when it is killed and restarted.
type Service struct {
	Addr string
	// UI is the URL of its web interface, if any.
	UI string

	dir     string
	command []string
	ready   func() error
	process *testenv.Process
}

// Start starts a service that has been killed, and waits until it responds.
func (s *Service) Start() (err error) {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	// While the service was down, an outgoing connection may have briefly taken its port.
	for range 3 {
		cmd := exec.Command(s.command[0], s.command[1:]...)
		cmd.Dir = s.dir
		if s.process, err = testenv.StartProcess(cmd, filepath.Join(s.dir, "log"), syscall.SIGKILL); err != nil {
			return err
		}
		if err = s.process.Await(s.ready); err == nil {
			break
		}
	}
	return err
}

// Kill sends SIGKILL and waits for the service to exit.
func (s *Service) Kill() {
	if s.process != nil {
		s.process.Stop()
	}
}

// StartTemporal starts the Temporal CLI's development server, with larder's namespace.
func StartTemporal(dir string) (*Service, error) {
	bin, condaErr := testenv.CondaEnvironment("temporal", "temporalio-cli")
	ports, err := testenv.FreePorts(2)
	if err := errors.Join(condaErr, err); err != nil {
		return nil, err
	}
	s := &Service{Addr: "127.0.0.1:" + ports[0], UI: "http://127.0.0.1:" + ports[1], dir: dir, command: []string{
		filepath.Join(bin, "temporal"), "server", "start-dev", "--ip", "127.0.0.1", "--port", ports[0], "--ui-port", ports[1],
		"--namespace", workflows.Namespace, "--db-filename", "temporal.db", "--disable-config-env", "--disable-config-file",
		"--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=NORMAL",
		// The version check would send usage statistics to Temporal Technologies.
		"--dynamic-config-value", "frontend.enableServerVersionCheck=false",
	}}
	s.ready = func() error {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		temporal, err := DialTemporal(ctx, s.Addr)
		if err != nil {
			return err
		}
		defer temporal.Close()
		_, err = temporal.DescribeTaskQueue(ctx, workflows.TaskQueue, enums.TASK_QUEUE_TYPE_WORKFLOW)
		return err
	}
	return s, s.Start()
}

// DialTemporal connects to larder's namespace on the Temporal server at addr.
func DialTemporal(ctx context.Context, addr string) (client.Client, error) {
	return client.DialContext(ctx, client.Options{HostPort: addr, Namespace: workflows.Namespace, Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler))})
}

// StartNATS starts nats-server, with JetStream.
func StartNATS(dir string) (*Service, error) {
	program, buildErr := buildNATS()
	ports, err := testenv.FreePorts(1)
	if err := errors.Join(buildErr, err); err != nil {
		return nil, err
	}
	s := &Service{Addr: "127.0.0.1:" + ports[0], dir: dir, command: []string{program, "-a", "127.0.0.1", "-p", ports[0], "-js", "-sd", "."}}
	s.ready = func() error {
		conn, err := nats.Connect(s.Addr)
		if err != nil {
			return err
		}
		conn.Close()
		return nil
	}
	return s, s.Start()
}

// buildNATS builds the version that go.mod names. Debian's is years older.
var buildNATS = sync.OnceValues(func() (string, error) {
	dir, err := testenv.CacheDir("nats")
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "nats-server")
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer func() { _ = lock.Unlock() }()
	if output, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", path, "github.com/nats-io/nats-server/v2").CombinedOutput(); err != nil {
		return "", fmt.Errorf("building nats-server: %w\n%s", err, output)
	}
	return path, nil
})
