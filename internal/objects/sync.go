package objects

import (
	"errors"
	"os"
	"path/filepath"
	"time"
)

const syncInterval = 250 * time.Millisecond

// SyncWhile calls write and periodically syncs the files in dir until it returns, so that their
// final fsync has little data left to flush.
func SyncWhile(dir string, write func() error) error {
	done, synced := make(chan struct{}), make(chan error, 1)
	go func() {
		ticker := time.NewTicker(syncInterval)
		defer ticker.Stop()
		// The kernel reports a writeback error only once, so no error here may be dropped.
		var err error
		for err == nil {
			select {
			case <-ticker.C:
				err = syncFiles(dir)
			case <-done:
				synced <- nil
				return
			}
		}
		synced <- err
	}()
	err := write()
	close(done)
	if syncErr := <-synced; err == nil {
		return syncErr
	}
	return err
}

func syncFiles(dir string) error {
	files, err := os.ReadDir(dir)
	for _, file := range files {
		err = errors.Join(err, syncPath(filepath.Join(dir, file.Name())))
	}
	return err
}
