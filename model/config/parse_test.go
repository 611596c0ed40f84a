package config_test

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/larder-cache/larder/internal/seeded"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/model/config"
)

var tableInSQL = regexp.MustCompile(`(?:from|join) ([\w.]+)`)

func parseInputs(sql string) ([]string, error) {
	if !strings.HasPrefix(sql, "select") {
		return nil, errors.New("not a query")
	}
	var names []string
	for _, match := range tableInSQL.FindAllStringSubmatch(sql, -1) {
		names = append(names, match[1])
	}
	return names, nil
}

func tryParse(text string) (*model.Definitions, error) {
	return config.Parse("/project/larder.yaml", []byte(text), parseInputs)
}

func parse(t testing.TB, text string) *model.Definitions {
	t.Helper()
	defs, err := tryParse(text)
	require.NoError(t, err)
	return defs
}

func requireDataset(t testing.TB, defs *model.Definitions, name string) model.Dataset {
	t.Helper()
	found, err := defs.Dataset(name)
	require.NoError(t, err)
	return found
}

func asJSON(t testing.TB, defs *model.Definitions) string {
	t.Helper()
	text, err := json.Marshal(defs)
	require.NoError(t, err)
	return string(text)
}

const shop = "sources:\n  shop: {url: \"postgres://app@db/shop\"}\n"

func TestDefaultsAreFilledIn(t *testing.T) {
	defs := parse(t, shop+`
mappings:
  orders: {source: shop, table: orders, cache: {refresh: cdc, watermark: updated_at}}
  events: {source: shop, table: events, cache: {tier: lake, partition: {column: at, by: day}, split: {from: 2019-01-01}}}
views:
  open: {sql: select * from orders, cache: {tier: database}}
`)
	assert.Equal(t, &model.Cache{
		Tier: model.Memory, Refresh: model.CDC, Watermark: "updated_at", Lookback: new(model.Duration(5 * time.Minute)),
		Schedule: "none", Validate: "daily", Retry: &model.Retry{Count: 3, Interval: model.Duration(2 * time.Second)},
	}, requireDataset(t, defs, "orders").Cache)
	events := requireDataset(t, defs, "events")
	assert.Equal(t, model.Placement{Tier: model.Lake, Format: model.Iceberg}, events.Placement)
	assert.Equal(t, &model.Split{Column: "at", By: model.ByDay, From: "2019-01-01"}, events.Cache.Split)
	open := requireDataset(t, defs, "open")
	assert.Equal(t, model.Upstream, open.Cache.Schedule)
	assert.Equal(t, model.Placement{Tier: model.Database, Database: "shop"}, open.Placement)
}

func TestRelativePathsResolveAgainstTheFile(t *testing.T) {
	defs := parse(t, `
storage: {lake: data/lake/, ssd: ../ssd}
sources: {a: "sqlite:a.db", b: "sqlite:///var/b.db", c: "sqlite:${C}"}
`)
	assert.Equal(t, model.Storage{Lake: "/project/data/lake", SSD: "/ssd"}, defs.Storage)
	assert.Equal(t, map[string]model.Source{"a": {URL: "sqlite:/project/a.db"}, "b": {URL: "sqlite:/var/b.db"}, "c": {URL: "sqlite:${C}"}}, defs.Sources)
}

const plain = shop + `mappings:
  größe:
    source: shop
    sql: |
      select *
      from orders
    key: [no]
    cache:
      tier: lake
      refresh: partitions
      partition: [{column: at, by: day}]
      window: 36h
      schedule: daily
`

