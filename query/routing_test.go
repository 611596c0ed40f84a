package query_test

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/testenv"
	"github.com/larder-cache/larder/tiers"
)

func (l *larder) assertFails(request query.Request, code, message string) {
	l.t.Helper()
	_, err := l.runQuery(request)
	if assert.ErrorContains(l.t, err, message, request.SQL) {
		assert.Equal(l.t, code, pg.Code(err), "%s: %v", request.SQL, err)
	}
}

func TestEachDatasetIsReadFromItsCacheThenItsInputsThenItsSource(t *testing.T) {
	db := newShop(t)
	file := shopSource(db.URL) + `
mappings:
  orders: {source: shop, table: orders, cache: {tier: lake, max_staleness: 1h}}
  customers: {source: shop, table: customers, cache: {tier: memory}}
views:
  open_orders: {sql: "select * from orders where status = 'open'", cache: {tier: memory}}
`
	l := newLarder(t, file)
	joined := newRequest("select count(*) from open_orders o join customers c on c.id = o.customer_id join shop.kinds k on k.id = c.id")
	expected := db.Rows(t, "select count(*) from orders o join kinds k on k.id = o.customer_id where status = 'open'")
	for _, step := range []struct{ load, origins string }{
		{"customers", "orders:live customers:memory shop.kinds:live"},
		{"orders", "orders:lake customers:memory shop.kinds:live"},
		{"open_orders", "open_orders:memory customers:memory shop.kinds:live"},
	} {
		l.load(step.load)
		assert.Equal(t, step.origins, l.explainOrigins(joined))
		assert.Equal(t, expected, l.queryRows(joined))
	}

	db.Exec(t, "delete from orders where id > 100")
	count := newRequest("select count(*) from orders")
	assert.Equal(t, [][]string{{"120"}}, l.queryRows(count))
	assert.Equal(t, [][]string{{"100"}}, l.queryRows(query.Request{SQL: count.SQL, Live: true}))
	assert.Equal(t, "orders:live", l.explainOrigins(query.Request{SQL: "table open_orders", Live: true}))

	l.loadAsOf(l.getDataset("orders"), time.Now().Add(-2*time.Hour))
	reads, err := l.Explain(t.Context(), count)
	require.NoError(t, err)
	assert.Equal(t, "live", reads[0].From)
	assert.Contains(t, reads[0].Reason, "past its max_staleness of 1h")

	l.apply(strings.Replace(file, "status = 'open'", "status = 'paid'", 1))
	assert.Equal(t, db.Rows(t, "select count(*) from orders where status = 'paid'"), l.queryRows(newRequest("select count(*) from open_orders")))

	l.apply(strings.Replace(file, "shop: {", "shop: {live: false, ", 1))
	l.assertFails(count, pg.NotAvailable, "`live: false`")
	l.assertFails(query.Request{SQL: "table customers", Live: true}, pg.NotAvailable, "`live: false`")
	assert.Len(t, l.queryRows(newRequest("table customers")), 6)
}

func TestASourcesTablesNeedNoMapping(t *testing.T) {
	db := newShop(t)
	db.Exec(t, "create schema audit; create table audit.orders as select 7 as id")
	l := newLarder(t, shopSource(db.URL))
	assert.Equal(t, [][]string{{"7", "7"}}, l.queryRows(newRequest("select shop.orders.id, shop_audit.orders.id from shop.orders join shop_audit.orders using (id)")))
	l.assertFails(newRequest("table shop.ordres"), pg.UndefinedTable, `did you mean "orders"`)
	l.assertFails(newRequest("table shpo.orders"), pg.UndefinedTable, `did you mean "shop.orders"`)
	l.assertFails(newRequest("select totl from shop.orders"), pg.UndefinedColumn, `did you mean "total"`)
	l.assertFails(newRequest("select lengt('a')"), pg.UndefinedFunction, `did you mean "length"`)
}

