package testenv

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/require"
)

// Conda calls CondaEnvironment and fails the test on error.
func Conda(t testing.TB, name string, packages ...string) string {
	t.Helper()
	bin, err := CondaEnvironment(name, packages...)
	require.NoError(t, err)
	return bin
}

// CondaEnvironment returns the bin directory of an environment with the given conda-forge packages.
// The environment is created in the user's cache directory and recreated when packages changes.
func CondaEnvironment(name string, packages ...string) (string, error) {
	prefix, err := condaPrefix(name)
	if err != nil {
		return "", err
	}
	return createCondaEnvironment(prefix, packages...)
}

func createCondaEnvironment(prefix string, packages ...string) (string, error) {
	lock := flock.New(prefix + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer func() { _ = lock.Unlock() }()

	bin, marker, list := filepath.Join(prefix, "bin"), filepath.Join(prefix, "packages.txt"), strings.Join(packages, "\n")
	if installed, err := os.ReadFile(marker); err == nil && string(installed) == list {
		return bin, nil
	}
	micromamba, err := exec.LookPath("micromamba")
	if err != nil {
		return "", errors.New("micromamba is not on PATH; install it, as it fetches " + filepath.Base(prefix) + " from conda-forge")
	}
	if err := os.RemoveAll(prefix); err != nil {
		return "", err
	}
	args := append([]string{"create", "-y", "-q", "-p", prefix, "--override-channels", "-c", "conda-forge"}, packages...)
	if err := runQuietly(exec.Command(micromamba, args...)); err != nil {
		return "", err
	}
	return bin, os.WriteFile(marker, []byte(list), 0o644)
}

func condaPrefix(name string) (string, error) {
	dir, err := CacheDir("conda")
	return filepath.Join(dir, name), err
}