func TestEquivalentEncodingsAndSyntaxParseIdentically(t *testing.T) {
	utf16Bytes := []byte{0xFF, 0xFE}
	for _, unit := range utf16.Encode([]rune(plain)) {
		utf16Bytes = binary.LittleEndian.AppendUint16(utf16Bytes, unit)
	}
	edit := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(plain) }
	for name, text := range map[string]string{
		"byte order mark":      "\uFEFF" + plain,
		"UTF-16":               string(utf16Bytes),
		"CRLF":                 edit("\n", "\r\n"),
		"no last newline":      strings.TrimSpace(plain),
		"document markers":     "# larder\n---\n" + plain + "...\n---\n",
		"letter case":          edit("lake", "Lake", "partitions", "PARTITIONS", "day}", "Day}", "daily", "Daily", "postgres:", "PostgreSQL:"),
		"one value for a list": edit("[no]", "no", "[{", "{", "}]", "}"),
		"days and hours":       edit("36h", "1d12h"),
		"a duration in words":  edit("36h", "1.5 days"),
		"a closing semicolon":  edit("from orders", "from orders;"),
		"empty sections":       plain + "views:\njobs: {}\n",
		"anchors":              "x-base: &base {tier: lake, window: 1h}\n" + edit("tier: lake", "<<: *base"),
	} {
		t.Run(name, func(t *testing.T) { assert.JSONEq(t, asJSON(t, parse(t, plain)), asJSON(t, parse(t, text))) })
	}
}

func TestAllProblemsAreReportedTogetherWithoutDuplicates(t *testing.T) {
	_, err := tryParse(shop + `mappings:
  orders:
    source: shp
    table: orders
    cache:
      tier: memroy
      refesh: cdc
      watermark: updated_at
      lookback: soon
jobs:
  nightly: {schedule: "0 25 * * *", refresh: [order]}
`)
	require.ErrorAs(t, err, &model.Problems{})
	assert.Equal(t, `larder.yaml:5: mappings.orders.source: no source "shp"; did you mean "shop"?
larder.yaml:8: mappings.orders.cache.tier: "memroy" is not one of memory, ssd, lake, database; did you mean "memory"?
larder.yaml:9: mappings.orders.cache: unknown key "refesh"; did you mean "refresh"?
larder.yaml:11: mappings.orders.cache.lookback: "soon" is not a duration; write one such as 30s, 5m, 1h30m, 7d or 2w
larder.yaml:13: jobs.nightly.refresh[0]: no dataset "order"; did you mean "orders"?
larder.yaml:13: jobs.nightly.schedule: cron line "0 25 * * *": the hour field is "25"; it takes 0-23`, err.Error())
}

