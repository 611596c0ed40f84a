package workflows

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/workflow"
)

// readChunks schedules three chunks, of which the second fails once. It returns the task queues
// that each was sent to.
func readChunks(t *testing.T, split Split, failure error) (sent [3][]string, hasOrphans bool, err error) {
	env := new(testsuite.WorkflowTestSuite).NewTestWorkflowEnvironment()
	var mu sync.Mutex
	env.RegisterActivityWithOptions(func(ctx context.Context, batch Batch) error {
		mu.Lock()
		defer mu.Unlock()
		sent[batch.From] = append(sent[batch.From], activity.GetInfo(ctx).TaskQueue)
		if batch.From == 1 && len(sent[1]) == 1 {
			return failure
		}
		return nil
	}, activity.RegisterOptions{Name: ActivityExtract})
	split.Chunks, split.Readers = 3, 1
	env.ExecuteWorkflow(func(ctx workflow.Context) (bool, error) {
		snapshotOwner, _ := workflow.NewFuture(ctx)
		return extractChunks(ctx, Attempt{Number: 1}, split, snapshotOwner)
	})
	require.True(t, env.IsWorkflowCompleted())
	err = env.GetWorkflowResult(&hasOrphans)
	return sent, hasOrphans, err
}

var fleetSplit = Split{Queue: "workers", OwnerQueue: "owner"}

func TestLostWorkerRepeatsOnlyItsChunks(t *testing.T) {
	sent, hasOrphans, err := readChunks(t, fleetSplit, errors.New("the worker was stopped"))
	require.NoError(t, err)
	require.Equal(t, [3][]string{{"workers"}, {"workers", "workers"}, {"workers"}}, sent)
	require.True(t, hasOrphans, "maintenance must remove what it wrote")
}

func TestChunkWithNoConnectionGoesToSnapshotOwner(t *testing.T) {
	sent, hasOrphans, err := readChunks(t, fleetSplit, temporal.NewApplicationError("busy", ErrorNoConnection))
	require.NoError(t, err)
	require.Equal(t, [3][]string{{"workers"}, {"workers", "owner"}, {"workers"}}, sent)
	require.False(t, hasOrphans)
}

func TestFailedChunkOrLostOwnerEndsTheAttempt(t *testing.T) {
	sent, _, err := readChunks(t, fleetSplit, temporal.NewApplicationError("bad value", ErrorPermanent))
	require.ErrorContains(t, err, "bad value")
	require.Equal(t, [3][]string{{"workers"}, {"workers"}}, sent)

	sent, _, err = readChunks(t, Split{Queue: "owner", OwnerQueue: "owner"}, errors.New("the worker was stopped"))
	require.ErrorContains(t, err, "stopped")
	require.Equal(t, [3][]string{{"owner"}, {"owner"}}, sent)
}
