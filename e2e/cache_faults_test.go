package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/coordinator/definitions"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/server/httpapi"
)

func TestRuntimeCacheOfMissingTableDoesNotBlockApply(t *testing.T) {
	db, shop := newOrdersAndUsers(t)
	other, elsewhere := newOrdersAndUsers(t)
	s := startStack(t, shop+"mappings: {orders: {source: shop, table: orders}}\n")
	request := definitions.CacheRequest{Name: "users", Source: db.URL}
	job, err := s.Coordinator.Definitions.Cache(t.Context(), authz.Owner(), request)
	require.NoError(t, err)
	require.Equal(t, []string{"--source is the file's source shop, so the file's URL and password are used"}, job.Notes)
	requireSucceeded(t, s.await(t, job.ID))
	s.cacheByCommand(t, definitions.CacheRequest{Name: "shop.users"})

	request.Settings = map[string]string{"refresh": "cdc", "watermark": "id"}
	_, err = s.Coordinator.Definitions.Cache(t.Context(), authz.Owner(), request)
	require.ErrorContains(t, err, "write a mapping with `key:`")

	other.Exec(t, `alter table users rename to people`)
	plan := s.applyWith(t, elsewhere+"mappings: {orders: {source: shop, table: orders}}\n", definitions.ApplyOptions{})
	require.Empty(t, plan.Jobs)
	for _, name := range []string{"users", "shop.users"} {
		require.Contains(t, toStrings(plan.Notes), name+": no table \"users\"; a command created this cache, and `larder uncache "+name+"` removes it")
	}
	s.uncacheByCommand(t, "users")
}

func TestPrunedCacheOfDroppedTableIsNotRecreated(t *testing.T) {
	db, shop := newOrdersAndUsers(t)
	s := startStack(t, shop)
	s.cacheByCommand(t, definitions.CacheRequest{Name: "shop.users", Tier: model.Lake})
	whole := strings.Replace(shop, "'}", "', cache: {}}", 1)
	s.apply(t, whole)
	db.Exec(t, `alter table users rename to people`)
	require.Equal(t, [][]string{{"Ada"}}, s.queryRows(t, `select name from shop.users`))

	s.apply(t, whole)
	_, err := s.query(t.Context(), httpapi.SQLRequest{SQL: `select name from shop.users`})
	require.ErrorContains(t, err, "no table")
	require.EqualValues(t, 1, s.cacheStatus(t, "shop.users").Rows)

	s.applyWith(t, whole, definitions.ApplyOptions{Prune: true})
	s.apply(t, whole)
	s.apply(t, shop)
	require.Empty(t, s.cacheNames(t))
}

func TestStatusClearsErrorAfterSuccessfulRun(t *testing.T) {
	db, shop := newOrdersAndUsers(t)
	s := startStack(t, shop+"storage: {lake: blocked/lake}\n")
	s.cacheByCommand(t, definitions.CacheRequest{Name: "shop.users", Settings: map[string]string{"retry": "0"}})
	db.Exec(t, "alter table users rename to renamed")
	s.requireFailure(t, model.Work{Dataset: "shop.users", Operation: model.Validate})
	db.Exec(t, "alter table renamed rename to users")
	require.NotNil(t, s.cacheStatus(t, "shop.users").LastError)
	s.refresh(t, "shop.users")
	require.Nil(t, s.cacheStatus(t, "shop.users").LastError)

	require.NoError(t, os.WriteFile(filepath.Join(s.Dir, "blocked"), nil, 0o600))
	job, err := s.Coordinator.Definitions.Cache(t.Context(), authz.Owner(), definitions.CacheRequest{Name: "shop.users", Tier: model.Lake})
	require.NoError(t, err)
	require.Equal(t, model.Failed, s.await(t, job.ID).Status)
	require.NotNil(t, s.cacheStatus(t, "shop.users").LastError)
	s.cacheByCommand(t, definitions.CacheRequest{Name: "shop.users", Tier: model.Memory})
	require.Nil(t, s.cacheStatus(t, "shop.users").LastError)
}
