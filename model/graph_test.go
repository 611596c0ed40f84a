package model_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/model"
)

const graph = shop + `
mappings:
  orders: {source: shop, table: orders, cache: {schedule: hourly}}
  users: {source: shop, table: users, cache: {}}
  alone: {source: shop, table: alone, cache: {}}
views:
  joined: select * from orders join Users
  daily: {sql: select * from joined, cache: {}}
  best: {sql: select * from daily, cache: {}}
jobs:
  first: {schedule: daily, validate: orders}
  second: {after: first, refresh: users}
`

func listNames(datasets []model.Dataset) []string {
	var list []string
	for _, d := range datasets {
		list = append(list, d.Name)
	}
	return list
}

func withRuntime(t *testing.T, defs *model.Definitions, runtime model.RuntimeDefinitions) *model.Definitions {
	t.Helper()
	merged, err := defs.WithRuntime(runtime)
	require.NoError(t, err)
	return merged
}

func TestSelectListsCachesWithInputsFirst(t *testing.T) {
	defs := parse(t, graph)
	for patterns, expected := range map[string]string{
		"best ORDERS orders": "orders best", "+best": "orders users daily best", "users+": "users daily best",
		"+joined": "orders users", "*s": "orders users", "+da?ly+": "orders users daily best",
	} {
		selected, err := defs.Select(strings.Fields(patterns))
		require.NoError(t, err)
		assert.Equal(t, strings.Fields(expected), listNames(selected), patterns)
	}
	_, err := defs.Select([]string{"orders", "bset"})
	assert.Equal(t, model.UnknownError{Name: "bset", Hint: `; did you mean "best"?`}, err)
	_, err = defs.Select([]string{"joined"})
	assert.ErrorContains(t, err, "joined is not cached")
}

func TestNearestCachesAreFoundThroughUncachedViews(t *testing.T) {
	defs := parse(t, graph)
	assert.Equal(t, []string{"orders", "users"}, defs.CachedInputs("daily"))
	assert.Equal(t, []string{"daily"}, defs.CachedReaders("users"))
}

func TestCadenceComesFromSchedulesJobsAndInputs(t *testing.T) {
	daily := model.Cadence{Refreshed: true, Interval: 24 * time.Hour}
	assert.Equal(t, map[string]model.Cadence{
		"orders": {Refreshed: true, Interval: time.Hour}, "users": daily, "daily": daily, "best": daily,
	}, parse(t, graph).Cadences())
}

func TestEachSourceIsASchema(t *testing.T) {
	defs := parse(t, shop+"  shop_eu: sqlite:eu.db\n")
	for name, expected := range map[string][2]string{
		"shop.orders": {"shop", "orders"}, "SHOP.Orders": {"shop", "Orders"}, "shop_audit.log": {"shop", "audit.log"},
		"shop_eu.orders": {"shop_eu", "orders"}, `shop.a"b.c d`: {"shop", `"a""b.c d"`},
	} {
		found := requireDataset(t, defs, name)
		assert.Equal(t, expected, [2]string{found.Source, found.Table}, name)
	}
	_, err := defs.Dataset("shopping.orders")
	assert.ErrorAs(t, err, &model.UnknownError{})
}

func newTableListing(tables ...string) map[string][]model.SourceTable {
	var list []model.SourceTable
	for _, table := range tables {
		schema, name, _ := strings.Cut(table, ".")
		list = append(list, model.SourceTable{Schema: schema, Name: name, Default: schema == "public", View: name == "report"})
	}
	return map[string][]model.SourceTable{"shop": list}
}

func TestAWholeDatabaseCachesTheTablesThatItsSettingsChoose(t *testing.T) {
	runtime := model.RuntimeDefinitions{Tables: newTableListing("public.orders", "public.tmp_1", "public.report", "audit.log", "audit.tmp_2")}
	for settings, expected := range map[string]string{
		"lake":                                     "shop.orders shop.tmp_1 shop_audit.log shop_audit.tmp_2",
		"{exclude: tmp_*}":                         "shop.orders shop_audit.log",
		"{schemas: audit, exclude: audit.tmp_*}":   "shop_audit.log",
		"{include: [report, public.o*]}":           "shop.orders shop.report",
		"{schemas: public, tables: {tmp_1: none}}": "shop.orders",
		"{include: log, tables: {orders: lake}}":   "shop.orders shop_audit.log",
	} {
		defs := withRuntime(t, parse(t, "sources: {shop: {url: 'sqlite:a', cache: "+settings+"}}"), runtime)
		assert.Equal(t, strings.Fields(expected), listNames(defs.Cached()), settings)
	}
}

