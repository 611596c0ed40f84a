package results

import (
	"cmp"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"uuid"

	"github.com/larder-cache/larder/parts"
)

// maxReads bounds the cached reads of one dataset, since a query examines each.
const maxReads = 64

func newPartName() string { return uuid.New().String() + ".parquet" }

// PutRead caches the parts that a query read from the single input of h. They must be on the
// store's file system, and the caller may remove them afterwards.
func (s *Store) PutRead(h Header) {
	if !s.disk.shouldSave(&h) || h.Read.bytes() > s.disk.capacity.Load()/4 {
		return
	}
	s.runUnlessCleared(&h, func() {
		if err := s.disk.saveRead(h); err != nil {
			slog.Warn("the rows of a live read were not cached", "dataset", h.Inputs[0].Dataset, "error", err)
		}
	})
}

func (d *diskStore) saveRead(h Header) (err error) {
	if err := os.MkdirAll(d.dir, 0o700); err != nil {
		return err
	}
	if reads := d.listReads(h.Inputs[0].Dataset); len(reads) >= maxReads {
		score := func(f *file) int64 { return (f.Rows + 1) * (f.useCount.Load() + 1) }
		d.files.Invalidate(slices.MinFunc(reads, func(a, b *file) int { return cmp.Compare(score(a), score(b)) }).Key)
	}
	read := *h.Read
	h.Read = &read
	if read.Parts, err = linkParts(read.Parts, filepath.Clean, d.dir); err == nil {
		f := &file{Header: h, name: newEntryName(), size: read.bytes()}
		f.manifestPending.Store(true)
		d.add(f)
		return nil
	}
	for _, part := range read.Parts {
		err = errors.Join(err, os.Remove(d.path(part.Path)))
	}
	return err
}

// writeReadManifests makes the cached reads persist across restarts. Parts have no checksum, so a
// manifest is written only after they are synced, which no query should wait for.
func (d *diskStore) writeReadManifests() {
	for key, f := range d.files.All() {
		if !f.manifestPending.Swap(false) {
			continue
		}
		var err error
		for _, part := range f.Read.Parts {
			err = errors.Join(err, syncFile(d.path(part.Path)))
		}
		if err == nil {
			_, err = writeFile(d.path(f.name), f.Header, nil)
		}
		if err != nil || d.peek(key) != &f.Header {
			d.remove(f)
		}
	}
}

func syncFile(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

func (d *diskStore) listReads(dataset string) []*file {
	d.readsMu.Lock()
	defer d.readsMu.Unlock()
	return slices.Clone(d.reads[dataset])
}

// Reads lists the cached reads of dataset, newest first.
func (s *Store) Reads(dataset string) []*Header {
	var headers []*Header
	for _, f := range s.disk.listReads(dataset) {
		headers = append(headers, &f.Header)
	}
	slices.SortFunc(headers, func(a, b *Header) int { return b.ReadAt.Compare(a.ReadAt) })
	return headers
}

// LinkRead hard-links a cached read's parts into the caller's dir, where they survive its eviction.
func (s *Store) LinkRead(h *Header, dir string) ([]parts.Part, error) {
	if f, ok := s.disk.files.GetIfPresent(h.Key); ok {
		f.useCount.Add(1)
	}
	linked, err := linkParts(h.Read.Parts, s.disk.path, dir)
	for i := range linked {
		linked[i].Path = filepath.Join(dir, linked[i].Path)
	}
	return linked, err
}

// InvalidateRead removes a cached read that is stale or corrupt.
func (s *Store) InvalidateRead(h *Header) { s.disk.files.Invalidate(h.Key) }
