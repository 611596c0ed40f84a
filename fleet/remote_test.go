package fleet

import (
	"context"
	"encoding/json"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/larder-cache/larder/backends"
	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/testenv"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/tiers/tiertest"
	"github.com/larder-cache/larder/workflows"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// A directClient delivers each call to primary in process, in the encoding that Temporal carries.
type directClient struct {
	client.Client
	primary *Process
}

func (c *directClient) ExecuteWorkflow(ctx context.Context, _ client.StartWorkflowOptions, _ any, args ...any) (client.WorkflowRun, error) {
	encoded, err := c.primary.HandleCall(ctx, args[0].(workflows.Call).Request)
	switch {
	case fault.IsPermanent(err):
		return nil, temporal.NewApplicationError(err.Error(), workflows.ErrorPermanent)
	case err != nil:
		return nil, temporal.NewApplicationError(err.Error(), workflows.ErrorTransient)
	}
	return completedCall{response: encoded}, nil
}

func (*directClient) CancelWorkflow(context.Context, string, string) error { return nil }

type completedCall struct {
	client.WorkflowRun
	response json.RawMessage
}

func (c completedCall) Get(_ context.Context, result any) error {
	return json.Unmarshal(c.response, result)
}

func TestRemoteTierPassesTheTierSuite(t *testing.T) {
	tiertest.Run(t, func(t *testing.T, e tiertest.Env) func() (tiers.Tier, error) {
		dataDir := t.TempDir()
		cat, err := catalog.Open(t.Context(), testenv.Postgres(t).URL)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, cat.Close()) })
		b, err := backends.Open(t.Context(), cat, dataDir)
		require.NoError(t, err)
		ownEngine := b.Serving
		b.Serving = e.Serving // the suite reads snapshots in its own engine
		t.Cleanup(func() {
			b.Serving = ownEngine
			require.NoError(t, b.Close())
		})

		calls := &directClient{}
		calls.primary, err = Join(t.Context(), Config{
			Role: Role{Node: model.DefaultNode, DataDir: dataDir}, Backends: b, Temporal: calls,
			Staging: func(string) string { return filepath.Join(e.Dir, "staging") },
		})
		require.NoError(t, err)
		t.Cleanup(calls.primary.Leave)
		// A worker has no state, so a restart changes nothing.
		return func() (tiers.Tier, error) { return remoteTier{calls.primary, model.Placement{Tier: model.Memory}}, nil }
	})
}
