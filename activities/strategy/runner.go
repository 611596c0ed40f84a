// Package strategy executes runs: it plans, extracts, commits and cleans up. Each strategy only
// decides what the change is, and a tier commits it. The package depends on neither Temporal nor
// the catalog: its caller supplies them through the interfaces in this file.
package strategy

import (
	"context"
	"sync"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/tiers"
)

// A Runner executes the steps of runs in one process.
type Runner struct {
	Catalog    Catalog
	Backends   Backends
	Supervisor Supervisor
	Fleet      Fleet // nil on one machine

	Engine        *engine.Engine // compares stored rows with the source's
	ComputeSource sources.Source // computes the datasets that have no source
	Staging       string         // the directory or bucket URL for runs' plans and parts

	mu            sync.Mutex
	heldSnapshots map[string]*heldSnapshot // by run
}

// A Catalog holds the definitions, and records where each cache is stored.
type Catalog interface {
	// Sync makes the changes of other processes visible to Current.
	Sync(ctx context.Context) error
	Current(ctx context.Context) (*model.Definitions, error)

	Materializations(ctx context.Context, dataset string) ([]Materialization, error)
	PutMaterialization(ctx context.Context, m Materialization) error
	DeleteMaterialization(ctx context.Context, dataset string, placement model.Placement) error
	// ServedHead returns the zero Head if queries do not read dataset from a cache.
	ServedHead(ctx context.Context, dataset model.Dataset) (tiers.Head, error)
}

// A Materialization is a dataset's stored rows in one placement. A cache has two during a move.
type Materialization struct {
	Dataset   string
	Placement model.Placement
	Serving   bool       // queries read this one
	Head      tiers.Head // a mirror: the head in the tier is authoritative
}

// Backends opens the sources and tiers that definitions name.
type Backends interface {
	Source(ctx context.Context, name string) (sources.Source, error)
	// Tier returns a placement's tier, which in a fleet may be in another process.
	Tier(ctx context.Context, placement model.Placement) (tiers.Tier, error)
	// QueryOf returns the query that selects all of dataset in its source.
	QueryOf(dataset model.Dataset) sources.Query
}

// A Supervisor schedules a run's steps and observes them. It identifies the calling step by ctx.
type Supervisor interface {
	// CheckAlive fails if the step has timed out. Anything that the step read before a successful
	// check predates the first step of any later run.
	CheckAlive(ctx context.Context) error
	// StartReaders requests an Extract step for each chunk of split, and then a Commit step.
	StartReaders(ctx context.Context, split Split) error
	// ReportProgress publishes attempt.Progress for waiting clients until stop is called.
	ReportProgress(ctx context.Context, attempt Attempt) (stop func())
	// ResetProgress publishes the expected row count, for a read whose steps add their own rows.
	ResetProgress(ctx context.Context, attempt Attempt)
}

// A Fleet is the set of processes that can read a run's chunks.
type Fleet interface {
	// Queue returns this process's own task queue.
	Queue() string
	// Readers returns the task queue and the number of slots for reading the sources of sourceQueue.
	Readers(ctx context.Context, sourceQueue string) (queue string, slots int, err error)
}

// An Attempt is one execution attempt of a run, as seen by one of its steps.
type Attempt struct {
	Run      string
	Work     model.Work
	Number   int
	Progress *Progress // of this step
}

// A Result is the result of a run that committed.
type Result struct {
	model.Outcome
	// MaintenanceDue requests a maintain run after this one.
	MaintenanceDue bool
}

// A Split describes how to read the chunks of an open snapshot.
type Split struct {
	Attempt int
	Chunks  int
	Readers int
	// Queue is the task queue of the chunks, and OwnerQueue that of the snapshot owner. Both are
	// empty on a single machine.
	Queue      string
	OwnerQueue string
}

// Plan plans a run and executes it, unless there are chunks to read in parallel: then it calls
// Supervisor.StartReaders, holds their snapshot open until the commit, and returns an empty Result.
func (r *Runner) Plan(ctx context.Context, attempt Attempt) (Result, error) {
	switch attempt.Work.Operation {
	case model.Drop:
		return r.drop(ctx, attempt.Work.Dataset)
	case model.Maintain:
		return r.maintain(ctx, attempt.Work.Dataset)
	}
	c, err := r.openCache(ctx, attempt)
	if err != nil {
		return Result{}, err
	}
	return c.run(ctx)
}

// Extract reads the chunks with indexes from (included) to (excluded) into parts, and returns their
// row count.
func (r *Runner) Extract(ctx context.Context, attempt Attempt, from, to int) (int64, error) {
	held := r.getHeldSnapshot(attempt.Run)
	if attempt.Progress.parent = held.progress; held.plan == nil {
		// Snapshot owners that wait for their chunks may hold all the source's connections.
		ctx = sources.WithAcquireTimeout(ctx)
	}
	c, p, err := r.reopenCache(ctx, attempt, held.plan)
	if err != nil {
		return 0, err
	}
	return c.extractBatch(ctx, p, from, to)
}

// Commit commits the parts of all chunks as one change.
func (r *Runner) Commit(ctx context.Context, attempt Attempt) (Result, error) {
	c, p, err := r.reopenCache(ctx, attempt, nil)
	if err != nil {
		return Result{}, err
	}
	read, err := c.staging.loadAllParts(ctx, p)
	if err != nil {
		return Result{}, err
	}
	return c.finishChange(ctx, p, read)
}
