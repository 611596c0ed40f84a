package engine

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"io"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/larder-cache/larder/internal/footer"
	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/parts"
)

// maxParallelRanges is the number of byte ranges of one part that are fetched in parallel.
const maxParallelRanges = 4

// A localCopy is a sparse file of a part's size. It holds the footer and the requested columns,
// each at its offset in the part.
type localCopy struct {
	part parts.Part
	path string

	// Guarded by the cache's lock.
	pinCount  int
	diskBytes int64
	idle      *list.Element

	fetchLock  chan struct{}             // a lock that a cancelled query stops waiting for
	missing    map[string][]footer.Range // by column; nil until the footer is fetched
	tailOffset int64                     // the bytes from this offset on were fetched with the footer
}

func newLocalCopy(part parts.Part, path string) *localCopy {
	return &localCopy{part: part, path: path, fetchLock: make(chan struct{}, 1)}
}

// fetchColumns fetches the columns that the copy lacks, and first calls reserve with their size.
func (c *localCopy) fetchColumns(ctx context.Context, columns []string, reserve func(bytes int64)) error {
	select {
	case c.fetchLock <- struct{}{}:
		defer func() { <-c.fetchLock }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if c.missing == nil {
		if err := c.fetchFooter(ctx, reserve); err != nil {
			return err
		}
	}
	var ranges []footer.Range
	for _, name := range columns {
		ranges = append(ranges, c.missing[name]...)
	}
	ranges, size := coalesceRanges(ranges, c.tailOffset)
	if size == 0 {
		return nil
	}
	reserve(size)
	if err := c.fetchRanges(ctx, ranges); err != nil {
		reserve(-size)
		return err
	}
	for _, name := range columns {
		delete(c.missing, name)
	}
	return nil
}

func (c *localCopy) fetchFooter(ctx context.Context, reserve func(bytes int64)) error {
	end, err := footer.Read(ctx, c.part.Path, c.part.Bytes)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(c.path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	c.tailOffset = c.part.Bytes - int64(len(end.Tail))
	if _, err = file.WriteString("PAR1"); err == nil {
		_, err = file.WriteAt(end.Tail, c.tailOffset)
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	reserve(int64(len(end.Tail)))
	c.missing = end.Ranges()
	return nil
}

func (c *localCopy) fetchRanges(ctx context.Context, ranges []footer.Range) error {
	file, err := os.OpenFile(c.path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxParallelRanges)
	for _, r := range ranges {
		group.Go(func() error {
			from, err := objects.OpenRange(ctx, c.part.Path, r.Offset, r.Length)
			if err != nil {
				return err
			}
			_, err = io.CopyN(io.NewOffsetWriter(file, r.Offset), from, r.Length)
			return errors.Join(err, from.Close())
		})
	}
	return errors.Join(group.Wait(), file.Close())
}

// coalesceRanges truncates ranges at end and merges those that are adjacent or overlap.
func coalesceRanges(ranges []footer.Range, end int64) (joined []footer.Range, size int64) {
	slices.SortFunc(ranges, func(a, b footer.Range) int { return cmp.Compare(a.Offset, b.Offset) })
	var reached int64
	for _, r := range ranges {
		from, to := max(r.Offset, reached), min(r.Offset+r.Length, end)
		switch {
		case from >= to:
			continue
		case len(joined) > 0 && from == reached:
			joined[len(joined)-1].Length += to - from
		default:
			joined = append(joined, footer.Range{Offset: from, Length: to - from})
		}
		size, reached = size+to-from, to
	}
	return joined, size
}
