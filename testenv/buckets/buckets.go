// Package buckets starts object stores on loopback: SeaweedFS for S3 and for an
// Iceberg REST catalog, Azurite, and an emulator of GCS. Each is started once for a
// process, which must end through testenv.Main, and is given its credentials through
// that process's environment.
package buckets

import (
	"crypto/rand"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/testenv"
)

// bucketName is the name of the only bucket in each store. Each test gets a prefix in it.
const bucketName = "lake"

func newPrefix() string { return strings.ToLower(rand.Text()) }

func mustStart[T any](t testing.TB, start func() (T, error)) T {
	t.Helper()
	started, err := start()
	require.NoError(t, err)
	return started
}

// createWorkDir creates a directory that is removed when the tests end.
func createWorkDir() (string, error) {
	dir, err := os.MkdirTemp("", "larder-buckets-")
	if err == nil {
		testenv.AtExit(func() { _ = os.RemoveAll(dir) })
	}
	return dir, err
}

func setEnvironment(variables map[string]string) error {
	for name, value := range variables {
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	return nil
}
