package datadir

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
)

const (
	scratchPrefix = "larder-worker-"
	scratchLock   = "in-use"
)

// CreateScratch creates a private directory in parent, or in the system's temporary directory if
// parent is empty. It first removes the scratch directories of killed workers.
func CreateScratch(parent string) (scratch Dir, remove func() error, err error) {
	if parent, err = filepath.Abs(cmp.Or(parent, os.TempDir())); err == nil {
		err = os.MkdirAll(parent, 0o700)
	}
	var dir string
	if err == nil {
		removeAbandoned(parent)
		dir, err = os.MkdirTemp(parent, scratchPrefix)
	}
	if err != nil {
		return "", nil, fmt.Errorf("scratch directory: %w; choose another location with --data-dir", err)
	}
	// The lock file gets its final name only after it is locked; otherwise another worker could
	// remove the directory as abandoned.
	lock := flock.New(filepath.Join(dir, scratchLock+".new"))
	remove = func() error { return errors.Join(os.RemoveAll(dir), lock.Unlock()) }
	if err = lock.Lock(); err == nil {
		err = os.Rename(lock.Path(), filepath.Join(dir, scratchLock))
	}
	if err != nil {
		return "", nil, errors.Join(fmt.Errorf("scratch directory: %w", err), remove())
	}
	return Dir(dir), remove, nil
}

// removeAbandoned skips entries that it cannot open or remove, such as other users' directories.
func removeAbandoned(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), scratchPrefix) {
			continue
		}
		dir := filepath.Join(parent, entry.Name())
		lock := flock.New(filepath.Join(dir, scratchLock), flock.SetFlag(os.O_RDONLY))
		if acquired, _ := lock.TryLock(); acquired {
			_ = errors.Join(os.RemoveAll(dir), lock.Unlock())
		}
	}
}
