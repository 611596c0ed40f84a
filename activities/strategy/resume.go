package strategy

import (
	"context"
	"fmt"
	"slices"

	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers"
)

// resume makes a split load reuse the chunks of an earlier attempt, if no row can be lost: it
// retains that attempt's progress, and a keyed load is reconciled.
func (c *cache) resume(ctx context.Context, p *plan) {
	// Only a watermark identifies the rows of finished chunks that have been updated since.
	repairable := len(p.Table.Key) > 0 && c.dataset.Cache.Watermark != ""
	if p.Slices == nil || !repairable && !c.hasStableRows() {
		return
	}
	earlier, err := c.staging.loadPlan(ctx)
	if err != nil || earlier.Slices == nil {
		return
	}
	same := earlier.Definition == p.Definition && earlier.Change.Base.Commit == p.Change.Base.Commit &&
		earlier.State.Database == p.State.Database && earlier.State.Generation == p.State.Generation &&
		slices.Equal(earlier.Table.Key, p.Table.Key) && slices.Equal(earlier.Change.Schema, p.Change.Schema)
	if same {
		p.Series, p.Slices, p.Target = earlier.Series, earlier.Slices, earlier.Target
		p.State, p.Change.Progress = earlier.State, earlier.Change.Progress
		p.addNote("resumed from the chunks of an earlier attempt")
	}
}

// hasStableRows reports whether the mapping guarantees that no row moves between chunks.
func (c *cache) hasStableRows() bool {
	return c.dataset.Mutability == model.Immutable || c.dataset.Mutability == model.AppendOnly
}

// loadFinishedChunk returns the parts of a chunk that an earlier attempt read, if they are intact:
// parts in staging are not fsynced, so a power failure may have truncated them.
func (c *cache) loadFinishedChunk(ctx context.Context, p *plan, chunk int) ([]parts.Part, bool) {
	if p.Series == p.Attempt {
		return nil, false
	}
	finishedParts, err := objects.LoadJSON[[]parts.Part](ctx, c.staging.chunkFile(p, chunk))
	isTruncated := func(part parts.Part) bool {
		magic := make([]byte, 4)
		return objects.ReadAt(ctx, part.Path, magic, part.Bytes-4) != nil || string(magic) != "PAR1"
	}
	return finishedParts, err == nil && !slices.ContainsFunc(finishedParts, isTruncated)
}

// reconcile repairs chunks that were read in different snapshots. Rows that moved between them, and
// so were read twice or never, are read again by key.
func (c *cache) reconcile(ctx context.Context, p *plan, readParts []parts.Part) ([]parts.Part, error) {
	serving, key := c.Engine, p.Table.Key
	q := p.BaseQuery
	q.Columns = c.comparisonColumns(p, parts.Or(p.Slices...).Columns()...)
	listing, err := c.readToStaging(ctx, p, q)
	if err != nil {
		return nil, err
	}
	loaded, err := serving.OpenParts(ctx, readParts, p.Change.Schema, nil)
	if err != nil {
		return nil, err
	}
	defer loaded.Close()
	// A key that was read twice is excluded here, and so counts as missing.
	uniqueRows := fmt.Sprintf("(select * from %s as loaded semi join (select %s from %[1]s group by all having count(*) = 1) as once on %[3]s)",
		loaded.SQL, sqltext.Names(key), tiers.SameKeySQL("loaded", "once", key))
	listed, err := serving.OpenParts(ctx, listing, p.Change.Schema, q.Columns)
	if err != nil {
		return nil, err
	}
	defer listed.Close()
	found, err := c.compare(ctx, p, uniqueRows, listed)
	if err != nil || len(found.keys) == 0 && parts.CountRows(readParts) == parts.CountRows(listing) {
		return readParts, err
	}
	mismatched, err := serving.OpenParts(ctx, found.keys, p.diffSchema(), key)
	if err != nil {
		return nil, err
	}
	defer mismatched.Close()
	matching, err := serving.Export(ctx, fmt.Sprintf("select * from %s as loaded anti join %s as wrong on %s",
		uniqueRows, mismatched.SQL, tiers.SameKeySQL("loaded", "wrong", key)), c.staging.target(p.Change.Schema))
	if err != nil {
		return nil, err
	}
	fetched, err := c.fetchDifferent(ctx, p, found)
	return append(matching, fetched...), err
}
