package main

import (
	"fmt"
	"strings"
)

func init() { workloads["shapes"] = benchmarkShapes }

// benchmarkShapes loads tables that differ from lineitem, and compares each with its COPY baseline.
func benchmarkShapes() {
	var wide []string
	for i := range 100 {
		wide = append(wide, fmt.Sprintf("(i * %d %% 100003)::int as n%[1]d, (i %% 977 + %[1]d)::numeric(12,2) as d%[1]d, 'v' || i %% (%[1]d + 7) as t%[1]d", i))
	}
	for _, shape := range []struct {
		table, columns   string
		rows             float64
		partitionSetting string
	}{
		{"tiny", "i as id, now() as at", 100 / *scale, ""},
		{"wide", "i as id, " + strings.Join(wide, ", "), 100_000, ""},
		{"documents", "i as id, (select string_agg(md5(i || '-' || w), ' ') from generate_series(1, 40) w) as body, jsonb_build_object('id', i, 'tags', array[md5(i::text), 'b']) as doc", 200_000, ""},
		{"uuids", "gen_random_uuid() as id, now() - i * interval '1s' as at, random() as score", 3_000_000, ""},
		{"skewed", "i as id, current_date - (power(random(), 8) * 1000)::int as day, md5(i::text) as note", 3_000_000, ", partition: {column: day, by: month}"},
	} {
		db := postgres()
		db.ensureTable(shape.table, func() {
			db.queryText(fmt.Sprintf("create table %s as select %s from generate_series(1::bigint, %.0f) i; alter table %[1]s add primary key (id)", shape.table, shape.columns, shape.rows**scale))
		})
		const totals = "count(*), count(distinct id)"
		expected, baseline := db.lazyTotals(totals, shape.table), db.newCopyBaseline(shape.table)
		lake, memory := startServer(db.url, mappingYAML(shape.table, "tier: lake"+shape.partitionSetting)), startServer(db.url, mappingYAML(shape.table, "tier: memory"))
		toLake, toMemory := lake.newLoadCase(shape.table+" to lake", totals, expected), memory.newLoadCase(shape.table+" to memory", totals, expected)
		runBenchmark(toLake, toMemory, baseline)
		fmt.Printf("         lake takes %.2f× the baseline, and memory %.2f× lake\n", toLake.timeRatio(baseline), toMemory.timeRatio(toLake))
		lake.stop()
		memory.stop()
	}
}
