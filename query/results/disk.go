package results

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"uuid"

	"github.com/maypok86/otter/v2"
)

const (
	// maxFiles bounds the startup time.
	maxFiles = 10_000
	// diskBlockSize is the minimum space of a file, and the unit of weights.
	diskBlockSize = 4 << 10

	entrySuffix = ".result"
)

// A file is an entry on disk. Names are never reused, so removing a file never affects its
// replacement.
type file struct {
	Header
	name string
	size int64

	useCount        atomic.Int64
	manifestPending atomic.Bool // a read whose manifest has not been written yet
}

// A diskStore is a directory of entries. An I/O error only causes a miss.
type diskStore struct {
	dir      string
	files    *otter.Cache[Key, *file]
	capacity atomic.Int64
	closed   atomic.Bool

	readsMu sync.Mutex
	reads   map[string][]*file // by dataset
}

func openDiskStore(dir string) *diskStore {
	d := &diskStore{dir: dir, reads: map[string][]*file{}}
	d.files = otter.Must(&otter.Options[Key, *file]{
		MaximumWeight:   math.MaxUint32,
		InitialCapacity: maxFiles,
		Weigher: func(_ Key, f *file) uint32 {
			return clampWeight(f.size/diskBlockSize+1, d.capacity.Load()/diskBlockSize/maxFiles)
		},
		Executor:   SyncExecutor,
		OnDeletion: func(event otter.DeletionEvent[Key, *file]) { d.remove(event.Value) },
	})
	return d
}

// setLimit sets the capacity, and loads the directory's entries once the capacity is known.
func (d *diskStore) setLimit(bytes int64) {
	wasDisabled := d.capacity.Swap(bytes) == 0
	if d.files.SetMaximum(uint64(bytes / diskBlockSize)); wasDisabled {
		d.scan()
	}
}

func (d *diskStore) scan() {
	listed, _ := os.ReadDir(d.dir) // the directory does not exist until an entry is saved
	used := map[string]bool{}
	for _, item := range listed {
		if !strings.HasSuffix(item.Name(), entrySuffix) {
			continue
		}
		if f, _, err := readFile(d.path(item.Name()), false); err == nil {
			for _, name := range f.names() {
				used[name] = true
			}
			d.add(f)
		}
	}
	for _, item := range listed {
		if !used[item.Name()] {
			_ = os.Remove(d.path(item.Name())) // retried at the next start
		}
	}
}

func newEntryName() string { return uuid.New().String() + entrySuffix }

func (d *diskStore) path(name string) string { return filepath.Join(d.dir, name) }

func (f *file) names() []string {
	names := []string{f.name}
	if f.Read != nil {
		for _, part := range f.Read.Parts {
			names = append(names, part.Path)
		}
	}
	return names
}

func (d *diskStore) add(f *file) {
	if f.Read != nil {
		d.readsMu.Lock()
		d.reads[f.Inputs[0].Dataset] = append(d.reads[f.Inputs[0].Dataset], f)
		d.readsMu.Unlock()
	}
	d.files.Set(f.Key, f)
}

func (d *diskStore) remove(f *file) {
	if f.Read != nil {
		d.readsMu.Lock()
		dataset := f.Inputs[0].Dataset
		if d.reads[dataset] = slices.DeleteFunc(d.reads[dataset], func(other *file) bool { return other == f }); len(d.reads[dataset]) == 0 {
			delete(d.reads, dataset)
		}
		d.readsMu.Unlock()
	}
	for _, name := range f.names() {
		_ = os.Remove(d.path(name)) // retried at the next start
	}
}

func (d *diskStore) peek(key Key) *Header {
	if found, ok := d.files.GetEntryQuietly(key); ok {
		return &found.Value.Header
	}
	return nil
}

// shouldSave reports whether the store accepts entries, and has none for h.Key that is as recent as
// h.
func (d *diskStore) shouldSave(h *Header) bool {
	existing := d.peek(h.Key)
	return d.capacity.Load() > 0 && !d.closed.Load() && (existing == nil || existing.ReadAt.Before(h.ReadAt))
}

func (d *diskStore) save(h Header, blocks []Block) error {
	if !d.shouldSave(&h) {
		return nil
	}
	if err := os.MkdirAll(d.dir, 0o700); err != nil {
		return err
	}
	f, err := writeFile(d.path(newEntryName()), h, blocks)
	if err != nil {
		d.remove(f)
		return err
	}
	d.add(f)
	return nil
}

func (d *diskStore) load(key Key) *Entry {
	existing, ok := d.files.GetIfPresent(key)
	if !ok {
		return nil
	}
	f, blocks, err := readFile(d.path(existing.name), true)
	if err != nil || f.Key != key {
		d.files.Invalidate(key)
		return nil
	}
	return &Entry{Header: f.Header, Blocks: blocks}
}

func (d *diskStore) removeIf(isObsolete func(*Header) bool) {
	for key, f := range d.files.All() {
		if isObsolete(&f.Header) {
			d.files.Invalidate(key)
		}
	}
	d.files.CleanUp()
}

// close retains the existing files, and prevents further writes.
func (d *diskStore) close() { d.closed.Store(true) }
