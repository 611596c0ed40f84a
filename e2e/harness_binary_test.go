package e2e

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/server/datadir"
	"github.com/larder-cache/larder/testenv"
)

// A project is a directory in which the real larder command is run.
type project struct {
	Dir string
	// Env is added to each command's environment, as NAME=value.
	Env []string
}

// newProject creates a directory with yaml as its larder.yaml, or without that file if yaml is
// empty.
func newProject(t testing.TB, yaml string, env ...string) *project {
	t.Helper()
	p := &project{Dir: t.TempDir(), Env: env}
	if yaml != "" {
		p.writeConfig(t, yaml)
	}
	return p
}

func (p *project) writeConfig(t testing.TB, yaml string) {
	t.Helper()
	require.NoError(t, os.WriteFile(filepath.Join(p.Dir, "larder.yaml"), []byte(yaml), 0o600))
}

func (p *project) dataDir() datadir.Dir { return datadir.Dir(filepath.Join(p.Dir, ".larder")) }

func (p *project) environment() []string {
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "LARDER_") })
	return append(inherited, p.Env...)
}

// A commandResult is a command's output and exit status. Status is -1 if a signal killed it.
type commandResult struct {
	Stdout, Stderr string
	Status         int
}

// run runs a command and returns its result, whatever the exit status.
func (p *project) run(t testing.TB, args ...string) commandResult {
	t.Helper()
	return p.spawn(t, args...).wait(t)
}

// mustRun runs a command that must succeed, and returns its stdout.
func (p *project) mustRun(t testing.TB, args ...string) string {
	t.Helper()
	result := p.run(t, args...)
	require.Zero(t, result.Status, "larder %s: %s", strings.Join(args, " "), result.Stderr)
	return result.Stdout
}

// queryRows runs sql through `larder sql` and returns the rows without the header. NULL is empty.
func (p *project) queryRows(t testing.TB, sql string) [][]string {
	t.Helper()
	records, err := csv.NewReader(strings.NewReader(p.mustRun(t, "sql", "--format", "csv", sql))).ReadAll()
	require.NoError(t, err)
	return records[1:]
}

// serve starts `larder serve` on free ports and waits until it is ready.
func (p *project) serve(t testing.TB, flags ...string) (*process, datadir.ServerInfo) {
	t.Helper()
	serverProcess := p.spawn(t, append([]string{"serve", "--ports", "auto"}, flags...)...)
	var server *datadir.ServerInfo
	serverProcess.waitUntil(t, func() bool {
		server, _ = p.dataDir().ReadServerInfo()
		return server != nil && server.PID == serverProcess.command.Process.Pid
	})
	return serverProcess, *server
}

// A process is a running command. It is terminated when the test ends.
type process struct {
	command        *exec.Cmd
	stdout, stderr syncBuffer
	exited         chan struct{}
}

// spawn starts a command and does not wait.
func (p *project) spawn(t testing.TB, args ...string) *process {
	t.Helper()
	c := &process{command: exec.Command(testenv.Larder(t), args...), exited: make(chan struct{})}
	c.command.Dir, c.command.Env = p.Dir, p.environment()
	c.command.Stdout, c.command.Stderr = &c.stdout, &c.stderr
	require.NoError(t, c.command.Start())
	go func() {
		_ = c.command.Wait() // wait reports the exit status
		close(c.exited)
	}()
	t.Cleanup(func() {
		if !c.hasExited() {
			c.stop(t, syscall.SIGTERM)
		}
	})
	return c
}

func (c *process) hasExited() bool {
	select {
	case <-c.exited:
		return true
	default:
		return false
	}
}

func (c *process) wait(t testing.TB) commandResult {
	t.Helper()
	select {
	case <-c.exited:
	case <-time.After(waitTimeout):
		_ = c.command.Process.Signal(syscall.SIGQUIT) // SIGQUIT dumps the goroutine stacks
		<-c.exited
		require.FailNow(t, "the command did not exit within waitTimeout", "%v: %s", c.command.Args, c.stderr.String())
	}
	return commandResult{c.stdout.String(), c.stderr.String(), c.command.ProcessState.ExitCode()}
}

// stop sends signal and waits for the command to exit.
func (c *process) stop(t testing.TB, signal syscall.Signal) commandResult {
	t.Helper()
	_ = c.command.Process.Signal(signal) // the process may have exited already
	return c.wait(t)
}

// waitUntil polls condition, and fails the test if the command exits or waitTimeout elapses first.
func (c *process) waitUntil(t testing.TB, condition func() bool) {
	t.Helper()
	deadline := time.After(waitTimeout)
	for !condition() {
		select {
		case <-time.After(pollInterval):
		case <-c.exited:
			require.FailNow(t, "the command exited before the condition was met", "%v: %s", c.command.Args, c.stderr.String())
		case <-deadline:
			require.FailNow(t, "the condition was not met within waitTimeout", "%v: %s", c.command.Args, c.stderr.String())
		}
	}
}

// A syncBuffer can be read while a command writes to it.
type syncBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *syncBuffer) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(data)
}

func (o *syncBuffer) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func parseJSON[T any](t testing.TB, text string) T {
	t.Helper()
	var value T
	require.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}
