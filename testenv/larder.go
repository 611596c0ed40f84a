package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/require"
)

// Larder calls LarderBinary and fails the test on error.
func Larder(t testing.TB) string {
	t.Helper()
	path, err := LarderBinary()
	require.NoError(t, err)
	return path
}

// LarderBinary returns the path of the larder executable: LARDER_TEST_BINARY if set, and otherwise
// bin/larder in this checkout, rebuilt if it is out of date.
func LarderBinary() (string, error) { return buildLarder() }

var buildLarder = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("LARDER_TEST_BINARY"); path != "" {
		return filepath.Abs(path)
	}
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", err
	}
	root := filepath.Dir(string(module))
	path := filepath.Join(root, "bin", "larder")
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", err
	}

	// The lock serializes test packages, so only the first one links the binary.
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer func() { _ = lock.Unlock() }()
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", path, "./cmd/larder")
	build.Dir = root
	return path, runQuietly(build)
})
