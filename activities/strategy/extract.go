package strategy

import (
	"context"
	"errors"
	"time"

	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/tiers"
)

const (
	// chunkBytes is large enough that a chunk's round trip through the Supervisor is negligible.
	chunkBytes = 256 << 20
	// SmallBytes is the size below which a table is read as one chunk.
	SmallBytes   = 16 << 20
	stallTimeout = time.Hour
)

var errStalled = errors.New("the source sent no row for an hour")

// executePlan reads and commits the plan's rows. It returns an empty result if it delegates the
// chunks and the commit to other activities.
func (c *cache) executePlan(ctx context.Context, p *plan) (Result, error) {
	if p.Read == nil {
		return c.commit(ctx, p, 0)
	}
	source, err := c.source(ctx)
	if err != nil {
		return Result{}, err
	}
	if renderer, ok := source.(sqlRenderer); ok && c.canLoadInDatabase(p) {
		result, err := c.commitInDatabase(ctx, p, renderer)
		if !errors.Is(err, tiers.ErrSelectUnsupported) && !errors.Is(err, sources.ErrNoSQL) {
			return result, err
		}
		// Retrying on a read-only connection distinguishes SQL that writes from a trigger that
		// writes.
		p.Change.Add.Select = ""
	}
	split, err := c.chooseReaders(ctx, p, source)
	if err != nil {
		return Result{}, err
	}
	snapshot, err := source.Split(ctx, *p.Read, p.targetChunkCount(split.Readers))
	if err != nil {
		return Result{}, err
	}
	defer snapshot.Close()
	if err := c.resolveTarget(ctx, p, snapshot); err != nil {
		return Result{}, err
	}
	if loosener := c.getLoosener(p, source); loosener != nil {
		p.Chunks[0] = loosener.DetachChunk(p.Chunks[0])
	}
	p.ExpectedRows = snapshot.Rows
	c.attempt.Progress.setExpectedRows(p.ExpectedRows)
	if p.chunkCount() > 1 {
		return Result{}, c.distributeChunks(ctx, p, snapshot, split)
	}
	defer c.Supervisor.ReportProgress(ctx, c.attempt)()
	read, err := c.extract(ctx, source, p.chunk(0), p.Target)
	if err != nil {
		return Result{}, err
	}
	snapshot.Close()
	return c.finishChange(ctx, p, read)
}

// targetChunkCount returns a multiple of readers, so that no reader has to finish alone.
func (p *plan) targetChunkCount(readers int) int {
	if p.Slices != nil || p.description.Bytes < SmallBytes {
		return 1
	}
	return readers * int(1+p.description.Bytes/int64(readers*chunkBytes))
}

// resolveTarget sets the plan's schema and target from the column types of snapshot.
func (c *cache) resolveTarget(ctx context.Context, p *plan, snapshot *sources.Snapshot) (err error) {
	p.Chunks = snapshot.Chunks
	if p.Change.Remove.All {
		p.Change.Schema = snapshot.Schema
	} else if err := p.widenSchema(snapshot.Schema); err != nil {
		return err
	}
	schema := p.Change.Schema.Select(p.Read.Columns)
	if len(schema) != len(snapshot.Schema) {
		return schemaMismatchError("a column was dropped")
	}
	// Only rows that replace whole files can be written directly as the tier's final files.
	if p.Change.Remove.All || p.Change.Remove.Where != nil {
		if p.Target, err = c.tier.Prepare(ctx, p.Table, schema); err != nil {
			return err
		}
	}
	if p.Target.Dir == "" {
		p.Target.Dir, p.Target.Schema = string(c.staging), schema
	}
	return nil
}

func (p *plan) chunkCount() int { return max(len(p.Chunks), len(p.Slices)) }

func (p *plan) chunk(i int) sources.Chunk {
	if p.Slices == nil {
		return p.Chunks[i]
	}
	chunk := p.Chunks[0]
	chunk.Query.Filter = parts.And(chunk.Query.Filter, p.Slices[i])
	return chunk
}

// extractBatch reads the chunks that no earlier attempt has finished.
func (c *cache) extractBatch(ctx context.Context, p *plan, from, to int) (int64, error) {
	source, err := c.source(ctx)
	if err != nil {
		return 0, err
	}
	if p.Slices == nil { // The slices of a split load can have any size.
		c.attempt.Progress.setExpectedRows(p.ExpectedRows * int64(to-from) / int64(p.chunkCount()))
	}
	for i := from; i < to; i++ {
		if finishedParts, ok := c.loadFinishedChunk(ctx, p, i); ok {
			c.attempt.Progress.add(parts.CountRows(finishedParts))
			continue
		}
		read, err := c.extract(ctx, source, p.chunk(i), p.Target)
		if err != nil {
			return 0, err
		}
		// A worker that has timed out must not leave files after the run has ended.
		if c.Fleet != nil {
			if err := c.Supervisor.CheckAlive(ctx); err != nil {
				deleteParts(context.WithoutCancel(ctx), read)
				return 0, err
			}
		}
		if err := objects.SaveJSON(ctx, c.staging.chunkFile(p, i), read); err != nil {
			return 0, err
		}
	}
	return c.attempt.Progress.Rows(), nil
}

func (c *cache) extract(ctx context.Context, source sources.Source, chunk sources.Chunk, to parts.Target) ([]parts.Part, error) {
	readCtx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	stall := time.AfterFunc(stallTimeout, func() { stop(errStalled) })
	defer stall.Stop()
	to.OnRowsWritten = func(rows int64) {
		c.attempt.Progress.add(rows)
		stall.Reset(stallTimeout)
	}
	read, err := c.readChunk(readCtx, source, chunk, to)
	if err != nil && errors.Is(context.Cause(readCtx), errStalled) {
		err = errStalled
	}
	return read, err
}

// readToStaging reads the rows of q into staging, in a separate snapshot.
func (c *cache) readToStaging(ctx context.Context, p *plan, q sources.Query) ([]parts.Part, error) {
	source, err := c.source(ctx)
	if err != nil {
		return nil, err
	}
	schema, read, err := sources.ReadAll(ctx, source, q, string(c.staging))
	if err != nil {
		return nil, err
	}
	return read, p.widenSchema(schema)
}
