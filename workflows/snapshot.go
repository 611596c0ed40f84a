package workflows

import (
	"errors"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"
)

// ShareSnapshot opens one snapshot in each source of datasets that supports shared snapshots, and
// holds it open until release is called. It returns each dataset's Work.AsOf.
func ShareSnapshot(ctx workflow.Context, datasets []string) (asOf map[string]string, release func(), err error) {
	for outages := 0; ; outages++ {
		snapshotCtx, release := workflow.WithCancel(ctx)
		asOf = map[string]string{}
		err = holdSnapshot(snapshotCtx, SnapshotAssignment{Datasets: datasets}, asOf)
		if errorType(err) != ErrorOutage && !isScheduleToStartTimeout(err) || outages == maxOutageWaits {
			return asOf, release, err
		}
		release()
		workflow.SetCurrentDetails(ctx, "Waiting for a source: "+ErrorMessage(err))
		if err := workflow.Sleep(ctx, outageBackoff(outages)); err != nil {
			return nil, release, err
		}
	}
}

func holdSnapshot(ctx workflow.Context, assignment SnapshotAssignment, asOf map[string]string) (err error) {
	snapshotOwner := executeActivity(ctx, assignment.Queue, "hold a shared snapshot", ActivitySnapshot, assignment.Datasets)
	var shared []SharedSnapshot
	workflow.NewSelector(ctx).
		AddFuture(snapshotOwner, func(f workflow.Future) { err = f.Get(ctx, nil) }).
		AddReceive(workflow.GetSignalChannel(ctx, SignalShared), func(c workflow.ReceiveChannel, _ bool) {
			c.Receive(ctx, &shared)
		}).
		Select(ctx)
	for _, snapshot := range shared {
		for _, dataset := range snapshot.Datasets {
			asOf[dataset] = snapshot.AsOf
		}
	}
	appErr, ok := errors.AsType[*temporal.ApplicationError](err)
	if !ok || appErr.Type() != ErrorWrongQueue {
		return err
	}
	var assignments []SnapshotAssignment
	err = appErr.Details(&assignments)
	for i := 0; err == nil && i < len(assignments); i++ {
		err = holdSnapshot(ctx, assignments[i], asOf)
	}
	return err
}

// A SharedSnapshot is one source's snapshot and the datasets that are read in it.
type SharedSnapshot struct {
	AsOf     string   `json:"as_of"`
	Datasets []string `json:"datasets"`
}

// A SnapshotAssignment lists the datasets whose sources are reachable from the workers of one task
// queue.
type SnapshotAssignment struct {
	Queue    string   `json:"queue"`
	Datasets []string `json:"datasets"`
}
