package strategy

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/sources"
)

// A SharedSnapshot is an open snapshot of one source, in which a job reads several datasets.
type SharedSnapshot struct {
	Datasets []string
	AsOf     string // for Work.AsOf
}

// A snapshotToken is the JSON that a job passes to its runs in Work.AsOf.
type snapshotToken struct {
	ID       string           `json:"id"`
	TakenAt  time.Time        `json:"taken"`
	Position sources.Position `json:"position"` // read just before the snapshot
	// OwnerQueue is the task queue of the owning process in a fleet. Runs there can use the
	// snapshot's connection.
	OwnerQueue string `json:"holder,omitempty"`
}

// GetSnapshotOwnerQueue returns the task queue of the process that owns the shared snapshot of
// work, or "".
func GetSnapshotOwnerQueue(work model.Work) string {
	var token snapshotToken
	_ = json.Unmarshal([]byte(work.AsOf), &token) // The run reports a malformed value.
	return token.OwnerQueue
}

// HoldSharedSnapshots opens one snapshot in each source of datasets that supports shared snapshots,
// passes them to publish, and holds them open until ctx is cancelled or one is lost.
func (r *Runner) HoldSharedSnapshots(ctx context.Context, datasets []string, publish func([]SharedSnapshot) error) error {
	bySource := map[string][]model.Dataset{}
	for _, name := range datasets {
		// A dataset that cannot be looked up fails in its own run.
		if _, dataset, err := r.LookUpDataset(ctx, name); err == nil && dataset.Source != "" {
			bySource[dataset.Source] = append(bySource[dataset.Source], dataset)
		}
	}
	var shared []SharedSnapshot
	losses, snapshotCtx := errgroup.WithContext(ctx)
	for _, name := range slices.Sorted(maps.Keys(bySource)) {
		source, err := r.Backends.Source(ctx, name)
		if err != nil {
			return err
		}
		sharer, ok := source.(sources.SnapshotSharer)
		if !ok {
			continue
		}
		snapshot, published, err := r.openSharedSnapshot(ctx, sharer, bySource[name])
		if err != nil {
			return err
		}
		defer snapshot.Close()
		shared = append(shared, published)
		losses.Go(func() error { return awaitSnapshotLoss(snapshotCtx, snapshot) })
	}
	if err := publish(shared); err != nil {
		return err
	}
	return losses.Wait()
}

func (r *Runner) openSharedSnapshot(ctx context.Context, source sources.SnapshotSharer, datasets []model.Dataset) (*sources.Snapshot, SharedSnapshot, error) {
	var published SharedSnapshot
	var queries []sources.Query
	for _, dataset := range datasets {
		published.Datasets = append(published.Datasets, dataset.Name)
		queries = append(queries, r.Backends.QueryOf(dataset))
	}
	queries[0].Progress = sources.NewProgressMark(0) // The snapshot must not be older than position.
	position, err := source.Position(ctx, queries[0])
	if err != nil {
		return nil, published, err
	}
	taken := time.Now().UTC()
	snapshot, err := source.OpenSharedSnapshot(ctx, queries)
	if err != nil {
		return nil, published, err
	}
	shared := snapshotToken{ID: snapshot.ID, TakenAt: taken, Position: position}
	if r.Fleet != nil {
		shared.OwnerQueue = r.Fleet.Queue()
	}
	asOf, _ := json.Marshal(shared) // Marshaling this type cannot fail.
	published.AsOf = string(asOf)
	return snapshot, published, nil
}

// useSharedSnapshot makes the run read in its job's snapshot, if there is one.
func (p *planner) useSharedSnapshot() error {
	if p.attempt.Work.AsOf == "" {
		return nil
	}
	if err := json.Unmarshal([]byte(p.attempt.Work.AsOf), &p.shared); err != nil {
		return fault.Permanentf("as_of: %w", err)
	}
	if p.Change.Base.Progress.FreshAsOf.After(p.shared.TakenAt) {
		return fault.Permanentf("another refresh has advanced it past its job's shared snapshot; run the job again")
	}
	p.BaseQuery.AsOf = p.shared.ID
	return nil
}