func TestInvalidDefinitionReportsOneProblemWithItsCause(t *testing.T) {
	mapping := func(keys string) string { return shop + "mappings:\n  m: {source: shop, " + keys + "}\n" }
	cache := func(keys string) string { return mapping("table: t, cache: {" + keys + "}") }
	for _, c := range [][2]string{
		{cache("refresh: cdc"), `:4: mappings.m.cache.watermark: is missing`},
		{cache("refresh: cdcc, watermark: w"), `did you mean "cdc"?`},
		{cache("refresh: cdc, watermark: [a, b]"), `watermark: takes one value`},
		{cache("watermark: w"), `add refresh: cdc`},
		{cache("lookback: 1m"), `applies to refresh: cdc`},
		{cache("refresh: partitions"), `partition: is missing`},
		{cache("partition: at"), `partition[0]: takes keys with values: by, column`},
		{cache("partition: {column: at}"), `partition[0].by: is missing`},
		{cache("partition: {column: at, by: week}"), `not one of hour, day, month, year, value`},
		{cache("refresh: partitions, partition: {column: r, by: value}, window: 1d"), `needs a partition by hour`},
		{cache("window: 7d"), `applies to refresh: partitions`},
		{cache("alert_after: 15"), `"15" is not a duration`},
		{cache("alert_after: -5m"), `"-5m" is not a duration`},
		{cache("alert_after: 3M"), `"3M" is not a duration`},
		{cache("alert_after: 99999999w"), `longer than 100 years`},
		{cache("format: delta"), `format: applies to the lake and ssd tiers`},
		{cache("tier: database, part_count: 4"), `part_count: applies to the lake and ssd tiers`},
		{cache("database: shop"), `applies to the database tier`},
		{cache("tier: database, database: shopp"), `did you mean "shop"?`},
		{cache("timezone: europe/paris"), `did you mean "Europe/Paris"?`},
		{cache("schedule: upstream"), `upstream follows a view's inputs`},
		{cache("schedule: dayly"), `did you mean "daily"?`},
		{cache("retry: {count: -1}"), `not a whole number`},
		{cache("split: {by: month}"), `split.column: is missing`},
		{cache("split: {column: at, from: 01/02/2020}"), `is not a date or a time`},
		{cache("split: {column: at, from: 2020-02, to: 2020-01}"), `is not after from`},
		{cache("none: true"), `unknown key "none"`},
		{mapping("key: id"), `needs table or sql`},
		{mapping("table: t, sql: select 1"), `not both`},
		{mapping("table: t, table: u"), `written twice`},
		{mapping("table: t, key: [id, id]"), `names "id" twice`},
		{mapping("table: t, key: id, exclude_columns: id"), `exclude_columns leaves it out`},
		{mapping("table: t, type: facts"), `did you mean "fact"?`},
		{mapping("table: t, cache: "), `is empty; write {}`},
		{mapping("table: t") + "views: {M: select 1}", `SQL cannot distinguish this name from that of mappings.m`},
		{mapping("table: t") + "jobs: {j: {refresh: m}}", `m is not cached`},
		{shop + "mappings: [{source: shop}]", `takes names`},
		{shop + "mapings: {m: {source: shop, table: t}}\nviews: {v: select * from m}", `did you mean "mappings"?`},
		{shop + "views: {a.b: select 1}", `a name with a dot`},
		{shop + "views: {v: select * from shp.orders}", `did you mean "shop.orders"?`},
		{shop + "views: {v: drop table x}", `views.v.sql: not a query`},
		{"views: {v: {sql: select 1, cache: database}}", `name the PostgreSQL or MySQL source`},
		{"views:\n  a: select * from b\n  b: select * from c\n  c: select * from a", `:2: views.a: reads itself: a → b → c → a`},
		{cache("") + "jobs: {a: {after: b, refresh: m}, b: {after: a, refresh: m}}", `waits for itself: a → b → a`},
		{cache("") + "jobs: {nightly: {refresh: m}, b: {after: nighty, refresh: m}}", `did you mean "nightly"?`},
		{cache("") + "jobs: {a: {pool: 0, refresh: m}}", `between 1 and 256`},
		{cache("") + "jobs: {a: {refresh: x*}}", `matches no cache`},
		{"jobs: {a: {schedule: daily}}", `needs caches`},
		{"sources: {s: {url: 'sqlite:a', cache: none}}\nviews: {v: {sql: select * from s.t, cache: {}}}", "source s has `cache: none`"},
		{"sources: {s: {url: 'sqlite:a', cache: database}}", `needs a PostgreSQL or MySQL source`},
		{"sources: {s: {url: 'sqlite:a', cache: {tables: {t: {refresh: cdc}}}}}", `sources.s.cache.tables.t.watermark: is missing`},
		{"sources: {s: {}}", `sources.s.url: is missing`},
		{"sources: {s: 'postgress://h/d'}", `did you mean "postgres"?`},
		{"sources: {s: 'postgres://h/${A-B}'}", `a variable is written ${NAME}`},
		{"sources: {public: 'sqlite:a'}", `choose another name`},
		{"storage: {memory_limit: 8}", `write it with a unit`},
		{"storage: {lake: 'gcs://b'}", `did you mean "gs"?`},
		{"storage: {ssd: 's3://b'}", `must be a directory`},
		{"storage: {lake: ~/lake}", `write ${HOME}`},
		{"sources:\n\tshop: x", `:2: a tab indents this line`},
		{"sources:\n  shop:\n    url: x\n\tlive: no", `:4: a tab indents this line`},
		{"sources:\n  shop: {url: ${URL}}", `:2: inside { } or [ ], a value with ${NAME} needs quotes`},
		{"jobs:\n  j:\n    schedule: */5 * * * *", `:3: a value that starts with * or @ needs quotes`},
		{"sources:\n  gr\xf6\xdfe: x", `:2: this is not UTF-8`},
		{"jobs: {}\n---\nviews: {}", `a second YAML document`},
		{"jobs:\n  j:\u00a0{}", `:2: this line has a no-break space`},
		{"just words", `:1: takes keys with values`},
	} {
		_, err := tryParse(c[0])
		var problems model.Problems
		if assert.ErrorAs(t, err, &problems, c[0]) {
			assert.ErrorContains(t, err, c[1])
			assert.Len(t, problems, 1, c[0])
			assert.Positive(t, problems[0].Line, c[0])
		}
	}
}