func TestTableMatchesCaseInsensitivelyOnlyWhenUnambiguous(t *testing.T) {
	file, caches := parse(t, shop), map[string]model.Cache{"shop.orders": {}}
	assert.Nil(t, requireDataset(t, withRuntime(t, file, model.RuntimeDefinitions{Caches: caches}), "shop.Orders").Cache)
	assert.NotNil(t, requireDataset(t, withRuntime(t, file, model.RuntimeDefinitions{Caches: caches, Tables: newTableListing("public.orders")}), "shop.Orders").Cache)
	assert.Nil(t, requireDataset(t, withRuntime(t, file, model.RuntimeDefinitions{Caches: caches, Tables: newTableListing("public.orders", "public.Orders")}), "shop.Orders").Cache)
}

func TestMostSpecificSettingsTakePrecedence(t *testing.T) {
	defs := withRuntime(t, parse(t, `
defaults: {cache: {tier: lake, format: delta, schedule: hourly}}
sources:
  shop: {url: "sqlite:a", cache: {refresh: cdc, watermark: at, tables: {small: {tier: memory, refresh: full}}}}
  secret: {url: "sqlite:b", cache: none}
mappings:
  plain: {source: shop, table: t}
  out: {source: shop, table: t, cache: none}
  own: {source: shop, table: t, cache: ssd}
  runtime: {source: shop, table: t}
  hidden: {source: secret, table: t}
views: {over: select * from hidden}
`), model.RuntimeDefinitions{
		Tables: newTableListing("public.big", "public.small"),
		Caches: map[string]model.Cache{"runtime": {Tier: model.Memory}, "own": {Tier: model.Memory}, "secret.t": {}, "deleted": {}},
	})
	actual := map[string]string{}
	for _, d := range defs.Cached() {
		actual[d.Name] = fmt.Sprintf("%s %s/%s %s", d.Placement, d.Cache.Refresh, d.Cache.Watermark, d.Cache.Schedule)
	}
	assert.Equal(t, map[string]string{
		"plain": "lake (delta) full/ hourly", "own": "ssd (delta) full/ hourly", "runtime": "memory full/ hourly",
		"shop.big": "lake (delta) cdc/at hourly", "shop.small": "memory full/ hourly",
	}, actual)
	assert.Equal(t, "secret", defs.ForbiddenBy("over"))
}

func TestAnExpiredCacheDoesNotStopTheOthersOfARequest(t *testing.T) {
	defs := withRuntime(t, parse(t, strings.Replace(graph, "schedule: hourly", "uncache_after: 1h", 1)),
		model.RuntimeDefinitions{Expiries: map[string]model.Expiry{"orders": {After: model.Duration(time.Hour), Done: true}}})
	selected, err := defs.Select([]string{"orders", "users"})
	require.NoError(t, err)
	assert.Equal(t, []string{"users"}, listNames(selected))
	_, err = defs.Select([]string{"orders"})
	assert.ErrorContains(t, err, "uncache_after has passed")
}

func generateCaches(count int) string {
	var text strings.Builder
	text.WriteString(shop + "mappings:\n")
	for i := range count {
		fmt.Fprintf(&text, "  t%d: {source: shop, table: t%[1]d, cache: {schedule: '*/5 * * * *', timezone: Europe/Paris}}\n", i)
	}
	return text.String()
}

func BenchmarkParse5000Caches(b *testing.B) {
	text := generateCaches(5000)
	for b.Loop() {
		parse(b, text)
	}
}

func BenchmarkDatasetOf5000(b *testing.B) {
	defs := parse(b, generateCaches(5000))
	for b.Loop() {
		if _, err := defs.Dataset("t4321"); err != nil {
			b.Fatal(err)
		}
	}
}
