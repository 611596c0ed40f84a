package query_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/model/config"
	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/testenv"
)

const (
	scan    = query.LayerScan
	result  = query.LayerResult
	derived = query.LayerDerived

	resultCacheEnabled = "results: {}\n"
)

func withoutLayers(request query.Request) query.Request {
	request.NoResultCache, request.NoProjections = true, true
	return request
}

// sortIfUnordered sorts the rows of a query that has no final ORDER BY.
func sortIfUnordered(text string, rows [][]string) [][]string {
	if !finalOrderPattern.MatchString(text) {
		slices.SortFunc(rows, slices.Compare)
	}
	return rows
}

// assertServedBy checks that layer serves request, that Explain predicts this, and that the rows
// equal those of a plain scan.
func (l *larder) assertServedBy(layer query.Layer, request query.Request) [][]string {
	l.t.Helper()
	rows := l.assertLayer(layer, request)
	expected, err := l.runQuery(withoutLayers(request))
	require.NoError(l.t, err, request.SQL)
	assert.Equal(l.t, sortIfUnordered(request.SQL, expected.rows), rows, request.SQL)
	return rows
}

// assertLayer is assertServedBy without the comparison of rows, for a result that may be older than
// its source.
func (l *larder) assertLayer(layer query.Layer, request query.Request) [][]string {
	l.t.Helper()
	origins, reasons := l.explainOrigins(request), l.explainReasons(request)
	actual, err := l.runQuery(request)
	require.NoError(l.t, err, request.SQL)
	assert.Equal(l.t, layer, actual.layer, "%s\n%s", request.SQL, reasons)
	for _, cacheLayer := range []query.Layer{result, derived} {
		assert.Equal(l.t, layer == cacheLayer, strings.Contains(origins, ":"+string(cacheLayer)), "%s: explain says %s", request.SQL, origins)
	}
	return sortIfUnordered(request.SQL, actual.rows)
}

func (l *larder) explainReasons(request query.Request) (all string) {
	l.t.Helper()
	reads, err := l.Explain(l.t.Context(), request)
	require.NoError(l.t, err)
	for _, read := range reads {
		all += read.Reason + "\n"
	}
	return all
}

// restart stops the router as a server does, and starts another on the same data directory.
func (l *larder) restart() {
	stopped, stop := context.WithCancel(l.t.Context())
	stop()
	l.MaintainResults(stopped)
	l.Router = query.New(l.backends)
}

func (l *larder) listResultFiles() []string {
	files, err := filepath.Glob(filepath.Join(l.backends.ResultsDir(), "*"))
	require.NoError(l.t, err)
	return files
}

const regionalShop = shopMappings + `
roles:
  regional: {read: {customers: {where: "region = user_attribute('region')", hide: [credit]}, orders: {}}}
users:
  ann: {role: regional, attributes: {region: EMEA, desk: "1"}, password: x}
  bo: {role: regional, attributes: {region: EMEA, desk: "2"}, password: x}
  cy: {role: regional, attributes: {region: APAC}, password: x}
`

func newCachedShop(t *testing.T, settings string) (*larder, *testenv.Database) {
	db := newShop(t)
	l := newLarder(t, settings+shopSource(db.URL)+regionalShop+tierSettings["memory"])
	l.load("orders", "customers", "kinds")
	return l, db
}

func TestResultIsSharedByEquivalentRequests(t *testing.T) {
	l, db := newCachedShop(t, resultCacheEnabled)
	newParamRequest := func(text, param string) query.Request {
		return query.Request{SQL: text, Params: []query.Param{{Text: param}}}
	}
	const total = "select sum(total) from orders where status = $1"
	l.assertServedBy(scan, newParamRequest(total, "open"))
	l.assertServedBy(result, newParamRequest(total, "open"))
	l.assertServedBy(result, newParamRequest("SELECT Sum(o.total)\nFROM orders o /* again */ WHERE o.status = $1", "open"))
	l.assertServedBy(result, query.Request{SQL: "select sum(total) from orders where status = 'open'", User: "ann"})
	l.assertServedBy(scan, newParamRequest(total, "paid"))
	l.assertServedBy(scan, query.Request{SQL: total, Params: []query.Param{{Null: true}}})
	l.assertServedBy(scan, newParamRequest(total, ""))

	const names = "select name from customers order by id limit 5"
	for _, step := range []struct {
		user  string
		layer query.Layer
		rows  int
	}{{"ann", scan, 2}, {"bo", result, 2}, {"cy", scan, 2}, {"", scan, 5}, {"ann", result, 2}, {"cy", result, 2}} {
		assert.Len(t, l.assertServedBy(step.layer, query.Request{SQL: names, User: step.user}), step.rows)
	}
	for _, user := range []string{"ann", "bo"} {
		assert.Equal(t, [][]string{{user}}, l.assertServedBy(scan, query.Request{SQL: "select current_user from orders limit 1", User: user}))
	}
	for _, zone := range []string{"", "Asia/Tokyo"} {
		l.assertServedBy(scan, query.Request{SQL: "select ordered_at from orders order by id limit 1", TimeZone: zone})
	}

	db.Exec(t, "update orders set total = total + 1")
	l.load("orders")
	assert.Equal(t, db.Rows(t, "select sum(total) from orders where status = 'open'"), l.assertServedBy(scan, newParamRequest(total, "open")))
	l.assertServedBy(result, query.Request{SQL: names, User: "ann"})

	l.apply(resultCacheEnabled + shopSource(db.URL) + strings.Replace(regionalShop, "EMEA", "AMER", 1) + tierSettings["memory"])
	assert.Equal(t, [][]string{{"bob o'neil"}}, l.assertServedBy(scan, query.Request{SQL: names, User: "ann"}))
	l.apply(resultCacheEnabled + shopSource(db.URL) + shopMappings + tierSettings["memory"])
	l.assertFails(query.Request{SQL: names, User: "bo"}, pg.Denied, "does not exist")

	counts := l.Layers()
	assert.Equal(t, query.Count{Hits: 7, Misses: 13}, counts.All[result])
	assert.Equal(t, query.Count{Hits: 4, Misses: 4}, counts.Datasets["customers"][result])
}