func TestFilesExceedingLimitsAreRejected(t *testing.T) {
	aliasBomb := "x-0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := range 9 {
		aliasBomb += fmt.Sprintf("x-%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	for _, c := range [][2]string{
		{strings.Repeat("#", config.MaxFileSize+1), "larger than 8.0 MiB"},
		{"x-a: " + strings.Repeat("[", 40) + strings.Repeat("]", 40), "nested more than 32 deep"},
		{"x-a: " + strings.Repeat("[", 100_000), "max depth"},
		{"x-a: &a [*a]", "nested more than 32 deep"},
		{aliasBomb, "more than 1000000 values"},
		{"jobs: {j: {after: [" + strings.Repeat("x,", 1000) + "]}}", "and 801 more"},
	} {
		_, err := tryParse(c[0])
		assert.ErrorContains(t, err, c[1])
	}
}

func TestCorruptedFileReturnsProblemsOrValidDefinitions(t *testing.T) {
	original := plain + "views: {v: {sql: select * from größe, cache: {}}}\njobs: {j: {refresh: [+v], retry: 2}}\n"
	fragments := []string{"", " ", "\n", ":", "[", "]", "{", "}", "*", "&a ", "- ", "null", "\t", "'", ".", "<<: ", "v"}
	seeded.Check(t, func(t *rapid.T) {
		text := original
		for range rapid.IntRange(1, 3).Draw(t, "edits") {
			from := rapid.IntRange(0, len(text)).Draw(t, "from")
			to := min(len(text), from+rapid.IntRange(0, 8).Draw(t, "length"))
			text = text[:from] + rapid.SampledFrom(fragments).Draw(t, "piece") + text[to:]
		}
		defs, err := tryParse(text)
		if err != nil {
			require.ErrorAs(t, err, &model.Problems{})
			return
		}
		stored, err := defs.WithRuntime(model.RuntimeDefinitions{})
		require.NoError(t, err)
		require.Equal(t, defs.Cached(), stored.Cached())
	})
}

func TestACommandChangesOnlyTheSettingsThatItNames(t *testing.T) {
	cache, err := config.ApplySettings(model.Cache{}, map[string]string{
		"tier": "Lake", "format": "delta", "refresh": "cdc", "watermark": "at", "schedule": "*/5 * * * *",
		"uncache_after": "1h", "partition": "{column: at, by: day}",
	})
	require.NoError(t, err)
	cache, err = config.ApplySettings(cache, map[string]string{"tier": "memory", "uncache_after": "never"})
	require.NoError(t, err)
	assert.Equal(t, model.Cache{
		Tier: model.Memory, Refresh: model.CDC, Watermark: "at", Schedule: "*/5 * * * *",
		Partition: []model.Partition{{Column: "at", By: model.ByDay}},
	}, cache)

	_, err = config.ApplySettings(cache, map[string]string{"tier": "lkae"})
	assert.EqualError(t, err, `tier: "lkae" is not one of memory, ssd, lake, database; did you mean "lake"?`)
}

func TestAnEmptyStrategyIsRejected(t *testing.T) {
	_, err := config.ApplySettings(model.Cache{Refresh: model.CDC, Watermark: "at"}, map[string]string{"refresh": ""})
	assert.ErrorContains(t, err, `refresh: "" is not one of full, partitions, cdc`)
}
