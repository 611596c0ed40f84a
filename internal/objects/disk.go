package objects

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
)

// disk is the Store of local files.
type disk struct{}

func (disk) Create(_ context.Context, name string, ifAbsent bool) (Upload, error) {
	dir := filepath.Dir(name)
	tempPath := filepath.Join(dir, "."+rand.Text()+".tmp")
	const flags = os.O_WRONLY | os.O_CREATE | os.O_EXCL
	file, err := os.OpenFile(tempPath, flags, 0o666)
	if errors.Is(err, fs.ErrNotExist) {
		if err := mkdirAllDurable(dir); err != nil {
			return nil, err
		}
		file, err = os.OpenFile(tempPath, flags, 0o666)
	}
	if err != nil {
		return nil, err
	}
	return &diskUpload{File: file, name: name, ifAbsent: ifAbsent}, nil
}

// mkdirAllDurable is os.MkdirAll with fsync: a crash can lose a synced file if its directory is not
// synced.
func mkdirAllDurable(dir string) error {
	parent := filepath.Dir(dir)
	err := os.Mkdir(dir, 0o777)
	if errors.Is(err, fs.ErrNotExist) && parent != dir {
		if err := mkdirAllDurable(parent); err != nil {
			return err
		}
		err = os.Mkdir(dir, 0o777)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncPath(parent)
}

// Sync makes durable a local file that another program wrote into a new directory.
func Sync(name string) error {
	dir := filepath.Dir(name)
	return errors.Join(syncPath(name), syncPath(dir), syncPath(filepath.Dir(dir)))
}

func syncPath(name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

type diskUpload struct {
	*os.File
	name     string
	ifAbsent bool
}

func (u *diskUpload) Publish(durable bool) error {
	var err error
	if durable {
		err = u.Sync()
	}
	if err = errors.Join(err, u.Close()); err == nil {
		if u.ifAbsent {
			err = os.Link(u.Name(), u.name) // unlike a rename, fails if u.name exists
		} else {
			err = os.Rename(u.Name(), u.name)
		}
	}
	if err != nil || u.ifAbsent {
		_ = os.Remove(u.Name())
	}
	if err != nil || !durable {
		return err
	}
	return syncPath(filepath.Dir(u.name))
}

func (u *diskUpload) Abort() {
	_ = u.Close()
	_ = os.Remove(u.Name())
}

func (disk) OpenRange(_ context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	if length < 0 {
		if offset == 0 {
			return file, nil
		}
		length = math.MaxInt64 - offset
	}
	return struct {
		io.Reader
		io.Closer
	}{io.NewSectionReader(file, offset, length), file}, nil
}

func (disk) List(_ context.Context, dir string) ([]Entry, error) {
	var entries []Entry
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil && !entry.IsDir() {
			if info, err = entry.Info(); err == nil {
				entries = append(entries, Entry{Name: name, Size: info.Size(), Modified: info.ModTime()})
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	if err != nil {
		return nil, &fs.PathError{Op: "list", Path: dir, Err: err}
	}
	return entries, nil
}

func (disk) Remove(_ context.Context, name string) error {
	if err := os.Remove(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// RemoveEmptyDirs recursively removes the local directory dir and its subdirectories, except those
// that contain a file.
func RemoveEmptyDirs(dir string) {
	if !IsLocal(dir) {
		return
	}
	entries, _ := os.ReadDir(dir) // a leftover empty directory is harmless
	for _, entry := range entries {
		if entry.IsDir() {
			RemoveEmptyDirs(filepath.Join(dir, entry.Name()))
		}
	}
	_ = os.Remove(dir)
}
