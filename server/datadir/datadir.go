// Package datadir coordinates access to a data directory between the one server that owns it and
// the commands that use a temporary server. It uses file locks, which are released however their
// process exits.
package datadir

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

const pollInterval = 5 * time.Millisecond

// A Dir is the absolute path of a data directory.
type Dir string

// Open creates the directory, readable only by its owner, if it does not exist.
func Open(dir string) (Dir, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = create(dir)
	}
	if err != nil {
		return "", fmt.Errorf("data directory: %w; choose another with --data-dir", err)
	}
	return Dir(dir), nil
}

func create(dir string) error {
	_, statErr := os.Stat(dir)
	if err := os.MkdirAll(filepath.Join(dir, "locks"), 0o700); err != nil || statErr == nil {
		return err
	}
	// The directory contains secrets and is next to larder.yaml, which is usually in a repository.
	return os.WriteFile(filepath.Join(dir, ".gitignore"), []byte("*\n"), 0o600)
}

// Path returns the path of the file name in the directory.
func (d Dir) Path(name string) string { return filepath.Join(string(d), name) }

func (d Dir) newFileLock(name string) *flock.Flock {
	return flock.New(filepath.Join(string(d), "locks", name))
}

// LoadOrCreateToken returns the owner's token, which every frontend accepts. It generates the token
// at the first start.
func (l *ServerLock) LoadOrCreateToken() (string, error) {
	path := l.dir.Path("token")
	text, err := os.ReadFile(path)
	if token := strings.TrimSpace(string(text)); token != "" {
		return token, nil
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	token := rand.Text()
	return token, os.WriteFile(path, []byte(token+"\n"), 0o600)
}
