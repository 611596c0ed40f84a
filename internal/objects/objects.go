// Package objects reads and writes whole files by location: an absolute path, or a bucket URL such
// as s3://bucket/key?region=eu-west-1. Keys are literal and are not URL-decoded. Bucket URLs
// require importing package cloud.
package objects

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
)

// MaxConcurrency is the maximum number of concurrent requests to one store.
const MaxConcurrency = 16

// An Entry is a file that List found.
type Entry struct {
	Location string
	Name     string // relative to the listed directory, with forward slashes
	Size     int64
	Modified time.Time
}

// A Writer writes a file atomically: it becomes visible only at Close.
type Writer struct {
	upload  Upload
	durable bool
	closed  bool
}

// Create starts writing the file at location, and creates its parent directories.
func Create(ctx context.Context, location string) (*Writer, error) {
	return create(ctx, location, false)
}

func create(ctx context.Context, location string, ifAbsent bool) (*Writer, error) {
	store, key, err := openStore(ctx, location)
	if err != nil {
		return nil, err
	}
	upload, err := store.Create(ctx, key, ifAbsent)
	if err != nil {
		return nil, err
	}
	return &Writer{upload: upload}, nil
}

func (w *Writer) Write(p []byte) (int, error) { return w.upload.Write(p) }

// Sync makes Close durable: the file and its directory entry survive a power failure.
func (w *Writer) Sync() error {
	if w.closed {
		return os.ErrClosed
	}
	w.durable = true
	return nil
}

// Close publishes the file. It does nothing after Close or Abort.
func (w *Writer) Close() error {
	if w.closed {
		return nil
	}
	w.closed = true
	return w.upload.Publish(w.durable)
}

// Abort discards the file. It does nothing after Close, so it can be deferred.
func (w *Writer) Abort() {
	if !w.closed {
		w.closed = true
		w.upload.Abort()
	}
}

// WriteFile replaces a file, atomically and durably.
func WriteFile(ctx context.Context, location string, data []byte) error {
	return put(ctx, location, data, false, true)
}

// WriteUnsynced replaces a file atomically but without fsync: a power failure may revert the file
// or leave it empty.
func WriteUnsynced(ctx context.Context, location string, data []byte) error {
	return put(ctx, location, data, false, false)
}

// PutIfAbsent is like WriteFile, but returns fs.ErrExist if the file exists. Exactly one of several
// concurrent callers succeeds.
func PutIfAbsent(ctx context.Context, location string, data []byte) error {
	return put(ctx, location, data, true, true)
}

func put(ctx context.Context, location string, data []byte, ifAbsent, durable bool) error {
	w, err := create(ctx, location, ifAbsent)
	if err != nil {
		return err
	}
	defer w.Abort()
	if _, err := w.Write(data); err != nil {
		return err
	}
	w.durable = durable
	return w.Close()
}

// Move moves the local file from to the location to, atomically and durably.
func Move(ctx context.Context, from, to string) error {
	if IsLocal(to) && syncPath(from) == nil && os.Rename(from, to) == nil {
		return syncPath(filepath.Dir(to))
	}
	r, err := OpenRange(ctx, from, 0, -1)
	if err != nil {
		return err
	}
	defer func() { _ = r.Close() }()
	w, err := Create(ctx, to)
	if err != nil {
		return err
	}
	defer w.Abort()
	if _, err := io.Copy(w, r); err != nil {
		return err
	}
	w.durable = true
	if err := w.Close(); err != nil {
		return err
	}
	return os.Remove(from)
}

// OpenRange reads length bytes from offset, or to the end of the file if length is negative.
func OpenRange(ctx context.Context, location string, offset, length int64) (io.ReadCloser, error) {
	store, key, err := openStore(ctx, location)
	if err != nil {
		return nil, err
	}
	return store.OpenRange(ctx, key, offset, length)
}

// Exists reports whether a file exists at location, without reading its content.
func Exists(ctx context.Context, location string) (bool, error) {
	r, err := OpenRange(ctx, location, 0, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return true, r.Close()
}

// ReadFile returns a file's content, or fs.ErrNotExist.
func ReadFile(ctx context.Context, location string) ([]byte, error) {
	r, err := OpenRange(ctx, location, 0, -1)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(r)
	return data, errors.Join(err, r.Close())
}

// ReadAt fills p from an offset of a file.
func ReadAt(ctx context.Context, location string, p []byte, offset int64) error {
	r, err := OpenRange(ctx, location, offset, int64(len(p)))
	if err != nil {
		return err
	}
	_, err = io.ReadFull(r, p)
	return errors.Join(err, r.Close())
}

// List recursively lists the files under dir. It returns no entries if dir does not exist.
func List(ctx context.Context, dir string) ([]Entry, error) {
	store, key, err := openStore(ctx, dir)
	if err != nil {
		return nil, err
	}
	entries, err := store.List(ctx, key)
	for i := range entries {
		entries[i].Location = Join(dir, entries[i].Name)
	}
	return entries, err
}

// Remove deletes the files at locations. A missing file is not an error.
func Remove(ctx context.Context, locations ...string) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(MaxConcurrency)
	for _, location := range locations {
		group.Go(func() error {
			store, key, err := openStore(ctx, location)
			if err != nil {
				return err
			}
			return store.Remove(ctx, key)
		})
	}
	return group.Wait()
}

// RemoveAll recursively deletes dir.
func RemoveAll(ctx context.Context, dir string) error {
	if IsLocal(dir) {
		return os.RemoveAll(dir)
	}
	entries, err := List(ctx, dir)
	if err != nil {
		return err
	}
	locations := make([]string, len(entries))
	for i, entry := range entries {
		locations[i] = entry.Location
	}
	return Remove(ctx, locations...)
}
