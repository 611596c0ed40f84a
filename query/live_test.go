package query_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/testenv"
)

func liveShop(url, settings string) string {
	return strings.Replace(shopSource(url), "shop: {", "shop: {"+settings+", ", 1)
}

// A liveEvents is a year of events of 1,000 bytes each, two a day, accessed through a proxy that
// counts bytes.
type liveEvents struct {
	*larder
	db    *testenv.Database
	proxy *testenv.Relay
}

func newLiveEvents(t *testing.T, mutability, settings string) liveEvents {
	db := testenv.Postgres(t)
	db.Exec(t, `create table events (id int primary key, at timestamptz, amount numeric, note text);
		insert into events select n, timestamptz '2025-01-01 06:00+00' + n * interval '12 hours', n * 0.5, repeat(md5(n::text), 31) from generate_series(0, 729) n`)
	e := liveEvents{db: db, proxy: testenv.Proxy(t, db.Server.Addr())}
	e.larder = newLarder(t, e.buildConfig(mutability, settings))
	return e
}

func (e liveEvents) buildConfig(mutability, settings string) string {
	return resultCacheEnabled + liveShop(strings.Replace(e.db.URL, e.db.Server.Addr(), e.proxy.Addr, 1), settings) +
		"mappings: {events: {source: shop, table: events, mutability: " + mutability + "}}\n"
}

func newWindowRequest(from, to string) query.Request {
	return newRequest(fmt.Sprintf("select count(*), sum(amount), count(distinct note) from events where at >= '%s' and at < '%s'", from, to))
}

// assertFetchedDays checks that layer returns the source's own result, and that the source sends
// about days of data.
func (e liveEvents) assertFetchedDays(days int64, layer query.Layer, request query.Request) {
	e.t.Helper()
	before := e.proxy.SentBytes()
	actual := e.assertLayer(layer, request)
	assert.InDelta(e.t, days*2050, e.proxy.SentBytes()-before, 20_000, request.SQL)
	assert.Equal(e.t, e.queryRows(withoutLayers(request)), actual, request.SQL)
}

func TestImmutableDatasetFetchesOnlyMissingRows(t *testing.T) {
	e := newLiveEvents(t, "immutable", "live: true")
	e.assertFetchedDays(90, scan, newWindowRequest("2025-01-01", "2025-04-01"))
	e.assertFetchedDays(0, result, newWindowRequest("2025-01-01", "2025-04-01"))
	e.assertFetchedDays(0, derived, newWindowRequest("2025-02-01", "2025-03-01 12:00"))
	e.assertFetchedDays(91, derived, newWindowRequest("2025-02-01", "2025-07-01"))
	e.assertFetchedDays(92, scan, newWindowRequest("2025-10-01", "2026-01-01"))
	e.assertFetchedDays(92, derived, newWindowRequest("2025-06-01", "2025-11-01"))
	e.restart()
	e.assertFetchedDays(0, derived, newWindowRequest("2025-01-01", "2026-01-01"))
	e.assertFetchedDays(0, derived, newRequest("select max(note) from events where at >= '2025-12-01' and at < '2026-01-01' and now() > at - interval '100 years'"))
	assert.Contains(t, e.explainReasons(newRequest("select sum(id) from events where at = '2025-03-01'")), "lack a column")
	assert.Contains(t, e.explainReasons(newRequest("select sum(amount::float8) from events where at >= '2025-01-01' and at < '2026-01-01'")), "order in which")

	e.db.Exec(t, "insert into events values (1000, '2024-12-31', 0.0001, '')")
	e.assertFetchedDays(0, derived, newWindowRequest("2024-12-01", "2025-02-01"))
	for _, path := range e.listResultFiles() {
		require.NoError(t, os.Remove(path))
	}
	assert.Equal(t, [][]string{{"2"}}, e.queryRows(newRequest("select count(note) from events where at >= '2025-05-05' and at < '2025-05-06'")), "its files were deleted")

	e.assertServedBy(scan, newRequest("select * from events where id = 1"))
	e.db.Exec(t, "alter table events add extra int default 7")
	_, err := e.Describe(t.Context(), newRequest("select * from events where id = 1"))
	require.NoError(t, err)
	assert.Len(t, e.assertServedBy(scan, newRequest("select * from events where id = 1"))[0], 5)
}

