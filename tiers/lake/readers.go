package lake

import (
	"context"
	"sync"

	"github.com/larder-cache/larder/tiers/lake/format"
)

// readers holds this process's open scans, with their tables' locations. It is global because a
// changed setting opens another Tier on the same files. Scans in other processes are protected by
// Config.VersionRetention.
var readers sync.Map // *reader to string

// A reader is an open scan.
type reader struct {
	files      []format.File // set before filesReady is closed
	filesReady chan struct{}
	closed     chan struct{}
	once       sync.Once
}

// openReader must be called before the scan loads its state, so that a writer that commits and then
// lists the readers sees every scan that may have loaded an earlier state.
func openReader(loc format.Location) *reader {
	r := &reader{filesReady: make(chan struct{}), closed: make(chan struct{})}
	readers.Store(r, loc.PublicPath)
	return r
}

func (r *reader) setFiles(files []format.File) {
	r.once.Do(func() {
		r.files = files
		close(r.filesReady)
	})
}

func (r *reader) close() {
	r.setFiles(nil)
	readers.Delete(r)
	close(r.closed)
}

func readersOf(loc format.Location) []*reader {
	var open []*reader
	for r, location := range readers.Range {
		if location == loc.PublicPath {
			open = append(open, r.(*reader))
		}
	}
	return open
}

// filesInUse returns the names of the files that a table's open scans read.
func filesInUse(ctx context.Context, loc format.Location) (map[string]bool, error) {
	var names []string
	for _, r := range readersOf(loc) {
		select {
		case <-r.filesReady:
			names = append(names, namesOf(r.files)...)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return setOf(names), nil
}

// awaitReaders blocks until the currently open scans are closed.
func awaitReaders(ctx context.Context, loc format.Location) error {
	for _, r := range readersOf(loc) {
		select {
		case <-r.closed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
