package catalog_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/testenv"
)

func TestLockIsExclusiveAndOwnerSeesPreviousWrites(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, newLocation func() string) {
		location, processes := newLocation(), 1
		if strings.Contains(location, "://") {
			processes = 3
		}
		all := openConcurrently(t, location, processes)
		require.NoError(t, all[0].Definitions.PutMaterialization(t.Context(), newMaterialization(0)))
		var ownerCount atomic.Int32
		var group errgroup.Group
		for i := range 24 {
			c := all[i%processes]
			group.Go(func() error {
				lockCtx, unlock, err := c.Leases.Lock(t.Context(), "count")
				if err != nil {
					return err
				}
				defer unlock()
				defer ownerCount.Add(-1)
				assert.EqualValues(t, 1, ownerCount.Add(1))
				_, _, err = all[(i+1)%processes].Leases.TryLock(lockCtx, "count")
				assert.ErrorIs(t, err, catalog.ErrLocked)
				return c.Definitions.PutMaterialization(lockCtx, newMaterialization(must(c.Definitions.Materializations(lockCtx, "orders"))[0].Head.Version+1))
			})
		}
		require.NoError(t, group.Wait())
		require.NoError(t, all[0].Definitions.Sync(t.Context()))
		assert.Equal(t, []catalog.Materialization{newMaterialization(24)}, must(all[0].Definitions.Materializations(t.Context(), "orders")))
	})
}

func TestDisconnectedOwnerLosesLockAndCannotWrite(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	address, proxy := withSetting(db.URL, "lease=2s"), testenv.Proxy(t, db.Server.Addr())
	disconnected, other := openCatalog(t, strings.Replace(address, db.Server.Addr(), proxy.Addr, 1)), openCatalog(t, address)
	stale, unlockStale, err := disconnected.Leases.Lock(t.Context(), "definitions")
	require.NoError(t, err)
	defer unlockStale()
	proxy.SetOutage(true)
	proxy.Cut()

	_, unlock, err := other.Leases.Lock(t.Context(), "definitions")
	require.NoError(t, err)
	defs := setFile(t, other, ordersFile)
	unlock()
	waitForChannel(t, stale.Done())
	require.ErrorIs(t, context.Cause(stale), catalog.ErrLockLost)

	// A stalled process resumes its work before it detects the lost lock.
	proxy.SetOutage(false)
	require.ErrorIs(t, disconnected.Definitions.SetFile(context.WithoutCancel(stale), &model.Definitions{}), catalog.ErrLockLost)
	require.NoError(t, other.Definitions.Sync(t.Context()))
	assert.Same(t, defs, getDefinitions(t, other))
}

func TestSettingConflictsOnlyWithRunningProcesses(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	all := openConcurrently(t, db.URL, 2)
	isFirst, unregisterFirst, err := all[0].Leases.RegisterSetting(t.Context(), "staging", "here")
	require.NoError(t, err)
	assert.True(t, isFirst)
	isFirst, unregisterSecond, err := all[1].Leases.RegisterSetting(t.Context(), "staging", "here")
	require.NoError(t, err)
	assert.False(t, isFirst)
	_, _, err = all[1].Leases.RegisterSetting(t.Context(), "staging", "there")
	require.Equal(t, catalog.SettingConflictError{FleetValue: "here"}, err)

	unregisterFirst()
	unregisterSecond()
	require.Eventually(t, func() bool { return len(db.Rows(t, `table larder_catalog.leases`)) == 0 }, testTimeout, pollInterval)
	_, unregister, err := all[1].Leases.RegisterSetting(t.Context(), "staging", "there")
	require.NoError(t, err)
	unregister()
}
