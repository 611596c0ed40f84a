package strategy

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/larder-cache/larder/sources"
)

var errSnapshotLost = errors.New("the source's snapshot was lost, or was released to unblock a migration")

// A heldSnapshot is a run's snapshot that is open in this process. The run's other steps in
// this process access it directly; from another process, cancellation arrives with a heartbeat.
type heldSnapshot struct {
	plan     *plan // read-only
	progress *Progress
	release  func()
	ended    chan struct{}
}

func (r *Runner) getHeldSnapshot(run string) *heldSnapshot {
	r.mu.Lock()
	defer r.mu.Unlock()
	if h, ok := r.heldSnapshots[run]; ok {
		return h
	}
	return &heldSnapshot{release: func() {}}
}

// ReleaseSnapshot closes the snapshot of run, if it is open in this process.
func (r *Runner) ReleaseSnapshot(run string) { r.getHeldSnapshot(run).release() }

// AwaitSnapshotsReleased returns once no run's snapshot is open in this process, or ctx is
// cancelled.
func (r *Runner) AwaitSnapshotsReleased(ctx context.Context) {
	for ctx.Err() == nil {
		r.mu.Lock()
		snapshots := slices.Collect(maps.Values(r.heldSnapshots))
		r.mu.Unlock()
		if len(snapshots) == 0 {
			return
		}
		select {
		case <-snapshots[0].ended:
		case <-ctx.Done():
		}
	}
}

// distributeChunks asks the Supervisor to read the chunks, and holds their snapshot open until the
// commit.
func (c *cache) distributeChunks(ctx context.Context, p *plan, snapshot *sources.Snapshot, split Split) error {
	if c.Fleet == nil {
		defer c.Supervisor.ReportProgress(ctx, c.attempt)()
	} else {
		c.Supervisor.ResetProgress(ctx, c.attempt)
	}
	c.resume(ctx, p)
	if err := c.staging.savePlan(ctx, p); err != nil {
		return err
	}
	snapshotCtx, release := context.WithCancel(ctx)
	defer release()
	held := &heldSnapshot{plan: p, progress: c.attempt.Progress, release: release, ended: make(chan struct{})}
	defer close(held.ended)
	c.mu.Lock()
	if c.heldSnapshots == nil {
		c.heldSnapshots = map[string]*heldSnapshot{}
	}
	c.heldSnapshots[c.attempt.Run] = held
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.heldSnapshots[c.attempt.Run] == held {
			delete(c.heldSnapshots, c.attempt.Run)
		}
	}()

	split.Chunks = p.chunkCount()
	if err := c.Supervisor.StartReaders(ctx, split); err != nil {
		return err
	}
	return errors.Join(awaitSnapshotLoss(snapshotCtx, snapshot), ctx.Err())
}

// awaitSnapshotLoss returns nil if ctx is cancelled first.
func awaitSnapshotLoss(ctx context.Context, snapshot *sources.Snapshot) error {
	select {
	case <-snapshot.Lost:
		return errSnapshotLost
	case <-ctx.Done():
		return nil
	}
}
