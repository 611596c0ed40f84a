package strategy

import (
	"context"
	"errors"
	"time"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/periodic"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
)

const (
	// The wait for an emptied table to be reloaded grows with the number of cached rows.
	minReloadWait      = 10 * time.Second
	maxReloadWait      = time.Minute
	reloadWaitPerRow   = 10 * time.Millisecond
	reloadPollInterval = time.Second

	// maxReloadReads is how many times one attempt reads a table that is being reloaded.
	maxReloadReads = 3
)

var errReloaded = errors.New("the source's table was emptied and reloaded during the run")

// guardsAgainstEmptySource reports whether the plan would delete stored rows if it read none, and
// no option requests that.
func (c *cache) guardsAgainstEmptySource(p *plan) bool {
	work, change := c.attempt.Work, p.Change
	// A shared snapshot cannot be read again, so a small table that is often empty would fail its job.
	if c.isComputed() || work.Full || work.Force || work.DryRun || p.BaseQuery.AsOf != "" && change.Base.Rows < massDeleteRows {
		return false
	}
	return change.Base.Rows > 0 && change.Base.Progress.Fingerprint == c.dataset.Fingerprint && (change.Remove.All || change.Remove.Where != nil || p.Compare)
}

// awaitReload follows a read that found no rows. An ETL job may be between its TRUNCATE and its
// INSERT, so it waits for rows to appear and then returns errReloaded. It returns nil if the empty
// result is to be committed.
func (c *cache) awaitReload(ctx context.Context, p *plan) error {
	deadline := time.Now().Add(min(minReloadWait+time.Duration(p.Change.Base.Rows)*reloadWaitPerRow, maxReloadWait))
	if slice := p.Change.Remove.Where; slice != nil {
		if storedRows, err := c.countStoredRows(ctx, p, *slice); err != nil || storedRows == 0 {
			return err
		}
	}
	source, err := c.source(ctx)
	if err != nil {
		return err
	}
	table := p.BaseQuery
	table.Columns, table.AsOf = p.Change.Schema.Names()[:1], ""
	if p.BaseQuery.AsOf != "" {
		ctx = sources.WithAcquireTimeout(ctx) // The snapshot may hold the source's only connection.
	}
	hasRows, err := c.hasRows(ctx, source, table, parts.Filter{})
	if slice := p.Change.Remove.Where; slice != nil && hasRows {
		if hasRows, err = c.hasRows(ctx, source, table, *slice); !hasRows {
			return err // Only the slice is empty.
		}
	}
	for !hasRows && err == nil && time.Now().Before(deadline) {
		if err = periodic.Sleep(ctx, reloadPollInterval); err == nil {
			hasRows, err = c.hasRows(ctx, source, table, parts.Filter{})
		}
	}
	switch {
	case !hasRows:
		p.addNote("the source is empty")
		return err
	case p.BaseQuery.AsOf != "":
		return fault.Permanentf("%w, so its job's shared snapshot has no rows; run the job again", errReloaded)
	}
	if err := awaitStableRowCount(ctx, source, table, deadline); err != nil {
		return err
	}
	return errReloaded
}

func (c *cache) hasRows(ctx context.Context, source sources.Source, q sources.Query, filter parts.Filter) (bool, error) {
	q.Filter, q.Limit = filter, 1
	_, read, err := sources.ReadAll(ctx, source, q, string(c.staging))
	if errors.Is(err, sources.ErrNoSlot) {
		return false, nil
	}
	return parts.CountRows(read) > 0, err
}

// awaitStableRowCount waits for a reload that commits in batches, until two consecutive counts are
// equal or deadline has passed.
func awaitStableRowCount(ctx context.Context, source sources.Source, q sources.Query, deadline time.Time) error {
	counter, ok := source.(sources.RowCounter)
	for previous := int64(-1); ok && time.Now().Before(deadline); {
		rowCount, err := counter.Count(ctx, q)
		if err != nil || rowCount == previous {
			return err
		}
		previous = rowCount
		if err := periodic.Sleep(ctx, reloadPollInterval); err != nil {
			return err
		}
	}
	return nil
}
