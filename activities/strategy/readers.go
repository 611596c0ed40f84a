package strategy

import (
	"context"
	"runtime"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/sources"
)

// chooseReaders selects the task queue and the concurrency for reading chunks.
func (c *cache) chooseReaders(ctx context.Context, p *plan, source sources.Source) (Split, error) {
	definition := c.definitions.Sources[c.dataset.Source]
	split := Split{Attempt: c.attempt.Number, Readers: max(2, runtime.GOMAXPROCS(0))}
	if c.dataset.Cache.Split != nil {
		split.Readers = max(4, split.Readers) // Such chunks mostly wait for the source.
	}
	split.Readers = min(split.Readers, definition.Connections())
	if c.Fleet == nil {
		return split, nil
	}
	split.OwnerQueue, split.Queue = c.Fleet.Queue(), c.Fleet.Queue()
	// Other workers cannot use the snapshot owner's connection.
	spareConnections := definition.Connections() - 1
	_, canShareSnapshot := source.(sources.SnapshotSharer)
	if !canShareSnapshot && c.getLoosener(p, source) == nil || spareConnections < 2 || p.Slices == nil && p.description.Bytes < SmallBytes {
		return split, nil
	}
	queue, slots, err := c.Fleet.Readers(ctx, definition.Queue)
	if slots > 0 {
		split.Queue, split.Readers = queue, min(slots, spareConnections)
	}
	return split, err
}

// getLoosener returns nil unless the chunks of a split load are consistent without a shared
// snapshot.
func (c *cache) getLoosener(p *plan, source sources.Source) sources.ChunkDetacher {
	loosener, _ := source.(sources.ChunkDetacher)
	if p.Slices == nil || c.dataset.Mutability != model.Immutable {
		return nil
	}
	return loosener
}
