package fleet

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/larder-cache/larder/backends"
	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/workflows"
)

// maxCatchUpBackoff is the maximum delay before a replica that still lags requests another export.
const maxCatchUpBackoff = time.Minute

// isLagging reports whether localHead lacks changes that the catalog's mirror has. It may briefly
// be ahead, since a commit reaches the catalog last.
func isLagging(localHead, mirror tiers.Head) bool {
	ahead := localHead.Progress.Origin == mirror.Progress.Origin && localHead.Version > mirror.Version
	return mirror.Loaded() && !hasSameRows(localHead, mirror) && !ahead
}

func (p *Process) lockDataset(dataset string) (unlock func()) {
	found, _ := p.writers.LoadOrStore(dataset, new(sync.Mutex))
	mu := found.(*sync.Mutex)
	mu.Lock()
	return mu.Unlock
}

// applyChange commits the primary's change on a replica, if the replica has its base version.
func (l localTier) applyChange(ctx context.Context, req request) error {
	if l.process.primary.Load() {
		return errNotPrimary
	}
	change, err := objects.LoadJSON[tiers.Change](ctx, req.PayloadDir.manifestPath())
	if err != nil {
		return err
	}
	defer l.process.lockDataset(req.Table.Name)()
	head, err := l.Claim(ctx, req.Table)
	if err != nil {
		return err
	}
	late := head.Progress.Origin == change.Progress.Origin && head.Version > change.Version
	if late || !change.Remove.All && head.ContentID() != change.Base.ContentID() {
		return nil
	}
	change.Run, change.Base = "replica/"+head.Commit, head
	_, err = l.Commit(ctx, req.Table, change)
	return err
}

// A lag records how many of a replica's caches lag its primary, and since when.
type lag struct {
	caches int
	since  time.Time
}

// updateLag records and returns the datasets in which this server lags. It is not safe for
// concurrent use.
func (p *Process) updateLag(materializations []catalog.Materialization) (names []string) {
	for _, stored := range materializations {
		if stored.Serving && isLagging(p.config.Backends.LocalHead(localCacheOf(stored)), stored.Head) {
			names = append(names, stored.Dataset)
		}
	}
	switch last := p.lag.Load(); {
	case len(names) == 0:
		p.lag.Store(nil)
	case last == nil:
		p.lag.Store(&lag{len(names), time.Now()})
	default:
		p.lag.Store(&lag{len(names), last.since})
	}
	return names
}

// A follower runs a replica's periodic tasks, from one goroutine.
type follower struct {
	*Process
	mirrored      []catalog.Materialization
	changedSignal <-chan struct{} // Catalog.Changed returns this channel until mirrored is stale

	catchUpJobID  string // the job that will deliver the exports
	backoff       time.Duration
	nextRequestAt time.Time
}

func (f *follower) runPeriodicTasks(ctx context.Context) error {
	if f.primary.Load() || f.replaced.Load() {
		return nil
	}
	if err := f.reloadMaterializations(ctx); err != nil {
		return err
	}
	return errors.Join(f.catchUp(ctx), f.cleanUpOrphans(ctx), f.maintain(ctx))
}

// reloadMaterializations reloads the primary's materializations if the catalog has changed.
func (f *follower) reloadMaterializations(ctx context.Context) (err error) {
	if err := f.catalog.Definitions.Sync(ctx); err != nil {
		return err
	}
	changed := f.catalog.Definitions.Changed()
	if changed == f.changedSignal {
		return nil
	}
	if f.mirrored, err = f.listNodeMaterializations(ctx); err == nil {
		f.changedSignal = changed
		f.inventory.mayHaveOrphans.Store(true)
	}
	return err
}

// catchUp requests maintenance of the caches in which this replica lags.
func (f *follower) catchUp(ctx context.Context) error {
	if f.catchUpJobID != "" {
		job, err := f.catalog.Jobs.Get(ctx, f.catchUpJobID)
		if job.Status.Ended() || errors.Is(err, catalog.ErrNotFound) {
			f.catchUpJobID, f.nextRequestAt = "", time.Now().Add(f.backoff)
			f.backoff = min(2*f.backoff+time.Second, maxCatchUpBackoff)
		}
	}
	names := f.updateLag(f.mirrored)
	if len(names) == 0 {
		f.backoff, f.nextRequestAt = 0, time.Time{}
	}
	if len(names) == 0 || f.catchUpJobID != "" || time.Now().Before(f.nextRequestAt) {
		return nil
	}
	job, err := f.config.Submit(ctx, workflows.JobRequest{Names: names, Work: model.Work{Operation: model.Maintain}})
	f.catchUpJobID = job.ID
	return err
}

// cleanUpOrphans checks for orphans only if there may be new ones.
func (f *follower) cleanUpOrphans(ctx context.Context) error {
	if !f.inventory.mayHaveOrphans.Swap(false) {
		return nil
	}
	err := f.dropOrphans(ctx, f.mirrored)
	if err != nil {
		f.inventory.mayHaveOrphans.Store(true)
	}
	return err
}

// dropOrphans drops the local caches that the primary has dropped.
func (p *Process) dropOrphans(ctx context.Context, materializations []catalog.Materialization) (err error) {
	for _, cache := range p.inventory.listOrphans(materializations) {
		err = errors.Join(err, p.dropOrphan(ctx, cache))
	}
	return err
}

func (p *Process) dropOrphan(ctx context.Context, cache backends.LocalCache) error {
	defer p.lockDataset(cache.Dataset)()
	// A materialization is recorded in the catalog before it reaches any replica.
	if err := p.catalog.Definitions.Sync(ctx); err != nil {
		return err
	}
	materializations, err := p.catalog.Definitions.Materializations(ctx, cache.Dataset)
	if err != nil || slices.ContainsFunc(materializations, func(stored catalog.Materialization) bool { return localCacheOf(stored) == cache }) {
		return err
	}
	tier, err := p.openLocalTier(ctx, cache.Placement)
	if err != nil {
		return err
	}
	table := tiers.Table{Name: cache.Dataset}
	head, err := tier.Head(ctx, table)
	if err != nil {
		return err
	}
	if err := tier.Drop(ctx, table, head); err != nil {
		return err
	}
	// The table may also have been another materialization's, under an older spelling of its
	// directory.
	for _, stored := range materializations {
		if p.config.Backends.LocalHead(localCacheOf(stored)).Commit == head.Commit {
			p.config.Backends.SetLocalHead(localCacheOf(stored), tiers.Head{})
		}
	}
	return nil
}

// maintain maintains at most one of this replica's tables whose maintenance is due.
func (f *follower) maintain(ctx context.Context) error {
	for _, stored := range f.mirrored {
		head := f.config.Backends.LocalHead(localCacheOf(stored))
		if !head.MaintenanceAt.IsZero() && head.MaintenanceAt.Before(time.Now()) {
			return f.maintainMaterialization(ctx, stored, head.Key)
		}
	}
	return nil
}

func (f *follower) maintainMaterialization(ctx context.Context, stored catalog.Materialization, key []string) error {
	tier, err := f.openLocalTier(ctx, stored.Placement)
	if err != nil {
		return err
	}
	defs, err := f.catalog.Definitions.Current(ctx)
	if err != nil {
		return err
	}
	table := tiers.Table{Name: stored.Dataset, Key: key}
	if dataset, err := defs.Dataset(stored.Dataset); err == nil && dataset.Cache != nil && dataset.Placement == stored.Placement {
		table = tiers.TableOf(dataset, key)
	}
	defer f.lockDataset(stored.Dataset)()
	_, err = tier.Maintain(ctx, table)
	return err
}