func TestALiveQueryReadsOnlyWhatItNeeds(t *testing.T) {
	db := testenv.Postgres(t)
	db.Exec(t, `create table big (id int primary key, day date, note text);
		insert into big select n, date '2024-01-01' + n / 10, repeat(md5(n::text), 30) from generate_series(1, 2000) n`)
	proxy := testenv.Proxy(t, db.Server.Addr())
	l := newLarder(t, shopSource(strings.Replace(db.URL, db.Server.Addr(), proxy.Addr, 1))+`
views:
  renamed: {sql: "select id as n, day, note from shop.big union all select 0, null, null"}
`)
	l.queryRows(newRequest("select id from shop.big limit 1"))
	for text, rows := range map[string]int{
		"select * from shop.big where id = 7":                                               1,
		"select note from shop.big limit 2 offset 1":                                        2,
		"select * from renamed where n in (1, 2, 3)":                                        3,
		"select * from (select * from shop.big where id > 5) t limit 1":                     1,
		"select note from shop.big where day < date '2024-01-31' - interval '29 days'":      9,
		"with a as (table shop.big), b as (table a) select * from b where id = 4":           1,
		"select b.note from shop.big a left join shop.big b on b.id = a.id where a.id = 8":  1,
		"select n from renamed":                                                             2001,
		"select a.note from shop.big a join shop.big b on b.id = 9 where a.id = 8":          1,
		"select 1 where exists (select * from shop.big where id = 3 or id between 5 and 4)": 1,
	} {
		before := proxy.SentBytes()
		assert.Len(t, l.queryRows(newRequest(text)), rows, text)
		assert.Less(t, proxy.SentBytes()-before, int64(50_000), "the table has 2 MB: %s", text)
	}
	require.NoError(t, filepath.WalkDir(l.dir, func(path string, _ fs.DirEntry, err error) error {
		assert.NotContains(t, path, ".parquet", "a live read is removed once its query ends")
		return err
	}))
}

func TestMovesAndDropsUnderAQueryLoopCauseNoErrorAndNoWrongCount(t *testing.T) {
	db := newShop(t)
	file := func(cache string) string {
		return shopSource(db.URL) + "mappings:\n  orders: {source: shop, table: orders, cache: " + cache + "}\n"
	}
	l := newLarder(t, file("none"))
	expected := db.Rows(t, "select count(*), sum(quantity) from orders")
	reading, stop := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	for range 2 {
		readers.Go(func() {
			for reading.Err() == nil {
				actual, err := l.runQuery(newRequest("select count(*), sum(quantity) from orders"))
				if !assert.NoError(t, err) || !assert.Equal(t, expected, actual.rows) {
					return
				}
			}
		})
	}
	defer readers.Wait()
	defer stop()

	for round, cache := range slices.Repeat([]string{"{tier: memory}", "{tier: lake}", "{tier: memory}", "none"}, 3) {
		old, err := l.backends.Catalog.Definitions.Materializations(t.Context(), "orders")
		require.NoError(t, err)
		l.apply(file(cache))
		if cache != "none" {
			l.load("orders")
			db.Exec(t, "alter table orders alter quantity type "+[]string{"integer", "bigint", "smallint"}[round%3])
			l.load("orders")
		}
		for _, c := range old {
			tier, err := l.backends.Tier(t.Context(), c.Placement)
			require.NoError(t, err)
			require.NoError(t, tier.Drop(t.Context(), tiers.Table{Name: "orders"}, c.Head))
			require.NoError(t, l.backends.Catalog.Definitions.DeleteMaterialization(t.Context(), "orders", c.Placement))
		}
	}
}

func TestQueryIsReroutedWhenCatalogHeadIsStale(t *testing.T) {
	db := newShop(t)
	l := newLarder(t, shopSource(db.URL)+shopMappings+tierSettings["memory"])
	l.load("orders")
	before, err := l.backends.Catalog.Definitions.Materializations(t.Context(), "orders")
	require.NoError(t, err)
	db.Exec(t, "alter table orders drop weight, alter total type text")
	l.load("orders")
	after, err := l.backends.Catalog.Definitions.Materializations(t.Context(), "orders")
	require.NoError(t, err)
	require.NoError(t, l.backends.Catalog.Definitions.PutMaterialization(t.Context(), before[0]))
	assert.Equal(t, db.Rows(t, "select * from orders order by total, id"), l.queryRows(newRequest("select * from orders order by total, id")))

	tier, err := l.backends.Tier(t.Context(), after[0].Placement)
	require.NoError(t, err)
	require.NoError(t, tier.Drop(t.Context(), tiers.Table{Name: "orders"}, after[0].Head))
	assert.Equal(t, [][]string{{"120"}}, l.queryRows(newRequest("select count(*) from orders")))
}

