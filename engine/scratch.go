package engine

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"uuid"

	"github.com/gofrs/flock"
)

const (
	scratchPrefix = "larder-engine-"
	lockSuffix    = ".lock"
)

// A scratch is an engine's own temporary directory. A sibling lock file distinguishes it from the
// directory of an engine that was killed.
type scratch struct {
	dir  string
	lock *flock.Flock
}

func openScratch(parent string) (*scratch, error) {
	if parent == "" {
		parent = os.TempDir()
	}
	parent, err := filepath.Abs(parent)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return nil, err
	}
	removeAbandoned(parent)
	s := newScratch(filepath.Join(parent, scratchPrefix+uuid.New().String()))
	if err := s.lock.Lock(); err != nil {
		return nil, err
	}
	if err := os.Mkdir(s.dir, 0o700); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

func newScratch(dir string) *scratch {
	return &scratch{dir: dir, lock: flock.New(dir + lockSuffix)}
}

// removeAbandoned is best-effort: a directory that cannot be removed is retried at the next start.
func removeAbandoned(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), scratchPrefix) {
			continue
		}
		s := newScratch(filepath.Join(parent, entry.Name()))
		if free, _ := s.lock.TryLock(); free {
			_ = s.close()
		}
	}
}

func (s *scratch) close() error {
	return errors.Join(os.RemoveAll(s.dir), os.RemoveAll(s.lock.Path()), s.lock.Unlock())
}

// CreateTempDir creates a directory that the engine can read and write. The caller removes it;
// otherwise it is removed when the engine closes or the next one starts.
func (e *Engine) CreateTempDir() (string, error) {
	return os.MkdirTemp(e.scratch.dir, "work-")
}
