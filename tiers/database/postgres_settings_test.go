package database_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/testenv"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/tiers/tiertest"
)

func TestTierWorksThroughATransactionPooler(t *testing.T) {
	t.Parallel()
	const sessionState = `select name, setting from pg_settings union all select 'prepared', name from pg_prepared_statements
		union all select 'advisory', objid::text from pg_locks where locktype = 'advisory' and pid = pg_backend_pid()
		union all select 'temporary', pg_my_temp_schema()::text union all select 'backend', pg_backend_pid()::text order by 1, 2`
	direct := newPostgresFixture(t)
	direct.db.Exec(t, "insert into orders select i, '' from generate_series(3, 50000) i")
	pooled := direct.db.PgBouncer(t, "pool_mode=transaction", "default_pool_size=1")
	before := pooled.Rows(t, sessionState)
	s := direct.connectAs(t, pooled.URL, "ours")
	c := s.Cache("orders", "id")
	require.NotZero(t, s.refresh(c).MaintenanceAt)
	c.Maintain()
	pooled.Exec(t, "update orders set note = 'changed' where id = 1")
	c.Commit(s.partsChange(c, tiers.Selection{}, sources.Query{Table: "orders", Where: "id = 1"}))
	require.ElementsMatch(t, s.db.Rows(t, "select * from orders where id < 3"), s.db.Rows(t, "select * from larder.orders where id < 3"))
	require.Len(t, c.Select(tiers.Scan{Columns: []string{"id"}}), 50000)
	require.Equal(t, before, pooled.Rows(t, sessionState))
}

func TestInDatabaseRefreshUsesTheSourcesSettings(t *testing.T) {
	for locale, amount := range map[string]string{"es_AR.UTF-8": "$1,500.00", "ja_JP.UTF-8": "1500"} {
		db := testenv.Postgres(t)
		require.NoError(t, db.Server.AddLocale(locale))
		db.Exec(t, "alter database "+db.Name+" set timezone = 'America/New_York'; alter database "+db.Name+" set lc_monetary = '"+locale+"'")
		db.Exec(t, `create type stamped as (at timestamptz);
			create table payments as select timestamptz '2026-03-02 01:00+00' as paid_at, 1500::money as amount;
			create view days as select paid_at::date as day, row(paid_at)::stamped as nested, array[paid_at] as times, amount from payments`)
		s := newColocatedFixture(t, openSource(t, db.URL, 1), "ours")
		c, q := s.Cache("days"), sources.Query{Table: "days"}
		for _, newChange := range []func(*tiertest.Cache, tiers.Selection, sources.Query) tiers.Change{s.selectChange, s.selectChange, s.partsChange} {
			c.Commit(newChange(c, tiertest.All, q))
			require.Equal(t, [][]string{{"2026-03-01", `("2026-03-02 01:00:00+00")`, `{"2026-03-02 01:00:00+00"}`, amount}}, c.Select(tiers.Scan{}), locale)
		}
	}
}
