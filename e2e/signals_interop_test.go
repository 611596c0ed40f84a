//go:build interop

package e2e

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/testenv"
	"github.com/larder-cache/larder/workflows"
)

func TestInteropTemporalCLIStartsARefreshBySignalAndFindsItsRun(t *testing.T) {
	cli := filepath.Join(testenv.Conda(t, "temporal", "temporalio-cli"), "temporal")
	_, yaml := newGatedShop(t, "")
	s := serveStack(t, yaml)
	temporal := func(args ...string) (string, error) {
		args = append(args, "--address", s.Server.Temporal, "--namespace", workflows.Namespace,
			"--grpc-meta", "authorization=Bearer "+s.Server.Token)
		output, err := exec.CommandContext(t.Context(), cli, args...).CombinedOutput()
		return string(output), err
	}

	output, err := temporal("workflow", "signal", "--workflow-id", "inbox", "--name", "refresh", "--input", `{"dataset": "orders", "id": "load-42"}`)
	require.NoError(t, err, output)
	run := requireSucceeded(t, s.awaitRequest(t, "load-42")).Runs[0]
	require.Eventually(t, func() bool {
		output, _ := temporal("workflow", "list", "--query", `Dataset = "orders" AND Operation = "refresh" AND Tier = "memory"`)
		return strings.Contains(output, "run/"+run.ID)
	}, waitTimeout, 10*pollInterval)
}
