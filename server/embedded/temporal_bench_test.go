package embedded

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
)

func oneActivity(ctx workflow.Context) error {
	return workflow.ExecuteActivity(workflow.WithStartToCloseTimeout(ctx, time.Minute), double, 1).Get(ctx, nil)
}

func oneChild(ctx workflow.Context) error {
	return workflow.ExecuteChildWorkflow(ctx, oneActivity).Get(ctx, nil)
}

// BenchmarkChildWithOneActivity has the shape of a small table's refresh.
func BenchmarkChildWithOneActivity(b *testing.B) {
	server, err := StartTemporal(b.Context(), b.TempDir(), testToken, 0)
	require.NoError(b, err)
	defer func() { require.NoError(b, server.Close()) }()
	w := worker.New(server.Client, "q", worker.Options{})
	w.RegisterWorkflow(oneChild)
	w.RegisterWorkflow(oneActivity)
	w.RegisterActivity(double)
	require.NoError(b, w.Start())
	defer w.Stop()

	for b.Loop() {
		run, err := server.Client.ExecuteWorkflow(b.Context(), client.StartWorkflowOptions{TaskQueue: "q"}, oneChild)
		require.NoError(b, err)
		require.NoError(b, run.Get(b.Context(), nil))
	}
}

func BenchmarkStartAndStop(b *testing.B) {
	dir := b.TempDir()
	for b.Loop() {
		server, err := StartTemporal(b.Context(), dir, testToken, 0)
		require.NoError(b, err)
		require.NoError(b, server.Close())
	}
}
