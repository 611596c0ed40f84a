// Package testenv starts real servers on loopback for tests and benchmarks. A
// server that is not installed fails the run; `go run ./testenv/install` adds it.
package testenv

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
)

var atExit struct {
	sync.Mutex
	hooks []func()
}

// Main runs a package's tests, stops the servers that they shared, and exits. It fails if the tests
// have leaked a goroutine.
func Main(m *testing.M) {
	status := Run(m)
	if status == 0 { // A failed test may have skipped its cleanup.
		status = program(CheckGoroutineLeaks).Run()
	}
	os.Exit(status)
}

// Run runs m, stops the servers that it shared, and returns its exit status.
func Run(m interface{ Run() int }) int {
	status := m.Run()
	atExit.Lock()
	defer atExit.Unlock()
	for _, hook := range slices.Backward(atExit.hooks) {
		hook()
	}
	atExit.hooks = nil
	return status
}

// RunProgram is the equivalent of Main for a program that is not a test.
func RunProgram(run func() error) { os.Exit(Run(program(run))) }

type program func() error

func (p program) Run() int {
	if err := p(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

// AtExit registers hook for Main to call after all tests have run.
func AtExit(hook func()) {
	atExit.Lock()
	defer atExit.Unlock()
	atExit.hooks = append(atExit.hooks, hook)
}

// CacheDir returns a directory that persists between runs, creating it if necessary.
func CacheDir(names ...string) (string, error) {
	root, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, "larder", filepath.Join(names...))
	return dir, os.MkdirAll(dir, 0o755)
}