func TestRequestEntryIsRemovedWithItsResult(t *testing.T) {
	l, db := newCachedShop(t, resultCacheEnabled)
	l.assertServedBy(scan, newRequest("select count(*) from orders"))
	l.assertServedBy(scan, newRequest("select count(*) from customers"))
	require.Equal(t, 2, l.CountRequestsAfterGC(t.Context()))
	db.Exec(t, "update orders set total = total + 1")
	l.load("orders")
	require.Equal(t, 1, l.CountRequestsAfterGC(t.Context()))
}

func TestExplainOmitsHiddenColumns(t *testing.T) {
	l := newLarder(t, resultCacheEnabled+shopSource(newShop(t).URL)+shopMappings+`
views:
  trusted: select id from customers where credit > 0
roles:
  ruled: {read: {customers: {where: "credit > 0", hide: [credit]}}}
  viewer: {read: {trusted: {}}}
users:
  ann: {role: ruled, password: x}
  bo: {role: viewer, password: x}
`+tierSettings["memory"])
	l.load("customers")
	l.assertServedBy(scan, newRequest("select id, region from customers"))
	for user, text := range map[string]string{"ann": "select id from customers", "bo": "select id from trusted"} {
		assert.NotContains(t, l.explainReasons(query.Request{SQL: text, User: user}), "credit", user)
	}
	assert.Contains(t, l.explainReasons(newRequest("select id from trusted")), "it does not store credit")
}

func TestUncacheableQueriesAreAlwaysComputed(t *testing.T) {
	l, db := newCachedShop(t, resultCacheEnabled)
	for range 2 {
		for _, text := range []string{"random()", "now()", "current_date", "'today'::date", "age(ordered_at)", "gen_random_uuid()"} {
			l.assertLayer(scan, newRequest("select "+text+" from orders"))
		}
		l.assertServedBy(scan, query.Request{SQL: "table orders", Live: true})
		l.assertServedBy(scan, query.Request{SQL: "table orders", NoResultCache: true})
		l.assertServedBy(scan, newRequest("table shop.orders"))
		l.assertFails(newRequest("select 1 / (id - 100) from orders"), pg.DivisionByZero, "division by zero")
	}
	assert.Contains(t, l.explainReasons(newRequest("select now() from orders")), "the current time")
	assert.Contains(t, l.explainReasons(newRequest("table shop.orders")), "no result_ttl")
	assert.Zero(t, l.ClearResults())

	l.assertServedBy(scan, newRequest("table orders"))
	l.restart()
	require.Len(t, l.listResultFiles(), 1)
	file := resultCacheEnabled + strings.Replace(shopSource(db.URL), "shop: {", "shop: {result_cache: false, result_ttl: 1h, ", 1) + regionalShop +
		"views: {few: 'select id from orders where id < 5'}\n" + tierSettings["memory"]
	l.apply(file)
	l.load("few")
	for _, text := range slices.Repeat([]string{"table orders", "select id from orders", "table few", "table shop.orders"}, 2) {
		l.assertServedBy(scan, newRequest(text))
	}
	l.restart()
	assert.Empty(t, l.listResultFiles())
}

func TestSlowQueryEndingAfterRefreshCachesNoStaleResult(t *testing.T) {
	l, db := newCachedShop(t, resultCacheEnabled)
	request := newRequest("select status, n from orders, generate_series(1, 500) n")
	for _, concurrentChange := range []func(){
		func() { l.ClearResults() },
		func() { db.Exec(t, "update orders set status = 'new'"); l.load("orders") },
	} {
		l.ClearResults()
		slow, err := l.Run(t.Context(), request)
		require.NoError(t, err)
		concurrentChange()
		for slow.Next() {
			require.NotEqual(t, "new", string(slow.Values()[0]))
		}
		require.NoError(t, slow.Err())
		slow.Close()
		l.assertLayer(scan, request)
	}
	assert.Equal(t, "new", l.assertServedBy(result, request)[0][0])
}