func TestTierAtAnOlderDefinitionThanTheCatalogIsNotRead(t *testing.T) {
	db := newShop(t)
	file := func(filter string) string {
		return shopSource(db.URL) + "mappings:\n  orders: {source: shop, table: orders, where: \"" + filter + "\", cache: {tier: memory}}\n"
	}
	l := newLarder(t, file("id <= 100"))
	l.load("orders")
	l.apply(file("id <= 10"))
	// The catalog records a rebuild that the tier has lost, as after a restore.
	stored, err := l.backends.Catalog.Definitions.Materializations(t.Context(), "orders")
	require.NoError(t, err)
	stored[0].Head = stored[0].Head.WithNewCommitID()
	stored[0].Head.Version++
	stored[0].Head.Progress.Fingerprint = l.getDataset("orders").Fingerprint
	require.NoError(t, l.backends.Catalog.Definitions.PutMaterialization(t.Context(), stored[0]))
	assert.Equal(t, db.Rows(t, "select count(*) from orders where id <= 10"), l.queryRows(newRequest("select count(*) from orders")))
}

func TestAViewIsASourceThatNeverReadsItsOwnCache(t *testing.T) {
	db := newShop(t)
	l := newLarder(t, shopSource(db.URL)+shopMappings+`
views:
  daily: {sql: "select ordered_on as day, status, total * 2 as twice from orders", cache: {}}
  broken: {sql: "select 1 / (id - 5) as n from orders"}
`)
	l.load("daily")
	db.Exec(t, "delete from orders where id > 50")
	ctx, source := t.Context(), l.Source()
	slice := sources.Query{Table: "daily", Columns: []string{"twice"}, Filter: parts.Compare("day", parts.OpGreaterOrEqual, "2024-04-01")}
	schema, written, err := sources.ReadAll(ctx, source, slice, l.backends.Staging)
	require.NoError(t, err)
	assert.Equal(t, []string{"twice"}, schema.Names())
	assert.Equal(t, db.Rows(t, "select count(*) from orders where ordered_on >= '2024-04-01'")[0][0], fmt.Sprint(parts.CountRows(written)))

	keys := &sources.Keys{Columns: []string{"day", "status"}, Tuples: [][]string{{"2023-12-23", "paid"}, {"2023-12-26", "open"}}}
	_, written, err = sources.ReadAll(ctx, source, sources.Query{Table: "daily", Keys: keys}, l.backends.Staging)
	require.NoError(t, err)
	assert.EqualValues(t, 1, parts.CountRows(written))

	tracker := source.(sources.Tracker)
	newest, err := tracker.Max(ctx, sources.Query{Table: "daily"}, "day")
	require.NoError(t, err)
	assert.Equal(t, db.Rows(t, "select max(ordered_on) from orders")[0][0], newest)
	months, err := tracker.Distinct(ctx, sources.Query{Table: "daily"}, model.Partition{Column: "day", By: model.ByMonth}, "", 3)
	require.NoError(t, err)
	assert.Equal(t, []string{"2023-12-01", "2024-01-01", "2024-02-01"}, months)

	_, _, err = sources.ReadAll(ctx, source, sources.Query{Table: "broken"}, l.backends.Staging)
	assert.ErrorContains(t, err, "division by zero")
	assert.True(t, fault.IsPermanent(err))
}

func TestInputsAreTheDatasetsThatAQueryNames(t *testing.T) {
	for text, expected := range map[string]string{
		`select * from a, shop.b x join "C d" on true where id in (table public.e)`: "C d,a,e,shop.b",
		`with a as (table a), b as (table a) table b`:                               "a",
		`with recursive r as (select 1 union table r) select (table s) from r`:      "s",
		`select (with t as (select 1) table t) from t`:                              "t",
		`select o.customer.region.name from orders o, o.lines l`:                    "orders,orders->customer->region,orders->lines",
	} {
		actual, err := query.Inputs(text)
		require.NoError(t, err)
		assert.Equal(t, expected, strings.Join(actual, ","), text)
	}
}

func TestOneQueryJoinsSourcesOfDifferentKinds(t *testing.T) {
	db, dir := newShop(t), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "labels.csv"), []byte("id,label\n1,first\n2,second\n9,none\n"), 0o600))
	l := newLarder(t, shopSource(db.URL)+fmt.Sprintf("  drop: {url: %q}\nmappings: {labels: {source: drop, table: labels.csv}}", dir))
	assert.Equal(t, [][]string{{"first", "EMEA"}, {"second", "AMER"}},
		l.queryRows(newRequest("select label, region from labels join shop.customers using (id) order by id")))
}
