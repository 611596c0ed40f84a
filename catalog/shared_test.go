package catalog_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/model/config"
	"github.com/larder-cache/larder/testenv"
	"github.com/larder-cache/larder/tiers"
)

const (
	testTimeout  = time.Minute
	pollInterval = 20 * time.Millisecond
)

func waitForChannel(t *testing.T, from <-chan struct{}) {
	t.Helper()
	select {
	case <-from:
	case <-time.After(testTimeout):
		require.Fail(t, "timed out waiting for the channel")
	}
}

// withSetting appends a query parameter to the URL address.
func withSetting(address, setting string) string {
	if strings.Contains(address, "?") {
		return address + "&" + setting
	}
	return address + "?" + setting
}

// openConcurrently simulates n processes that start together: catalogs share no memory.
func openConcurrently(t *testing.T, address string, n int) []*catalog.Catalog {
	t.Helper()
	all := make([]*catalog.Catalog, n)
	var opening errgroup.Group
	for i := range all {
		opening.Go(func() (err error) {
			if all[i], err = catalog.Open(t.Context(), address); err == nil {
				t.Cleanup(func() { assert.NoError(t, all[i].Close()) })
			}
			return err
		})
	}
	require.NoError(t, opening.Wait())
	return all
}

func newMaterialization(n int64) catalog.Materialization {
	return catalog.Materialization{Dataset: "orders", Serving: true, Head: tiers.Head{Version: n}}
}

func TestProcessesThatStartTogetherShareOneCatalogAndLoseNoWrite(t *testing.T) {
	t.Parallel()
	db, ctx := testenv.Postgres(t), t.Context()
	all := openConcurrently(t, db.URL, 4)
	setFile(t, all[0], `sources: {shop: "sqlite:a"}`)
	var writers errgroup.Group
	for i := range 20 {
		c, name := all[i%len(all)], fmt.Sprint("shop.t", i)
		assert.Equal(t, all[0].Installation(), c.Installation())
		writers.Go(func() error {
			return c.Definitions.PutMaterialization(ctx, catalog.Materialization{Dataset: "orders", Placement: model.Placement{Root: name}, Serving: true})
		})
		writers.Go(func() error {
			return c.Definitions.Update(ctx, func(s *catalog.State) error {
				s.Runtime.Caches[name] = model.Cache{}
				return nil
			})
		})
		writers.Go(func() error {
			must(c.Jobs.Add(ctx, catalog.Job{ID: name, Pool: 1}, []catalog.Step{newRefreshStep("run "+name, "a")}))
			_, _, err := c.Runs.Acquire(ctx, catalog.RunClaim{StepID: "run " + name, Workflow: name})
			return err
		})
	}
	require.NoError(t, writers.Wait())
	for _, c := range all {
		require.NoError(t, c.Definitions.Sync(ctx))
		assert.Len(t, getDefinitions(t, c).Cached(), 20)
		materializations := must(c.Definitions.Materializations(ctx, "orders"))
		require.Len(t, materializations, 20)
		assert.True(t, materializations[0].Serving && !materializations[1].Serving)
	}
	runs := must(all[1].Runs.List(ctx, "a", 100))
	require.Len(t, runs, 1)
	assert.Len(t, runs[0].RequestIDs, 20)
	assert.Equal(t, [][]string{{"larder_catalog"}}, db.Rows(t, `select distinct schemaname from pg_tables where schemaname !~ '^(pg_|information)'`))
}

