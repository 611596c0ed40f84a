package main

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"
)

// gigabyteRows is the number of lineitem rows in 1 GB of CSV.
const gigabyteRows = 7.8e6

func init() { workloads["load-csv"] = benchmarkLoadCSV }

func benchmarkLoadCSV() {
	file := filepath.Join(ensureDataDir("csv"), "lineitem.csv")
	if _, err := os.Stat(file); err != nil {
		fmt.Fprintln(os.Stderr, "  generating lineitem.csv")
		generator := openDuckDB()
		generator.queryText(fmt.Sprintf("call dbgen(sf = %g)", 2**scale))
		generator.queryText(fmt.Sprintf("copy (from lineitem limit %.0f) to '%s.new' (format csv)", gigabyteRows**scale, file))
		check(generator.Close())
		check(os.Rename(file+".new", file))
	}
	fmt.Printf("  %s of CSV\n", humanize.Bytes(uint64(must(os.Stat(file)).Size())))
	duck := openDuckDB()
	defer func() { _ = duck.Close() }()
	totalsOf := func(path string) string {
		return duck.queryText("select columns(*)::text from (select " + lineitemTotals + " from (select * replace (" +
			"l_extendedprice::decimal(15,2) as l_extendedprice, l_quantity::decimal(15,2) as l_quantity) from '" + path + "'))")
	}
	expected := totalsOf(file)

	lake := startServer(filepath.Dir(file), mappingYAML("lineitem", "tier: lake")).newLoadCase("larder to lake", lineitemTotals, func() string { return expected })
	defer lake.server.stop()
	// A new modification time forces larder to infer the types again, as DuckDB does.
	lake.prepare = func() { check(os.Chtimes(file, time.Time{}, time.Now().Add(-time.Minute))) }

	dir, remove := createTempDir()
	defer remove()
	out := filepath.Join(dir, "lineitem.parquet")
	direct := &benchmarkCase{name: "DuckDB (decimals as doubles, no fsync)",
		run: func() {
			duck.queryText("copy (from '" + file + "') to '" + out + "' (compression snappy, write_bloom_filter false)")
		},
		verify: func() { checkEqual("DuckDB", totalsOf(out), expected); check(os.Remove(out)) },
	}
	runBenchmark(lake, direct)
	lake.reportMaxRatio(1.3, direct)
}
