package catalog_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/testenv"
)

func TestCatalogWorksThroughASessionPooler(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	pooled := db.PgBouncer(t, "pool_mode=session")
	all := openConcurrently(t, withSetting(pooled.URL, "keepalives=1&lock_timeout=30s"), 2)
	setFile(t, all[0], `sources: {shop: "sqlite:a"}`)
	require.Eventually(t, func() bool {
		definitions, err := all[1].Definitions.Current(t.Context())
		return err == nil && len(definitions.Sources) == 1
	}, testTimeout, pollInterval)
	require.Equal(t, [][]string{{"larder_catalog"}}, db.Rows(t, "select distinct schemaname from pg_stat_user_tables"))
}

func TestCatalogRejectsATransactionPoolerAndSetsNothingOnIt(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	pooled := db.PgBouncer(t, "pool_mode=transaction", "default_pool_size=1")
	_, err := catalog.Open(t.Context(), pooled.URL)
	require.ErrorContains(t, err, "session mode")
	require.Equal(t, db.Rows(t, "show search_path"), pooled.Rows(t, "show search_path"))
}
