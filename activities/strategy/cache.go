package strategy

import (
	"context"
	"errors"
	"time"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/tiers"
)

// A cache is one dataset with its source and tier, in the context of one attempt of a run.
type cache struct {
	*Runner
	attempt Attempt
	staging stagingDir

	definitions *model.Definitions
	dataset     model.Dataset
	zone        *time.Location
	tier        tiers.Tier
}

func (r *Runner) openCache(ctx context.Context, attempt Attempt) (*cache, error) {
	c := &cache{Runner: r, attempt: attempt, staging: r.stagingOf(attempt.Work.Dataset).subdirectory(attempt.Run)}
	var err error
	if c.definitions, c.dataset, err = r.LookUpDataset(ctx, attempt.Work.Dataset); err != nil {
		return nil, err
	}
	if c.zone, err = time.LoadLocation(c.dataset.Cache.Timezone); err != nil {
		return nil, fault.Permanent(err)
	}
	c.tier, err = r.Backends.Tier(ctx, c.dataset.Placement)
	return c, err
}

// reopenCache returns the cache and the plan that an earlier activity of the attempt created. It
// loads the plan from staging if p is nil.
func (r *Runner) reopenCache(ctx context.Context, attempt Attempt, p *plan) (*cache, *plan, error) {
	c, err := r.openCache(ctx, attempt)
	if err != nil {
		return nil, nil, err
	}
	if p == nil {
		p, err = c.staging.loadPlan(ctx)
	}
	switch {
	case err != nil:
		return nil, nil, err
	case p.Attempt != attempt.Number:
		return nil, nil, errors.New("a later attempt has superseded this one")
	case p.Definition != definitionOf(c.dataset):
		return nil, nil, errRedefined
	}
	return c, p, nil
}

var errRedefined = errors.New("its definition changed during the run")

// LookUpDataset returns the current definitions and the cached dataset with the given name.
func (r *Runner) LookUpDataset(ctx context.Context, name string) (*model.Definitions, model.Dataset, error) {
	definitions, err := r.Catalog.Current(ctx)
	if err != nil {
		return nil, model.Dataset{}, err
	}
	dataset, err := definitions.Dataset(name)
	if err == nil && dataset.Cache == nil {
		err = errors.New("it is not cached; cache it with `larder cache`")
	}
	return definitions, dataset, fault.Permanent(err)
}

// A definition holds the settings that must not change between a run's plan and its commit.
type definition struct {
	Fingerprint string          `json:"fingerprint"`
	Layout      string          `json:"layout"`
	Placement   model.Placement `json:"placement"`
}

func definitionOf(d model.Dataset) definition {
	return definition{d.Fingerprint, d.Cache.LayoutDigest(), d.Placement}
}

// isComputed reports whether the query engine computes the dataset from other datasets.
func (c *cache) isComputed() bool { return c.dataset.Source == "" }

func (c *cache) source(ctx context.Context) (sources.Source, error) {
	if c.isComputed() {
		return c.ComputeSource, nil
	}
	return c.Backends.Source(ctx, c.dataset.Source)
}

// run performs a refresh, a validate or a move.
func (c *cache) run(ctx context.Context) (Result, error) {
	base, err := c.tier.Claim(ctx, tiers.TableOf(c.dataset, nil))
	if err != nil {
		return Result{}, err
	}
	if base.Run == c.attempt.Run {
		return c.finalizeRun(ctx, base, model.Outcome{RowsRead: base.Written}) // This run has committed; only the response was lost.
	}
	relocated, err := c.relocate(ctx, base)
	if err != nil {
		return Result{}, err
	}
	if c.attempt.Work.Operation == model.Move && (relocated.head.Loaded() || relocated.discardedVersion == 0) {
		relocated.head.Written, relocated.head.Deleted = relocated.movedRows, 0
		return c.finalizeRun(ctx, relocated.head, model.Outcome{RowsRead: relocated.movedRows})
	}
	result, err := c.planAndRead(ctx, relocated, "")
	if mismatch, ok := errors.AsType[schemaMismatchError](err); ok {
		return c.planAndRead(ctx, relocated, mismatch.Error())
	}
	if errors.Is(err, sources.ErrTypeChanged) {
		return c.planAndRead(ctx, relocated, "")
	}
	return result, err
}

// planAndRead plans again if the source's table was reloaded while it was read.
func (c *cache) planAndRead(ctx context.Context, relocated relocation, rebuildReason string) (Result, error) {
	for readCount := 1; ; readCount++ {
		p, err := c.buildPlan(ctx, relocated, rebuildReason)
		if err != nil {
			return Result{}, err
		}
		result, err := c.executePlan(ctx, p)
		if !errors.Is(err, errReloaded) || fault.IsPermanent(err) || readCount == maxReloadReads {
			return result, err
		}
	}
}
