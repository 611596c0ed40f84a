package definitions

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/coordinator/internal/dispatch"
	"github.com/larder-cache/larder/coordinator/internal/draft"
	"github.com/larder-cache/larder/coordinator/policy"
	"github.com/larder-cache/larder/internal/periodic"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/workflows"
)

// dropRetryInterval is the delay before the failed drop of an expired cache is retried.
const dropRetryInterval = 10 * time.Minute

// A CacheExpirer is the background service that uncaches the caches whose uncache_after has elapsed.
type CacheExpirer struct {
	Dispatcher *dispatch.Dispatcher
	Catalog    *catalog.Catalog
	Interval   time.Duration
}

// Run expires caches until ctx is done.
func (e CacheExpirer) Run(ctx context.Context) {
	periodic.Loop{Interval: e.Interval, FailureMessage: "expired caches could not be removed"}.Run(ctx, func(ctx context.Context) error {
		defs, err := e.Catalog.Definitions.Current(ctx)
		if err != nil || !anyExpired(defs, time.Now()) {
			return err
		}
		// An apply may hold the lock while it waits for a slow source; the next iteration retries.
		if err := draft.TryEdit(ctx, e.Catalog, e.expireCaches); !errors.Is(err, catalog.ErrLocked) {
			return err
		}
		return nil
	})
}

// expireCaches stores each step before the next, so a call after a crash resumes where the previous
// one stopped.
func (e CacheExpirer) expireCaches(ctx context.Context, d *draft.Draft) (err error) {
	now := time.Now()
	changed := false
	var drops []workflows.JobRequest
	for name, expiry := range d.Before.Runtime.Expiries {
		_, isRuntimeDefined := d.State.Runtime.Caches[name]
		switch {
		case !expiry.Done && now.Before(expiry.At()):
		case !expiry.Done:
			expiry.Done, changed = true, true
			d.State.Runtime.Expiries[name] = expiry
			if d.Before.CreatorOf(name).By != model.ByPolicy {
				err = errors.Join(err, policy.SuspendAfterUncache(ctx, e.Catalog, d.Before, name))
			}
			drops = append(drops, newDropRequest(name, expiry, now))
		case len(d.Stored[name]) > 0:
			drops = append(drops, newDropRequest(name, expiry, now))
		case isRuntimeDefined && d.Before.CacheDeclaredAt(name) == "":
			err, changed = errors.Join(err, removeRuntimeCaches(d, name)), true
		}
	}
	if err == nil && changed {
		if err = d.Commit(ctx); err == nil {
			err = e.Dispatcher.SyncSchedules(ctx)
		}
	}
	for i := 0; err == nil && i < len(drops); i++ {
		_, err = e.Dispatcher.Submit(ctx, drops[i])
	}
	return err
}

// anyExpired lets the periodic task avoid a lock and a draft each second while nothing has expired.
func anyExpired(defs *model.Definitions, now time.Time) bool {
	for _, expiry := range defs.Runtime.Expiries {
		if expiry.Done || !now.Before(expiry.At()) {
			return true
		}
	}
	return false
}

// newDropRequest returns a request whose id is constant for dropRetryInterval, so that repeated
// iterations do not queue duplicate drops.
func newDropRequest(name string, expiry model.Expiry, now time.Time) workflows.JobRequest {
	digest := sha256.Sum256(fmt.Append(nil, name, expiry.Since.UnixNano(), int64(now.Sub(expiry.At())/dropRetryInterval)))
	return workflows.JobRequest{
		ID:    workflows.NewID("expire "+name, fmt.Sprintf("%x", digest)),
		Names: []string{name},
		Work:  model.Work{Operation: model.Drop},
	}
}
