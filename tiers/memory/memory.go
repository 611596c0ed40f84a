// Package memory is the tier that stores caches in the serving engine's database file, sorted by
// key and served from RAM up to the memory limit.
//
// A change that retains rows is applied in place, in one transaction with its head. Any other
// change creates a new table, and the old one is retained until its last scan is closed. So a
// table's columns never change, and readers never block.
//
// A cache's projections are additional tables, which are updated in the same transactions.
package memory

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers"
)

// A Tier stores caches in one engine, which must have no other Tier.
type Tier struct {
	engine       *engine.Engine
	fileMutex    sync.RWMutex // read-locked by writers; write-locked to reopen the file
	invalidated  atomic.Bool
	droppedBytes atomic.Int64 // bytes dropped since the last checkpoint

	mu      sync.Mutex
	records map[string]record  // by cache, as last committed
	writers map[string]*writer // by cache
	scans   map[string]int     // open scan count by table
	retired map[string]int64   // sizes in bytes of the tables that no head references
	usage   map[projectionKey]tiers.ProjectionUsage
	// tableHeads holds, by table, the newest commit that a statement on it can see. Unlike records,
	// it includes a commit in progress.
	tableHeads map[string]*tiers.Head

	openedAt         time.Time
	backgroundCtx    context.Context // cancelled by Close
	cancelBackground context.CancelFunc
	backgroundTasks  sync.WaitGroup
}

var (
	_ tiers.Tier      = (*Tier)(nil)
	_ tiers.Projector = (*Tier)(nil)
)

// New opens the caches stored in the engine's file.
func New(serving *engine.Engine) (*Tier, error) {
	m := &Tier{
		engine:     serving,
		writers:    map[string]*writer{},
		scans:      map[string]int{},
		usage:      map[projectionKey]tiers.ProjectionUsage{},
		tableHeads: map[string]*tiers.Head{},
		openedAt:   time.Now(),
	}
	m.backgroundCtx, m.cancelBackground = context.WithCancel(context.Background())
	if err := m.loadRecords(context.Background()); err != nil {
		return nil, fmt.Errorf("open the memory tier: %w", err)
	}
	m.collectGarbage()
	return m, nil
}

// Head returns the latest commit without querying the engine.
func (m *Tier) Head(_ context.Context, t tiers.Table) (tiers.Head, error) {
	err := m.reopenIfInvalidated()
	return m.getRecord(t.Name).Head, err
}

// Claim returns the head, which it first stores if the cache has none.
func (m *Tier) Claim(ctx context.Context, t tiers.Table) (tiers.Head, error) {
	if head, err := m.Head(ctx, t); err != nil || head.Commit != "" {
		return head, err
	}
	return m.write(ctx, t.Name, func(_ *transaction, r record) (record, error) {
		if r.Head.Commit == "" {
			r.Head = tiers.Head{Location: m.engine.File()}.WithNewCommitID()
		}
		return r, nil
	})
}

// Prepare lets the caller choose the directory of the parts, since their rows are copied.
func (m *Tier) Prepare(_ context.Context, _ tiers.Table, s parts.Schema) (parts.Target, error) {
	return parts.Target{Schema: s}, parts.CheckNames(s.Names())
}

// Commit applies a change and stores its head in one transaction.
func (m *Tier) Commit(ctx context.Context, t tiers.Table, c tiers.Change) (tiers.Head, error) {
	return m.writeWithProjections(ctx, t.Name, func(tx *transaction, r record) (record, error) {
		if done, err := c.Check(t, r.Head); done || err != nil {
			return r, err
		}
		if c.Add.Select != "" {
			return r, fault.Permanentf("the memory tier takes parts, not a query")
		}
		if err := c.Schema.CheckPrecision(); err != nil {
			return r, fault.Permanent(err)
		}
		apply := m.updateRows
		// Copying no rows into a wider table and then adding many would lose their statistics.
		if c.Replaces(r.Head) || r.Head.Rows == 0 && c.Widens(r.Head) {
			apply = m.replaceRows
		}
		r = r.withProjectionsUsedSince(m.IdleCutoff())
		next, err := apply(ctx, tx, t, c, r)
		if err != nil || next.Table == r.Table {
			return next, err
		}
		return tx.rebuildProjections(ctx, next, r)
	})
}

// Maintain advances the head, and re-sorts the tables that upserts have left unsorted.
func (m *Tier) Maintain(ctx context.Context, t tiers.Table) (tiers.Head, error) {
	return m.writeWithProjections(ctx, t.Name, func(tx *transaction, r record) (record, error) {
		if r.Head.Commit == "" {
			return r, nil
		}
		r.Head = r.Head.WithNewCommitID()
		r, err := tx.sortProjections(ctx, r)
		if err != nil || !r.needsSorting() {
			return r, err
		}
		sorted, err := tx.isStrictlyAscending(ctx, qualifyTable(r.Table), r.layout().key)
		if err != nil || sorted {
			r.Unsorted = 0
			return r, err
		}
		return tx.rewriteTable(ctx, r, r.layout())
	})
}

// Drop removes the cache's record immediately. Its table is dropped when its last scan is closed.
func (m *Tier) Drop(ctx context.Context, t tiers.Table, base tiers.Head) error {
	_, err := m.write(ctx, t.Name, func(_ *transaction, r record) (record, error) {
		if r.Head.Commit != "" && r.Head.Commit != base.Commit {
			return r, tiers.ErrConflict
		}
		return record{}, nil
	})
	return err
}

func qualifyTable(table string) string { return sqltext.Name(engine.Durable, table) }
