package files

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/internal/periodic"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/sources"
)

const (
	// smallBytes is the total size up to which files are identified by a content hash, and types
	// are inferred from all values before the read.
	smallBytes = 4 << 20
	// batchTTL retains local copies between a run's Describe and its Split.
	batchTTL = time.Minute
	// The resolution of modification times: a second change within it does not alter the time.
	diskTimeResolution, bucketTimeResolution = 20 * time.Millisecond, 2 * time.Second
	// parserVersion is incremented when the same files would yield different rows.
	parserVersion = 2
)

// A batch is one version of a table's files, and their inferred metadata.
type batch struct {
	fileSet
	engine           *engine.Engine
	table            string   // as the query names it, for messages
	excluded, unused []string // column names; see listUnusedColumns
	options          model.FileOptions
	stamp            string
	memoPath         string // the file that caches layout, or ""

	refCount int // guarded by Source.mu
	expiry   *time.Timer

	lock       chan struct{} // guards the following fields, and is held during downloads
	layout     *layout
	files      []*file  // nil until they are fetched
	format     string   // of all files
	shadowed   []string // see listShadowed
	dir        string   // holds their local copies
	normalized bool
}

func (s *Source) newBatch(ctx context.Context, q sources.Query, set fileSet) (*batch, error) {
	b := &batch{
		fileSet: set, engine: s.Engine, table: q.Table, options: q.Reading.FileOptions,
		excluded: q.Exclude, unused: listUnusedColumns(q), lock: make(chan struct{}, 1),
	}
	options, _ := json.Marshal(b.options) // the options are always serializable
	hash := sha256.New()
	_, _ = fmt.Fprintf(hash, "%d %q %q %s %q %q\n", parserVersion, objects.StripOptions(s.Location), q.Table, options, b.excluded, b.unused)
	if s.MemoDir != "" {
		b.memoPath = filepath.Join(s.MemoDir, fmt.Sprintf("%.16x.json", hash.Sum(nil)))
	}
	if err := json.NewEncoder(hash).Encode(b.delta); err != nil {
		return nil, err
	}
	local, resolution := objects.IsLocal(s.Location), bucketTimeResolution
	if local {
		resolution = diskTimeResolution
	}
	byContent := local && b.delta == nil && totalSize(b.entries) <= smallBytes
	var wait time.Duration
	for _, entry := range b.entries {
		version := []byte(entry.Modified.UTC().Format(time.RFC3339Nano))
		if byContent {
			var err error
			if version, err = os.ReadFile(entry.Location); err != nil {
				return nil, err
			}
		} else if age := time.Since(entry.Modified); age > -resolution && b.delta == nil {
			wait = max(wait, resolution-age)
		}
		_, _ = fmt.Fprintf(hash, "%q %d %s\n", entry.Name, entry.Size, version)
	}
	b.stamp = fmt.Sprintf("%.16x", hash.Sum(nil))
	// After the wait, every write that this stamp cannot distinguish has completed.
	if periodic.Sleep(ctx, wait) != nil {
		return nil, context.Cause(ctx)
	}
	return b, nil
}

// filterEntries returns those of entries whose names are in the batch.
func (b *batch) filterEntries(entries []objects.Entry) []objects.Entry {
	own := make(map[string]bool, len(b.entries))
	for _, entry := range b.entries {
		own[entry.Name] = true
	}
	return slices.DeleteFunc(entries, func(entry objects.Entry) bool { return !own[entry.Name] })
}

// acquireBatch returns the batch for stamp. If there is none, it registers and returns candidate,
// which may be nil.
func (s *Source) acquireBatch(stamp string, candidate *batch) *batch {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := s.batches[stamp]
	if b == nil && candidate == nil {
		return nil
	}
	if b == nil {
		b, s.batches[stamp] = candidate, candidate
		b.expiry = time.AfterFunc(batchTTL, func() { s.expireBatch(candidate) })
	}
	b.refCount++
	return b
}

func (s *Source) releaseBatch(b *batch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	b.refCount--
	b.expiry.Reset(batchTTL)
}

func (s *Source) expireBatch(b *batch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if b.refCount == 0 && s.batches[b.stamp] == b {
		delete(s.batches, b.stamp)
		b.removeCopies()
	}
}

func (b *batch) removeCopies() {
	if b.dir != "" {
		_ = os.RemoveAll(b.dir) // the engine deletes any leftover files
	}
}

// withLock calls fn with exclusive access to the batch's state.
func (b *batch) withLock(ctx context.Context, fn func() error) error {
	select {
	case b.lock <- struct{}{}:
		defer func() { <-b.lock }()
		return fn()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (b *batch) describe(ctx context.Context, q sources.Query) (d sources.Description, err error) {
	d = sources.Description{Stamp: b.stamp, Rows: -1, Bytes: totalSize(b.entries)}
	if volatileCondition.MatchString(q.Where) {
		d.Stamp = ""
	}
	err = b.withLock(ctx, func() error {
		if err := b.ensureLayout(ctx); err != nil {
			return err
		}
		if q.Where != "" {
			if err := b.checkWhere(ctx, q.Where, b.layout.schema()); err != nil {
				return err
			}
		}
		d.Schema, err = b.layout.project(q)
		return err
	})
	return d, err
}

// ensureLayout sets b.layout, from b.memoPath if that is current and otherwise by inference.
func (b *batch) ensureLayout(ctx context.Context) error {
	if b.layout != nil {
		return nil
	}
	if cached, err := objects.LoadJSON[layout](ctx, b.memoPath); err == nil && cached.Stamp == b.stamp {
		b.layout = &cached
		return nil
	}
	return b.inferAndSaveLayout(ctx, false)
}

// inferAndSaveLayout infers the layout, from every value if fullScan is set or the files are small.
func (b *batch) inferAndSaveLayout(ctx context.Context, fullScan bool) error {
	if err := b.fetchFiles(ctx); err != nil {
		return err
	}
	inferred, err := b.inferLayout(ctx, fullScan)
	if err != nil {
		var shouldRetry bool
		if shouldRetry, err = b.diagnoseError(ctx, err); shouldRetry {
			inferred, err = b.inferLayout(ctx, fullScan)
		}
	}
	if err != nil {
		return err
	}
	inferred.Stamp, b.layout = b.stamp, inferred
	if b.memoPath != "" {
		_ = objects.SaveJSON(ctx, b.memoPath, inferred) // on failure, the next process infers again
	}
	return nil
}