func TestChangesPropagateAcrossPostgreSQLRestart(t *testing.T) {
	t.Parallel()
	server, ctx := testenv.DedicatedPostgres(t), t.Context()
	all := openConcurrently(t, server.NewDatabase(t).URL, 2)
	writer, reader := all[0], all[1]
	waitForMaterializations := func(expected ...catalog.Materialization) {
		for changed := reader.Definitions.Changed(); !assert.ObjectsAreEqual(expected, must(reader.Definitions.Materializations(ctx, "orders"))); changed = reader.Definitions.Changed() {
			waitForChannel(t, changed)
		}
	}
	defs := setFile(t, writer, ordersFile)
	require.NoError(t, writer.Definitions.PutMaterialization(ctx, newMaterialization(1)))
	waitForMaterializations(newMaterialization(1))
	assert.Equal(t, defs.Cached(), getDefinitions(t, reader).Cached())
	startJob(t, writer, catalog.Job{ID: "j"}, newRefreshStep("r", "orders"))
	defs = getDefinitions(t, reader)

	server.Stop(t)
	waitForMaterializations(newMaterialization(1))
	var delayed errgroup.Group
	delayed.Go(func() error { return writer.Definitions.PutMaterialization(ctx, newMaterialization(2)) })
	delayed.Go(func() error { return reader.Jobs.SetPaused(ctx, "orders", true) })
	delayed.Go(func() error { _, err := reader.Jobs.Get(ctx, "j"); return err })
	server.Start(t)
	require.NoError(t, delayed.Wait())
	waitForMaterializations(newMaterialization(2))
	assert.Same(t, defs, getDefinitions(t, reader))

	ended, stop := reader.Watch("r")
	defer stop()
	must(writer.Runs.CancelRun(ctx, "r", "enough"))
	waitForChannel(t, ended)
	require.NoError(t, writer.Definitions.DeleteMaterialization(ctx, "orders", model.Placement{}))
	waitForMaterializations()
}

func TestStalledWriterLosesLockAndRetries(t *testing.T) {
	t.Parallel()
	address := testenv.Postgres(t).URL
	stalled, other := openCatalog(t, withSetting(address, "idle_in_transaction_session_timeout=500ms")), openCatalog(t, address)
	lockAcquired, signalLockAcquired := context.WithCancel(t.Context())
	resume := make(chan struct{})
	var slow errgroup.Group
	slow.Go(func() error {
		return stalled.Definitions.Update(t.Context(), func(s *catalog.State) error {
			signalLockAcquired()
			<-resume
			s.Runtime.Caches["shop.late"] = model.Cache{}
			return nil
		})
	})
	waitForChannel(t, lockAcquired.Done())
	setFile(t, other, ordersFile)
	close(resume)
	require.NoError(t, slow.Wait())
	require.NoError(t, other.Definitions.Sync(t.Context()))
	assert.Len(t, getDefinitions(t, other).Cached(), 2)
}

func TestFleetRejectsLiteralPassword(t *testing.T) {
	t.Parallel()
	c := openCatalog(t, testenv.Postgres(t).URL)
	file := must(config.Parse("larder.yaml", []byte(fileWithLiteralPassword+"roles: {r: {apply: true}}\nusers: {ann: {role: r, token: swordfish-swordfish-swordfish}}"), nil))
	err := c.Definitions.SetFile(t.Context(), file)
	require.ErrorContains(t, err, "sources.shop.url, users.ann.token: a fleet stores no typed password or token; write ${NAME}")
	assert.Empty(t, getDefinitions(t, c).Sources)
}

func TestInvalidCatalogURLIsRejectedWithoutLeakingPassword(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.Exec(t, `create table theirs ()`)
	for address, expected := range map[string]string{
		"mysql://app:hunter2@127.0.0.1/x":                                           "only PostgreSQL can hold it",
		"postgres://app:hunter2@" + db.Server.Addr() + "/x?sslmode=perhaps":         "not a PostgreSQL URL",
		"postgres://nobody:hunter2/@" + db.Server.Addr() + "/" + db.Name:            `"nobody"`,
		"postgres://app:${LARDER_NOT_SET}@" + db.Server.Addr() + "/x?token=hunter2": "LARDER_NOT_SET is not set",
		withSetting(db.URL, "schema=public"):                                        `schema "public" holds tables that are not larder's`,
	} {
		_, err := catalog.Open(t.Context(), address)
		require.ErrorContains(t, err, expected)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	assert.NotEqual(t, openCatalog(t, db.URL).Installation(), openCatalog(t, withSetting(db.URL, "schema=Second%20one")).Installation())
}
