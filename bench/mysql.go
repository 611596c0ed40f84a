package main

import (
	"database/sql"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"

	"github.com/go-sql-driver/mysql"
	"golang.org/x/sync/errgroup"

	"github.com/larder-cache/larder/sources/mysql/wire"
	"github.com/larder-cache/larder/testenv"
)

func init() { workloads["load-mysql"] = benchmarkLoadMySQL }

func benchmarkLoadMySQL() {
	// The buffer pool holds the table, as the operating system's cache does for PostgreSQL.
	server := must(testenv.StartMariaDB(testenv.MariaDBConfig{Dir: ensureDataDir("mariadb"), Settings: []string{
		fmt.Sprintf("innodb-buffer-pool-size=%dM", 128+int(1400**scale)), "innodb-log-file-size=512M",
	}}))
	defer server.Close()
	db := server.Open("")
	defer func() { _ = db.Close() }()
	ensureLineitem(db)
	expected := queryText(db, "select "+lineitemTotals+" from tpch.lineitem")
	totals, url := func() string { return expected }, server.URL("tpch")

	cores, keys := runtime.NumCPU(), must(strconv.Atoi(queryText(db, "select max(l_orderkey) + 1 from tpch.lineitem")))
	ranges := make([]string, cores)
	for i := range ranges {
		ranges[i] = fmt.Sprintf("l_orderkey >= %d and l_orderkey < %d", keys*i/cores, keys*(i+1)/cores)
	}
	queries := buildSelects("lineitem", ranges)

	lake := startServer(url, mappingYAML("lineitem", "tier: lake")).newLoadCase("larder to lake", lineitemTotals, totals)
	defer lake.server.stop()
	cases := []*benchmarkCase{lake, newMySQLBaseline(server.Addr(), queries)}
	if *withPeers {
		p := startConnectorX(url, queries)
		defer p.stop()
		cases = append(cases, p.newParquetCase(totals))
	}
	runBenchmark(cases...)
	fmt.Println("  either of these meets the target:")
	lake.reportMaxRatio(1.3, cases[1])
	if *withPeers {
		lake.reportMinSpeedup(2, cases[2])
	}
}

// ensureLineitem creates the table unless it exists from an earlier run.
func ensureLineitem(db *sql.DB) {
	if queryText(db, "select count(*) from information_schema.tables where table_schema = 'tpch' and table_name = 'lineitem'") == "1" {
		return
	}
	fmt.Fprintln(os.Stderr, "  generating lineitem in MariaDB")
	must(db.Exec("create or replace database tpch"))
	forEachCSV("from lineitem", false, func(columns, file string) {
		mysql.RegisterLocalFile(file)
		must(db.Exec(fmt.Sprintf(`create table if not exists tpch.loading (%s, primary key (%s));
			load data local infile '%s' into table tpch.loading fields terminated by ',' optionally enclosed by '"' ignore 1 lines`,
			sizedText.Replace(columns), tpchKeys["lineitem"], file)))
	})
	must(db.Exec("rename table tpch.loading to tpch.lineitem"))
	queryText(db, "analyze table tpch.lineitem")
}

// sizedText gives VARCHAR the maximum length of any column, since MariaDB requires a length.
var sizedText = strings.NewReplacer("VARCHAR", "varchar(44)")

// newMySQLBaseline returns a case that reads in parallel over the binary protocol and discards the
// rows.
func newMySQLBaseline(addr string, queries []string) *benchmarkCase {
	config := must(mysql.ParseDSN("admin:" + testenv.MariaDBPassword + "@tcp(" + addr + ")/tpch"))
	discard := func([]wire.Field) (wire.RowFunc, error) { return func([]byte, [][]byte) error { return nil }, nil }
	return &benchmarkCase{name: "the SELECT baseline", run: func() {
		var streams errgroup.Group
		for _, query := range queries {
			streams.Go(func() error {
				conn, err := wire.Dial(ctx, config)
				if err != nil {
					return err
				}
				defer conn.Close()
				return conn.Query(ctx, query, discard)
			})
		}
		check(streams.Wait())
	}}
}
