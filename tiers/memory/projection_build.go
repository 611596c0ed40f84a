package memory

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers"
)

// maxPreemptions is how many times commits can preempt a build before it blocks one.
const maxPreemptions = 2

var errPreempted = errors.New("the projection build was preempted by a commit")

// Build adds the projection d to a cache whose columns are schema, replacing any with the same
// name. It never blocks queries. A commit preempts and restarts it up to maxPreemptions times;
// after that, commits wait.
func (m *Tier) Build(ctx context.Context, cache string, schema parts.Schema, d tiers.ProjectionDesign) error {
	for attempt := 0; ; attempt++ {
		buildCtx, stop := context.WithCancelCause(ctx)
		_, err := m.write(buildCtx, cache, func(tx *transaction, r record) (record, error) {
			if !r.Head.Loaded() || !slices.Equal(r.Head.Schema, schema) {
				return r, tiers.ErrConflict
			}
			if attempt < maxPreemptions {
				m.onContention(cache, func() { stop(errPreempted) })
			}
			now := time.Now().UTC()
			built := tiers.Projection{ProjectionDesign: d, BuiltAt: now, ProjectionUsage: tiers.ProjectionUsage{UsedAt: now}}
			if i := r.findProjection(d.Name); i >= 0 {
				built.BuiltAt, built.Hits = r.Projections[i].BuiltAt, r.Projections[i].Hits
			}
			built, err := tx.buildProjection(buildCtx, r, built)
			r = r.withoutProjection(d.Name)
			r.Projections = append(r.Projections, built)
			return r, err
		})
		preempted := errors.Is(context.Cause(buildCtx), errPreempted)
		if stop(nil); err == nil || !preempted {
			return err
		}
	}
}

// buildProjection creates a new table for p from the cache's table.
func (tx *transaction) buildProjection(ctx context.Context, r record, p tiers.Projection) (tiers.Projection, error) {
	return tx.buildProjectionFrom(ctx, r, p, selectSQL(p.ProjectionDesign, r.layout(), qualifyTable(r.Table)))
}

func (tx *transaction) buildProjectionFrom(ctx context.Context, r record, p tiers.Projection, query string) (tiers.Projection, error) {
	l, large := r.layout(), r.Head.Rows > engine.RowGroupSize
	p.Table, p.Unsorted = newTableName(), 0
	var err error
	var growthBytes int64
	if p.Rows, growthBytes, err = tx.createAndMeasure(ctx, p.Table, "", query, large); err != nil {
		return p, projectionError{err, p.Name}
	}
	columns := len(p.Groups) + len(p.Aggregates)
	if !p.IsRollup() {
		columns = len(copiedColumns(p.ProjectionDesign, l))
	}
	if p.Bytes = p.Rows * int64(columns) * tiers.ValueBytes; growthBytes > 0 && p.Rows > engine.RowGroupSize {
		p.Bytes = growthBytes
	}
	return p, nil
}

// rebuildProjections rebuilds the projections of old on the new table of r.
func (tx *transaction) rebuildProjections(ctx context.Context, r, old record) (record, error) {
	r.Projections = nil
	for _, p := range old.Projections {
		if !staysValid(p.ProjectionDesign, old.Head.Schema, r.Head.Schema) {
			continue
		}
		p, err := tx.buildProjection(ctx, r, p)
		if err != nil {
			return r, err
		}
		r.Projections = append(r.Projections, p)
	}
	return r, nil
}

// sortProjections re-sorts the projections that upserts have left unsorted.
func (tx *transaction) sortProjections(ctx context.Context, r record) (_ record, err error) {
	for i, p := range r.Projections {
		if err == nil && isUnsorted(p) {
			r.Projections[i], err = tx.buildProjectionFrom(ctx, r, p, "from "+qualifyTable(p.Table)+orderBySQL(p.ProjectionDesign, r.layout()))
		}
	}
	return r, err
}

// DropProjection drops the cache's projection with that name, if it exists.
func (m *Tier) DropProjection(ctx context.Context, cache, name string) error {
	_, err := m.write(ctx, cache, func(_ *transaction, r record) (record, error) { return r.withoutProjection(name), nil })
	return err
}

func (r record) withoutProjection(name string) record {
	r.Projections = slices.DeleteFunc(slices.Clone(r.Projections), func(p tiers.Projection) bool { return p.Name == name })
	return r
}

func (r record) findProjection(name string) int {
	return slices.IndexFunc(r.Projections, func(p tiers.Projection) bool { return p.Name == name })
}

// writeWithProjections runs a write. If a projection fails the write, it drops that projection and
// retries.
func (m *Tier) writeWithProjections(ctx context.Context, cache string, change func(*transaction, record) (record, error)) (tiers.Head, error) {
	for {
		head, err := m.write(ctx, cache, change)
		failed, ok := errors.AsType[projectionError](err)
		if !ok || ctx.Err() != nil {
			return head, err
		}
		if err := m.DropProjection(ctx, cache, failed.name); err != nil {
			return head, err
		}
	}
}

// DropUnusedProjections drops the projections last used before since, and stores the usage counts
// of the others.
func (m *Tier) DropUnusedProjections(ctx context.Context, since time.Time) error {
	var errs []error
	for _, cache := range m.listProjectedCaches() {
		_, err := m.write(ctx, cache, func(_ *transaction, r record) (record, error) { return r.withProjectionsUsedSince(since), nil })
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (r record) withProjectionsUsedSince(since time.Time) record {
	r.Projections = slices.DeleteFunc(slices.Clone(r.Projections), func(p tiers.Projection) bool { return p.UsedAt.Before(since) })
	return r
}

// IdleCutoff returns the time before which a last use makes a projection unused. No projection
// expires in the first hour after a restart, however long the server was down.
func (m *Tier) IdleCutoff() time.Time {
	if time.Since(m.openedAt) < time.Hour {
		return time.Time{}
	}
	return time.Now().Add(-tiers.ProjectionIdleTimeout)
}

func (m *Tier) listProjectedCaches() (caches []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for name, r := range m.records {
		if len(r.Projections) > 0 {
			caches = append(caches, name)
		}
	}
	return caches
}

// RunInBackground runs work in a goroutine, with a context that Close cancels.
func (m *Tier) RunInBackground(work func(context.Context)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.backgroundCtx.Err() == nil {
		m.backgroundTasks.Go(func() { work(m.backgroundCtx) })
	}
}

// Close cancels background work, and stores the projections' usage counts.
func (m *Tier) Close() error {
	m.mu.Lock()
	m.cancelBackground()
	m.mu.Unlock()
	m.backgroundTasks.Wait()
	const flushTimeout = time.Second
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	_ = m.DropUnusedProjections(ctx, time.Time{}) // at worst, some hits go uncounted
	return nil
}
