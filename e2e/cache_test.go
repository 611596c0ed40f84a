package e2e

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/coordinator/definitions"
	"github.com/larder-cache/larder/model"
)

func (s *stack) cacheByCommand(t *testing.T, request definitions.CacheRequest) model.Run {
	t.Helper()
	job, err := s.Coordinator.Definitions.Cache(t.Context(), authz.Owner(), request)
	require.NoError(t, err)
	return requireSucceeded(t, s.await(t, job.ID)).Runs[0]
}

func (s *stack) uncacheByCommand(t *testing.T, name string) {
	t.Helper()
	job, err := s.Coordinator.Definitions.Uncache(t.Context(), authz.Owner(), name)
	require.NoError(t, err)
	requireSucceeded(t, s.await(t, job.ID))
}

func TestCommandsCacheOnlyUndeclaredDatasets(t *testing.T) {
	db, shop := newOrdersAndUsers(t)
	file := shop + "  private: {url: 'sqlite:private.db', cache: none}\nmappings: {declared: {source: shop, table: users, cache: {}}}\n"
	s := startStack(t, file)

	for message, request := range map[string]definitions.CacheRequest{
		"the file declares the cache of declared": {Name: "declared", Tier: model.Lake},
		"source private has `cache: none`":        {Name: "private.t"},
		`did you mean "shop.orders"?`:             {Name: "shop.ordrs"},
		`did you mean "lake"?`:                    {Name: "shop.orders", Tier: "lkae"},
		"format: applies to the lake":             {Name: "shop.orders", Format: model.Delta},
		`no column "nope"`:                        {Name: "shop.orders", Settings: map[string]string{"refresh": "cdc", "watermark": "nope"}},
	} {
		_, err := s.Coordinator.Definitions.Cache(t.Context(), authz.Owner(), request)
		assert.ErrorContains(t, err, message)
	}
	_, err := s.Coordinator.Definitions.Uncache(t.Context(), authz.Owner(), "declared")
	require.ErrorAs(t, err, &apierror.Usage{})
	_, err = s.Coordinator.Definitions.Uncache(t.Context(), authz.Owner(), "shop.orders")
	require.ErrorAs(t, err, &apierror.NotFound{})
	assert.Equal(t, []string{"declared"}, s.cacheNames(t))

	loaded := s.cacheByCommand(t, definitions.CacheRequest{Name: "SHOP.Orders", Settings: map[string]string{"schedule": "yearly"}})
	assert.Equal(t, "shop.orders", loaded.Dataset)
	db.Exec(t, `delete from orders where id > 3`)
	s.applyWith(t, shop, definitions.ApplyOptions{Prune: true})
	assert.Equal(t, model.Move, s.cacheByCommand(t, definitions.CacheRequest{Name: "shop.orders", Tier: model.SSD}).Operation)
	assert.Equal(t, [][]string{{"10"}}, s.queryRows(t, `select count(*) from shop.orders`))
	moved := s.cacheStatus(t, "shop.orders")
	assert.Equal(t, model.SSD, moved.Tier)
	assert.EqualValues(t, "yearly", moved.Schedule)

	s.uncacheByCommand(t, "shop.orders")
	assert.Equal(t, [][]string{{"3"}}, s.queryRows(t, `select count(*) from shop.orders`))
	assert.Empty(t, s.cacheNames(t))
	assert.NoDirExists(t, *moved.Location)

	s.cacheByCommand(t, definitions.CacheRequest{Name: "orders", Source: "shop"})
	assert.Equal(t, [][]string{{"3"}}, s.queryRows(t, `select count(*) from orders`))
	s.uncacheByCommand(t, "orders")

	s.cacheByCommand(t, definitions.CacheRequest{Name: "shop.*"})
	assert.Equal(t, []string{"shop.orders", "shop.users"}, s.cacheNames(t))
	s.uncacheByCommand(t, "*")
	assert.Empty(t, s.cacheNames(t))
}

