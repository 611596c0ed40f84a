package database_test

import (
	"testing"
	"time"
	"uuid"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/sources/postgres"
	"github.com/larder-cache/larder/testenv"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/tiers/tiertest"
)

// BenchmarkFirstLoad alternates with CREATE TABLE AS, and reports the ratio.
func BenchmarkFirstLoad(b *testing.B) {
	db := testenv.Postgres(b)
	db.Exec(b, "create table orders as select i as id, (i / 7.0)::numeric(15,2) as total, date '2026-01-01' + i % 999 as day, "+
		"'open'::char(10) as status, md5(i::text)::varchar(44) as note from generate_series(1, 2000000) i")
	db.Exec(b, "vacuum (freeze, analyze) orders")
	source, err := postgres.Open(db.URL, 2)
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, source.Close()) })
	c := tiertest.New(b, func(_ *testing.B, e tiertest.Env) func() (tiers.Tier, error) {
		return newOpener(source, e, "ours")
	}).Cache("orders", "id")
	described, err := source.Describe(b.Context(), sources.Query{Table: "orders"})
	require.NoError(b, err)

	var baseline, load time.Duration
	for b.Loop() {
		start := time.Now()
		db.Exec(b, "create table copied as table orders")
		baseline += time.Since(start)
		db.Exec(b, "drop table copied")

		start = time.Now()
		c.Commit(tiers.Change{Run: uuid.New().String(), Base: c.Claim(), Schema: described.Schema, Remove: tiertest.All,
			Add: tiers.Rows{Select: "select * from orders", Unique: true}})
		load += time.Since(start)
		c.Drop()
	}
	b.ReportMetric(load.Seconds()/baseline.Seconds(), "×baseline")
}
