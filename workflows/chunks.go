package workflows

import (
	"fmt"

	"go.temporal.io/sdk/workflow"
)

const (
	// maxBatches bounds the size of a run's history, regardless of its chunk count.
	maxBatches = 200
	// maxBatchRetries is how many times one attempt reschedules batches after losing a worker.
	maxBatchRetries = 200
)

// A batchDispatcher schedules the batches of one snapshot.
type batchDispatcher struct {
	attempt  Attempt
	split    Split
	selector workflow.Selector
	cancel   workflow.CancelFunc

	running        int
	finishedChunks int
	batchRetries   int
	hasOrphans     bool
	failure        error
}

// extractChunks reads all chunks of split, and returns once no Extract activity is running.
// hasOrphans reports that a worker was lost and may have left orphan parts.
func extractChunks(ctx workflow.Context, attempt Attempt, split Split, snapshotOwner workflow.Future) (hasOrphans bool, err error) {
	batchCtx, cancel := workflow.WithCancel(ctx)
	defer cancel()
	d := &batchDispatcher{attempt: attempt, split: split, cancel: cancel}
	d.selector = workflow.NewSelector(ctx).AddFuture(snapshotOwner, func(f workflow.Future) { d.fail(f.Get(ctx, nil)) })
	batchSize := (split.Chunks + maxBatches - 1) / maxBatches
	for next := 0; d.running > 0 || (d.failure == nil && next < split.Chunks); {
		if d.failure != nil || next == split.Chunks || d.running == split.Readers {
			workflow.SetCurrentDetails(ctx, fmt.Sprintf("Attempt %d has read %d of %d chunks.", attempt.Number, d.finishedChunks, split.Chunks))
			d.selector.Select(ctx)
			continue
		}
		batch := Batch{Attempt: attempt, From: next, To: min(next+batchSize, split.Chunks)}
		next = batch.To
		d.startBatch(batchCtx, batch, split.Queue)
	}
	return d.hasOrphans, d.failure
}

func (d *batchDispatcher) fail(err error) {
	if err != nil && d.failure == nil {
		d.failure = err
		d.cancel()
	}
}

// startBatch schedules batch on queue. While the snapshot is open, losing another worker repeats
// only that worker's batches.
func (d *batchDispatcher) startBatch(ctx workflow.Context, batch Batch, queue string) {
	d.running++
	d.selector.AddFuture(executeActivity(ctx, queue, batch.summary(d.split.Chunks), ActivityExtract, batch), func(f workflow.Future) {
		d.running--
		err := f.Get(ctx, nil)
		if err == nil {
			d.finishedChunks += batch.To - batch.From
		}
		switch kind := errorType(err); {
		case err == nil || queue == d.split.OwnerQueue || d.failure != nil || ctx.Err() != nil:
			d.fail(err)
		case kind == ErrorNoConnection || isScheduleToStartTimeout(err):
			// The snapshot owner always has a connection available.
			d.startBatch(ctx, batch, d.split.OwnerQueue)
		case kind == "" && d.batchRetries < maxBatchRetries:
			d.batchRetries, d.hasOrphans = d.batchRetries+1, true
			d.startBatch(ctx, batch, queue)
		default:
			d.fail(err)
		}
	})
}

func (b Batch) summary(total int) string {
	if b.To == b.From+1 {
		return fmt.Sprintf("chunk %d of %d", b.To, total)
	}
	return fmt.Sprintf("chunks %d to %d of %d", b.From+1, b.To, total)
}
