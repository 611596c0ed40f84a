package catalog_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/testenv"
)

func TestTransferToSharedIsAtomic(t *testing.T) {
	t.Parallel()
	dir, address, ctx := t.TempDir(), testenv.Postgres(t).URL, t.Context()
	transfer := func(failure error) error {
		return catalog.TransferToShared(ctx, dir, address, func(string) error { return failure })
	}
	old := openCatalog(t, dir)
	setFile(t, old, fileWithLiteralPassword)
	require.ErrorContains(t, transfer(nil), "sources.shop.url: a fleet stores no typed password")
	setFile(t, old, strings.Replace(ordersFile, "1h", "1h, tier: lake", 1))
	require.ErrorContains(t, transfer(nil), "orders: its lake is in one data directory")

	defs := setFile(t, old, ordersFile)
	require.NoError(t, old.Definitions.PutMaterialization(ctx, newMaterialization(7)))
	require.NoError(t, old.Jobs.SetPaused(ctx, "orders", true))
	startJob(t, old, catalog.Job{ID: "j", SharedSnapshot: true}, newRefreshStep("r1", "orders"), newRefreshStep("r2", "b", 0))
	must(old.Runs.EndRun(ctx, catalog.RunCompletion{RunID: claimFirstRun(t, old, "orders").ID, Status: model.Failed, Error: "no"}))
	tables := []catalog.TableUsage{{Dataset: "orders", Count: 2}}
	require.NoError(t, old.Usage.AddStatistics(ctx, []catalog.QueryUsage{{Hash: "h", Join: true, Count: 2, Tables: tables}}, tables))
	require.ErrorIs(t, transfer(assert.AnError), assert.AnError)
	require.NoError(t, transfer(nil))

	moved := openCatalog(t, address)
	assert.Equal(t, old.Installation(), moved.Installation())
	assert.Equal(t, defs.Cached(), getDefinitions(t, moved).Cached())
	assert.Equal(t, must(old.Definitions.AllMaterializations(ctx)), must(moved.Definitions.AllMaterializations(ctx)))
	assert.Equal(t, must(old.Jobs.Get(ctx, "j")), must(moved.Jobs.Get(ctx, "j")))
	assert.Equal(t, must(old.Jobs.JobRun(ctx, "j")), must(moved.Jobs.JobRun(ctx, "j")))
	assert.Equal(t, must(old.Runs.Failures(ctx)), must(moved.Runs.Failures(ctx)))
	assert.Equal(t, must(old.Runs.Outbox(ctx, 10)), must(moved.Runs.Outbox(ctx, 10)))
	assert.Equal(t, must(old.Jobs.Paused(ctx)), must(moved.Jobs.Paused(ctx)))
	assert.Equal(t, must(old.Usage.QueryStatistics(ctx, "")), must(moved.Usage.QueryStatistics(ctx, "")))
	assert.Equal(t, must(old.Usage.QueryTables(ctx, "", "h")), must(moved.Usage.QueryTables(ctx, "", "h")))

	startJob(t, moved, catalog.Job{ID: "later"}, newRefreshStep("r3", "orders"))
	must(moved.Runs.CancelRun(ctx, "r3", "enough"))
	require.NoError(t, transfer(nil))
	assert.Equal(t, "r3", must(moved.Runs.List(ctx, "", 1))[0].ID)
	assert.Equal(t, "r3", must(moved.Runs.Outbox(ctx, 10))[2].ID)

	dir = t.TempDir()
	require.ErrorContains(t, transfer(nil), "another installation is there already")
}