func TestAnAppendOnlyDatasetIsReadAgainFromItsNewestPeriod(t *testing.T) {
	e := newLiveEvents(t, "append_only", "live: true")
	all, recent := newRequest("select count(*), sum(amount), count(distinct note) from events"), newWindowRequest("2025-10-01", "2027-01-01")
	e.assertFetchedDays(365, scan, all)
	e.assertFetchedDays(92, scan, recent)
	for n, at := range []string{"'2025-12-31 20:00+00'", "'2026-01-05 00:00+00'", "null"} {
		e.db.Exec(t, fmt.Sprintf("insert into events values (%d, %s, 0.125, 'new')", 1000+n, at))
		e.assertFetchedDays(1, derived, all)
		e.assertFetchedDays(1, derived, recent)
	}
	e.assertFetchedDays(31, derived, newWindowRequest("2025-09-01", "2026-02-01"))

	e.db.Exec(t, "insert into events values (-1, '2025-11-11', 3, 'late')")
	for _, request := range []query.Request{all, recent} {
		actual, err := e.runQuery(request)
		require.NoError(t, err)
		assert.Equal(t, scan, actual.layer, "a late row is detected")
		assert.Equal(t, e.queryRows(withoutLayers(request)), actual.rows)
		e.assertFetchedDays(1, derived, request)
	}
}

func TestAnAppendOnlyDatasetOfMySQLOrSQLiteShowsEveryNewRow(t *testing.T) {
	maria, lite := testenv.MariaDB(t), newSQLite(t)
	for url, exec := range map[string]func(string){maria.URL: func(text string) { maria.Exec(t, text) }, lite.url: lite.exec} {
		exec("create table events (id integer primary key, day date)")
		exec("insert into events values (1, '2025-01-01'), (2, '2025-01-02'), (3, '2025-01-03')")
		l := newLarder(t, resultCacheEnabled+shopSource(url)+"mappings: {events: {source: shop, table: events, mutability: append_only}}\n")
		request := newRequest("select id from events where day > '2024-01-01'")
		l.assertServedBy(scan, request)
		exec("insert into events values (4, '2025-01-03'), (5, '2025-02-01')")
		assert.Len(t, l.assertServedBy(derived, request), 5)
		exec("insert into events values (6, '2025-01-01')")
		assert.Len(t, l.queryRows(request), 6)
	}
}

func TestAMutableDatasetIsReusedOnlyWithinItsSourcesTTL(t *testing.T) {
	e := newLiveEvents(t, "mutable", "live: true")
	march := newWindowRequest("2025-03-01", "2025-04-01")
	e.assertFetchedDays(31, scan, march)
	e.assertFetchedDays(31, scan, march)
	assert.Empty(t, e.listResultFiles())

	e.apply(e.buildConfig("mutable", "result_ttl: 1h"))
	before := e.assertServedBy(scan, march)
	e.assertFetchedDays(0, derived, newWindowRequest("2025-03-10", "2025-03-20"))
	shifted := newWindowRequest("2025-03-15", "2025-04-15")
	assert.Contains(t, e.explainReasons(shifted), "may have changed")
	e.assertFetchedDays(31, scan, shifted)
	e.db.Exec(t, "update events set amount = 0")
	assert.Equal(t, before, e.assertLayer(result, march))

	e.apply(e.buildConfig("mutable", "result_ttl: 1ns"))
	assert.NotEqual(t, before, e.assertServedBy(scan, march))
	e.assertServedBy(scan, newWindowRequest("2025-03-11", "2025-03-12"))
}

func TestChangedSourceURLVariableMissesResultCache(t *testing.T) {
	first, second := newSQLite(t), newSQLite(t)
	first.exec("create table t as select 1 as n")
	second.exec("create table t as select 2 as n")
	t.Setenv("LARDER_TEST_SHOP", first.url)
	l := newLarder(t, resultCacheEnabled+shopSource("${LARDER_TEST_SHOP}")+"mappings: {t: {source: shop, table: t, mutability: immutable}}\n")
	l.assertServedBy(scan, newRequest("table t"))
	l.restart()
	t.Setenv("LARDER_TEST_SHOP", second.url)
	assert.Equal(t, [][]string{{"2"}}, l.assertServedBy(scan, newRequest("table t")))
}
