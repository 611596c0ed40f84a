package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"runtime"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"golang.org/x/sync/errgroup"

	"github.com/larder-cache/larder/coordinator/definitions"
	pgsource "github.com/larder-cache/larder/sources/postgres"
	"github.com/larder-cache/larder/testenv"
)

func init() {
	workloads["load"] = benchmarkLoad
	workloads["scale"] = benchmarkLoadAtScale
	workloads["load-memory"] = benchmarkLoadMemory
	workloads["load-delta"] = benchmarkLoadDelta
	workloads["load-database"] = benchmarkLoadDatabase
}

// pageRanges splits table into one ctid range per core.
func (d database) pageRanges(table string) []string {
	pages, cores := must(strconv.Atoi(d.queryText("select pg_relation_size('"+table+"') / 8192 + 1"))), runtime.NumCPU()
	ranges := make([]string, cores)
	for i := range ranges {
		ranges[i] = fmt.Sprintf("ctid >= '(%d,0)' and ctid < '(%d,0)'", pages*i/cores, pages*(i+1)/cores)
	}
	return ranges
}

func buildSelects(table string, conditions []string) (queries []string) {
	for _, condition := range conditions {
		queries = append(queries, "select * from "+table+" where "+condition)
	}
	return queries
}

// newCopyBaseline returns a case that runs parallel binary COPY and discards the output.
func (d database) newCopyBaseline(table string) *benchmarkCase {
	queries := buildSelects(table, d.pageRanges(table))
	return &benchmarkCase{name: "the COPY baseline", run: func() {
		var streams errgroup.Group
		for _, query := range queries {
			streams.Go(func() error {
				conn, err := d.connectForCopy()
				if err != nil {
					return err
				}
				defer func() { _ = conn.Close(ctx) }()
				return discard(conn, query)
			})
		}
		check(streams.Wait())
	}}
}

// connectForCopy connects with the settings under which COPY is fastest.
func (d database) connectForCopy() (*pgconn.PgConn, error) {
	config := must(pgconn.ParseConfig(d.url))
	// The driver's small default reads would make the baseline unnecessarily slow.
	config.BuildFrontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend {
		return pgproto3.NewFrontend(bufio.NewReaderSize(r, 256<<10), w)
	}
	config.AfterConnect = func(ctx context.Context, conn *pgconn.PgConn) error {
		return conn.Exec(ctx, "set jit = off; "+pgsource.RetainHeapSQL).Close()
	}
	return pgconn.ConnectConfig(ctx, config)
}

func discard(conn *pgconn.PgConn, query string) error {
	_, err := conn.CopyTo(ctx, io.Discard, "copy ("+query+") to stdout (format binary)")
	return err
}

func startConnectorX(url string, queries []string) peer {
	return startPeer(must(testenv.CondaEnvironment("connectorx", "connectorx", "pyarrow")), "with_connectorx.py", append([]string{url}, queries...)...)
}

// newLineitemLoadCase returns a case that loads lineitem on a dedicated server.
func newLineitemLoadCase(name, cache string) *benchmarkCase {
	return postgres().newLineitemLoadCase(name, cache)
}

func (d database) newLineitemLoadCase(name, cache string) *benchmarkCase {
	db := d.ensureTPCHTable("lineitem")
	return startServer(db.url, mappingYAML("lineitem", cache)).newLoadCase(name, lineitemTotals, db.lazyTotals(lineitemTotals, "lineitem"))
}

func benchmarkLoad() {
	lake := newLineitemLoadCase("larder to lake", "tier: lake")
	defer lake.server.stop()
	db := postgres()
	baseline := db.newCopyBaseline("lineitem")
	var peers []*benchmarkCase
	if *withPeers {
		ranges, expected := db.pageRanges("lineitem"), db.lazyTotals(lineitemTotals, "lineitem")
		adbc := must(testenv.CondaEnvironment("adbc", "adbc-driver-postgresql", "importlib_resources", "pyarrow"))
		for _, p := range []peer{
			startPeer(adbc, "with_adbc.py", append([]string{db.url}, buildSelects("lineitem", ranges)...)...),
			startConnectorX(db.url, buildSelects("lineitem", ranges)),
			startPeer(must(testenv.SparkEnvironment()), "with_spark.py", append([]string{db.url}, ranges...)...),
		} {
			defer p.stop()
			peers = append(peers, p.newParquetCase(expected))
		}
		peers[2].prepare()
		peers[2].run() // to warm its JVM
	}
	runBenchmark(append([]*benchmarkCase{lake, baseline}, peers...)...)
	lake.reportMaxRatio(1.3, baseline)
	for i, p := range peers {
		lake.reportMinSpeedup([]float64{1, 2, 2}[i], p)
	}
	reportTarget(lake.server.peakMemory() < 1e9, "peak memory; target under 1 GB")
}

func benchmarkLoadAtScale() {
	standard := newLineitemLoadCase("larder to lake", "tier: lake")
	defer standard.server.stop()
	defer func(given float64) { *scale = given }(*scale)
	*scale *= 10
	large := startPostgres().newLineitemLoadCase("the same at ten times the size", "tier: lake")
	defer large.server.stop()
	runBenchmark(standard, large)
	large.reportMaxRatio(11, standard)
	growth := float64(large.server.peakMemory()) / float64(standard.server.peakMemory())
	reportTarget(growth <= 1.2, "it takes %.2f× the memory; target at most 1.2×", growth)
}

func benchmarkLoadMemory() {
	compareWithIceberg(newLineitemLoadCase("larder to memory", "tier: memory"), 2)
}
func benchmarkLoadDelta() {
	compareWithIceberg(newLineitemLoadCase("larder to Delta", "tier: lake, format: delta"), 1.1)
}

func compareWithIceberg(c *benchmarkCase, limit float64) {
	defer c.server.stop()
	lake := newLineitemLoadCase("larder to Iceberg", "tier: lake")
	defer lake.server.stop()
	runBenchmark(c, lake)
	c.reportMaxRatio(limit, lake)
}

func benchmarkLoadDatabase() {
	db := postgres().ensureTPCHTable("lineitem")
	// The schema carries the id of the last run's installation.
	db.queryText("drop schema if exists larder cascade")
	l := startServer(db.url, "mappings: {t: {source: db, table: lineitem}}")
	defer l.stop()
	expected := db.lazyTotals(lineitemTotals, "lineitem")
	checkpoint := func() { db.queryText("checkpoint") }
	first := &benchmarkCase{name: "larder to database", server: l, prepare: checkpoint,
		run: func() { l.awaitSuccess(l.Cache(ctx, definitions.CacheRequest{Name: "t", Tier: "database"})) },
		verify: func() {
			checkEqual("the cache", db.queryText("select "+lineitemTotals+" from "+*must(l.Status(ctx, "t")).Caches[0].Location), expected())
			l.awaitSuccess(l.Uncache(ctx, "t"))
		},
	}
	plain := &benchmarkCase{name: "CREATE TABLE AS", prepare: checkpoint,
		run:    func() { db.queryText("create table plain_copy as table lineitem") },
		verify: func() { db.queryText("drop table plain_copy") },
	}
	runBenchmark(first, plain)
	first.reportMaxRatio(1.1, plain)
}
