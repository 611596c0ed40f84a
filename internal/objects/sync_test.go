package objects_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/internal/objects"
)

func TestSyncWhileReturnsWriteError(t *testing.T) {
	dir, failure := t.TempDir(), errors.New("the disk is full")
	require.NoError(t, objects.SyncWhile(dir, func() error { return os.WriteFile(filepath.Join(dir, "part"), []byte("rows"), 0o600) }))
	require.ErrorIs(t, objects.SyncWhile(dir, func() error { return failure }), failure)
}