func TestIdenticalQueriesInFlightAreComputedOnce(t *testing.T) {
	l, _ := newCachedShop(t, resultCacheEnabled)
	request := newRequest("select status, count(*) from orders, generate_series(1, 5000) n where n % id = 0 group by 1 order by 1")
	expected := l.queryRows(withoutLayers(request))
	var clients sync.WaitGroup
	for range 16 {
		clients.Go(func() {
			actual, err := l.runQuery(request)
			assert.NoError(t, err)
			assert.Equal(t, expected, actual.rows)
		})
	}
	clients.Wait()
	assert.Equal(t, query.Count{Hits: 15, Misses: 1}, l.Layers().All[result])
}

func TestOnlyCompleteResultWithinLimitsIsCached(t *testing.T) {
	l, _ := newCachedShop(t, "results: {memory: 8MiB, disk: 0}\n")
	rows := func(count int) query.Request {
		return newRequest(fmt.Sprintf("select n from orders, generate_series(1, %d) n where id = 1", count))
	}
	unread, err := l.Run(t.Context(), rows(60_000))
	require.NoError(t, err)
	unread.Close()
	l.assertLayer(scan, rows(60_000))
	assert.Len(t, l.assertLayer(result, rows(60_000)), 60_000)
	for range 2 {
		assert.Len(t, l.assertLayer(scan, rows(150_000)), 150_000)
		l.assertFails(newRequest("select 1 / (n - 140000) from generate_series(1, 150000) n"), pg.DivisionByZero, "division by zero")
	}
	l.restart()
	assert.Empty(t, l.listResultFiles())
}

func TestResultsSurviveRestartUnlessStaleOrCorrupt(t *testing.T) {
	l, db := newCachedShop(t, resultCacheEnabled)
	kinds, orders := newRequest("table kinds"), newRequest("select id, status, total from orders")
	l.assertServedBy(scan, kinds)
	l.assertServedBy(scan, orders)
	before, err := l.runQuery(kinds)
	require.NoError(t, err)
	l.restart()
	after, err := l.runQuery(kinds)
	require.NoError(t, err)
	assert.Equal(t, before, after)
	l.assertServedBy(derived, newRequest("select sum(total) from orders"))
	l.assertServedBy(result, orders)

	db.Exec(t, "delete from orders where id > 50")
	l.load("orders")
	l.restart()
	files := l.listResultFiles()
	require.Len(t, files, 1, "those of the old version are removed")
	assert.Len(t, l.assertServedBy(scan, orders), 50)

	data, err := os.ReadFile(files[0])
	require.NoError(t, err)
	data[len(data)-9] ^= 1
	require.NoError(t, os.WriteFile(files[0], data, 0o600))
	after, err = l.runQuery(kinds)
	require.NoError(t, err)
	assert.Equal(t, scan, after.layer)
	assert.Equal(t, before.rows, after.rows)

	l.restart()
	assert.Equal(t, 2, l.ClearResults())
	assert.Empty(t, l.listResultFiles())
	l.assertServedBy(scan, kinds)
	l.apply("results: {max_age: 1ns}\n" + shopSource(db.URL) + regionalShop + tierSettings["memory"])
	l.assertServedBy(scan, kinds)
	l.assertServedBy(scan, kinds)
}

func TestClearScheduleExpiresResultsBeforeMaxAge(t *testing.T) {
	readAt := time.Date(2026, 3, 1, 22, 30, 0, 0, time.UTC)
	assert.Equal(t, readAt.Add(24*time.Hour), model.Results{}.ExpiresAt(readAt))
	assert.Equal(t, readAt.Add(90*time.Minute), model.Results{Clear: "daily"}.ExpiresAt(readAt).UTC())
	assert.Equal(t, readAt.Add(time.Hour), model.Results{Clear: "daily", MaxAge: model.Duration(time.Hour)}.ExpiresAt(readAt))
	for settings, problem := range map[string]string{
		"{memory: 512}": "write it with a unit", "{max_age: 0}": "longer than 0", "{clear: upstream}": "takes a time", "{clear: dayly}": `"daily"`,
	} {
		_, err := config.Parse("larder.yaml", []byte("results: "+settings), query.Inputs)
		assert.ErrorContains(t, err, problem)
	}
}

func TestCachedAndDerivedResultsMatchPostgreSQL(t *testing.T) {
	db := newShop(t)
	conn := db.Connect(t)
	l := newLarder(t, resultCacheEnabled+shopSource(db.URL)+shopMappings+tierSettings["memory"])
	l.load("*")
	for _, table := range []string{"orders", "customers", "kinds"} {
		l.assertServedBy(scan, query.Request{SQL: "table " + table, TimeZone: "America/St_Johns"})
	}
	queries := readQueries(t, "testdata/conformance.sql")
	for _, text := range queries {
		expected := queryPostgres(t, conn, text)
		l.assertConforms(t, expected, query.Request{})
		l.assertConforms(t, expected, query.Request{})
	}
	counts := l.Layers().All
	assert.Greater(t, counts[result].Hits, int64(len(queries)/2))
	assert.Greater(t, counts[derived].Hits, int64(len(queries)/10))
}