func TestATableIsCachedByItsURLWithNoFile(t *testing.T) {
	db, _ := newOrdersAndUsers(t)
	s := startStack(t, "")
	s.cacheByCommand(t, definitions.CacheRequest{Name: "mine.users", Source: db.URL})
	s.cacheByCommand(t, definitions.CacheRequest{Name: "public.orders", Source: db.URL, Tier: model.Database})
	s.applyWith(t, "jobs: {}", definitions.ApplyOptions{Prune: true})
	s.restart(t)
	db.Exec(t, `truncate public.orders, public.users`)
	assert.Equal(t, [][]string{{"Ada", "paid"}}, s.queryRows(t, `select name, status from mine.users join orders using (id)`))

	s.uncacheByCommand(t, "mine.users")
	s.uncacheByCommand(t, "orders")
	assert.Empty(t, s.cacheNames(t))
	assert.Empty(t, s.Backends.Catalog.Definitions.State().Runtime.Sources)
}

func TestUncacheAfterPersistsAcrossRestart(t *testing.T) {
	_, shop := newOrdersAndUsers(t)
	file := shop + "mappings: {orders: {source: shop, table: orders, cache: {uncache_after: 1h}}}"
	s := startStack(t, file)
	s.refresh(t, "orders")
	s.cacheByCommand(t, definitions.CacheRequest{Name: "shop.users", Settings: map[string]string{"uncache_after": "1h"}})
	s.cacheByCommand(t, definitions.CacheRequest{Name: "shop.orders", Settings: map[string]string{"uncache_after": "3h"}})

	s.stop(t)
	history, err := catalog.Open(t.Context(), filepath.Join(s.Dir, ".larder"))
	require.NoError(t, err)
	require.NoError(t, history.Definitions.Update(t.Context(), func(state *catalog.State) error {
		for name, expiry := range state.Runtime.Expiries {
			expiry.Since = expiry.Since.Add(-2 * time.Hour)
			state.Runtime.Expiries[name] = expiry
		}
		return nil
	}))
	require.NoError(t, history.Close())
	s.start(t)

	require.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.Equal(c, []string{"shop.orders"}, s.cacheNames(t))
		assert.Len(c, s.Backends.Catalog.Definitions.State().Runtime.Caches, 1)
	}, waitTimeout, pollInterval)
	s.apply(t, file)
	assert.Equal(t, []string{"shop.orders"}, s.cacheNames(t), "applying the same file does not restore the cache")
	s.cacheByCommand(t, definitions.CacheRequest{Name: "orders"})
	assert.EqualValues(t, 10, s.cacheStatus(t, "orders").Rows)
}

func TestStatusReportsCacheAgeAndStalenessReason(t *testing.T) {
	db, shop := newOrdersAndUsers(t)
	s := startStack(t, shop+`
mappings:
  orders: {source: shop, table: orders, cache: {tier: lake, schedule: yearly}}
  users: {source: shop, table: users, cache: {alert_after: 1ns}}
views:
  both_: {sql: select * from users join orders using (id), cache: {schedule: yearly}}
`)
	assert.True(t, s.cacheStatus(t, "orders").Stale, "it is not loaded")
	s.refresh(t, "users")
	s.refresh(t, "orders")
	s.refresh(t, "both_")

	orders := s.cacheStatus(t, "orders")
	assert.False(t, orders.Stale)
	assert.EqualValues(t, []int64{10, 1}, []int64{orders.Rows, orders.Version})
	assert.Positive(t, orders.Bytes)
	assert.Equal(t, model.Iceberg, *orders.Format)
	assert.Equal(t, time.Date(orders.FreshAsOf.Year()+1, 1, 1, 0, 0, 0, 0, time.UTC), *orders.NextRunAt)
	assert.Empty(t, orders.Notes)
	assert.True(t, s.cacheStatus(t, "users").Stale)
	assert.Contains(t, s.cacheStatus(t, "users").Notes[0], "nothing refreshes it")

	s.refresh(t, "users")
	assert.Empty(t, s.cacheStatus(t, "both_").Notes, "a refresh without changes does not make dependents lag")
	db.Exec(t, `update orders set status = 'sent'; drop table users`)
	s.refresh(t, "orders")
	assert.Equal(t, []string{"older than its inputs: orders"}, s.cacheStatus(t, "both_").Notes)
	failure := s.requireFailure(t, model.Work{Dataset: "users", Operation: model.Refresh})
	assert.Equal(t, &failure, s.cacheStatus(t, "users").LastError)

	_, err := s.Coordinator.Status.ListCaches(t.Context(), authz.Owner(), "ordrs")
	assert.ErrorAs(t, err, &apierror.NotFound{})
}
