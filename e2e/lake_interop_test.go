//go:build interop

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/testenv"
	"github.com/larder-cache/larder/testenv/buckets"
)

const lakeOrders = `
	create type mood as enum ('calm', 'busy');
	create table orders (
		id int primary key, region text, placed timestamptz, changed bigint, price numeric(12,2), ratio numeric,
		token uuid, doc jsonb, mood mood, tags int[], wait interval, wall timestamp, born date);
	insert into orders select i, (array['EMEA', 'a/b c', '', null])[1 + i % 4], now() - i * interval '7 hours', i, i * 1.25, i / 8.0::numeric(2,1),
		md5(i::text)::uuid, jsonb_build_object('n', i), 'calm', array[i, null], i * interval '90 minutes',
		timestamp '2026-03-01 10:00:00.0009' + i * interval '1 day', date '1969-12-01' + i
	from generate_series(1, 60) i;
	insert into orders (id, changed) values (61, 61)`

// selectAsText returns a query that formats the columns identically in PostgreSQL and DuckDB. It
// casts the unconstrained numeric to a fixed scale, so that it is compared by value.
func selectAsText(from string) string {
	columns := []string{"cast(ratio as decimal(30,20))"}
	columns = append(columns, strings.Fields("id region placed changed price token doc mood tags wait wall born")...)
	for i, column := range columns {
		columns[i] = "coalesce(cast(" + column + " as text), 'none')"
	}
	return "select " + strings.Join(columns, ", ") + " from " + from
}

func TestInteropOtherEnginesReadWhatEachStrategyCachedOnS3(t *testing.T) {
	server, err := buckets.StartSeaweed()
	require.NoError(t, err)
	files, err := engine.OpenFiles(engine.Config{TempDir: t.TempDir()})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, files.Close()) })
	strategies := map[string]string{
		"whole":   "refresh: full, partition: {column: region, by: value}",
		"recent":  "refresh: partitions, partition: {column: placed, by: day}, window: 3d",
		"changes": "refresh: cdc, watermark: changed",
	}
	for _, format := range []string{"iceberg", "delta"} {
		t.Run(format, func(t *testing.T) {
			db := testenv.Postgres(t)
			db.Exec(t, lakeOrders)
			yaml := fmt.Sprintf("storage: {lake: %q, format: %s}\nsources: {shop: {url: %q}}\nmappings:\n", server.Root(), format, db.URL)
			for name, settings := range strategies {
				yaml += fmt.Sprintf("  %s: {source: shop, table: orders, cache: {tier: lake, %s}}\n", name, settings)
			}
			s := startStack(t, yaml)
			reader := testenv.StartLakeReader(t, format)
			reader.Options = server.ReaderOptions(format)
			requireEqualReads := func(name string) {
				require.ElementsMatch(t, db.Rows(t, selectAsText("orders")), s.queryRows(t, selectAsText(name)), name)
				for where, filter := range map[string]testenv.LakeFilter{
					"true":             {},
					"region = 'a/b c'": {Column: "region", Op: "in", Value: "a/b c"},
					"id > 58":          {Column: "id", Kind: "bigint", Op: ">", Value: "58"},
				} {
					read := reader.Read(t, *s.cacheStatus(t, name).Location, filter)
					rows, err := files.QueryStrings(t.Context(), selectAsText("read_parquet("+sqltext.String(read.Parquet)+")"))
					require.NoError(t, err)
					require.ElementsMatch(t, db.Rows(t, selectAsText("orders where "+where)), rows, "%s where %s", name, where)
				}
			}
			for _, change := range []string{
				"select",
				"update orders set price = -price, region = 'APAC', changed = changed + 100 where id in (1, 2, 61)",
				"alter table orders alter id type bigint; insert into orders (id, placed, changed) values (1099511627776, now(), 500)",
			} {
				db.Exec(t, change)
				for name := range strategies {
					s.refresh(t, name)
					requireEqualReads(name)
				}
			}
			for name := range strategies {
				s.mustRunWork(t, model.Work{Dataset: name, Operation: model.Maintain})
				requireEqualReads(name)
			}
		})
	}
}
