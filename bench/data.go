package main

import (
	"database/sql"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"

	_ "github.com/duckdb/duckdb-go/v2" // for dbgen, and as a peer
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/larder-cache/larder/testenv"
)

// lineitemTotals lists the aggregates that verify a copy of lineitem.
const lineitemTotals = "count(*), sum(l_orderkey), sum(l_extendedprice), sum(l_quantity), max(l_shipdate), sum(length(l_comment))"

var tpchKeys = map[string]string{
	"lineitem": "l_orderkey, l_linenumber", "orders": "o_orderkey", "customer": "c_custkey", "part": "p_partkey",
	"partsupp": "ps_partkey, ps_suppkey", "supplier": "s_suppkey", "nation": "n_nationkey", "region": "r_regionkey",
}

// A database is a connection to a PostgreSQL database with default settings.
type database struct {
	url  string
	conn *pgconn.PgConn
}

func ensureDataDir(name string) string {
	dir := filepath.Join(*dataDir, fmt.Sprintf("%s-%g", name, *scale))
	check(os.MkdirAll(dir, 0o755))
	return dir
}

var postgres = sync.OnceValue(startPostgres)

func startPostgres() database {
	server := must(testenv.StartPostgres(testenv.PostgresConfig{Dir: ensureDataDir("postgres"), Durable: true}))
	testenv.AtExit(server.Close)
	check(server.AddLocale(glibcLocale))
	url := server.URL("postgres")
	return database{url, must(pgconn.Connect(ctx, url))}
}

// queryText runs statements, and returns the last one's values joined by spaces.
func (d database) queryText(sql string) string {
	results := must(d.conn.Exec(ctx, sql).ReadAll())
	var all []string
	for _, row := range results[len(results)-1].Rows {
		for _, value := range row {
			all = append(all, string(value))
		}
	}
	return strings.Join(all, " ")
}

// lazyTotals returns a function that evaluates totals over table on its first call and caches the
// result.
func (d database) lazyTotals(totals, table string) func() string {
	return sync.OnceValue(func() string { return d.queryText("select " + totals + " from " + table) })
}

// ensureTable calls create unless table exists from an earlier run.
func (d database) ensureTable(table string, create func()) {
	if d.queryText("select to_regclass('"+table+"') is not null") == "t" {
		return
	}
	fmt.Fprintf(os.Stderr, "  generating %s\n", table)
	d.queryText("begin; set local maintenance_work_mem = '1GB'")
	create()
	d.queryText("commit")
	d.queryText("vacuum (freeze, analyze) " + table)
	d.queryText("checkpoint")
}

// ensureTPCHTable creates a TPC-H table with its primary key, unless it exists.
func (d database) ensureTPCHTable(table string) database {
	d.ensureTable(table, func() { d.generateTable(table, table, "*") })
	return d
}

// ensureTrackedTable creates lineitem as an application would store it: with an updated_at column,
// and indexes on that column and on l_shipdate.
func (d database) ensureTrackedTable() database {
	d.ensureTable("tracked", func() {
		d.generateTable("tracked", "lineitem", "*, cast(l_receiptdate + to_seconds(l_partkey % 86400) as timestamptz) as updated_at")
		d.queryText("create index on tracked (updated_at); create index on tracked (l_shipdate)")
	})
	return d
}

func (d database) generateTable(name, table, columns string) {
	first := true
	forEachCSV("select "+columns+" from "+table, table == "nation" || table == "region", func(definition, file string) {
		if first {
			d.queryText("create table " + name + " (" + definition + ")")
		}
		first = false
		rows := must(os.Open(file))
		defer func() { _ = rows.Close() }()
		must(d.conn.CopyFrom(ctx, rows, "copy "+name+" from stdin (format csv, header, freeze)"))
	})
	d.queryText("alter table " + name + " add primary key (" + tpchKeys[table] + ")")
}

// forEachCSV writes a query over dbgen's tables as CSV, one unit of scale at a time.
func forEachCSV(query string, fixedSize bool, each func(columns, file string)) {
	dir, remove := createTempDir()
	defer remove()
	file, steps := filepath.Join(dir, "rows.csv"), int(math.Ceil(*scale))
	for step := 0; step < steps && (step == 0 || !fixedSize); step++ {
		duck := openDuckDB()
		call := fmt.Sprintf("call dbgen(sf = %g, children = %d, step = %d)", *scale, steps, step)
		if steps == 1 || fixedSize {
			call = fmt.Sprintf("call dbgen(sf = %g)", min(*scale, 1))
		}
		duck.queryText(call)
		duck.queryText("copy (" + query + ") to '" + file + "'")
		columns := duck.queryText("select string_agg(column_name || ' ' || column_type, ', ') from (describe " + query + ")")
		check(duck.Close())
		each(columns, file)
	}
}

// A duckDB is DuckDB called directly, in memory and with its default settings.
type duckDB struct{ *sql.DB }

func openDuckDB() duckDB {
	return duckDB{must(sql.Open("duckdb", "?autoinstall_known_extensions=false"))}
}

// queryText runs a statement, and returns its values joined by spaces.
func (d duckDB) queryText(statement string) string { return queryText(d.DB, statement) }

func queryText(db *sql.DB, statement string) string {
	rows := must(db.QueryContext(ctx, statement))
	defer func() { _ = rows.Close() }()
	var all []string
	row := make([]any, len(must(rows.Columns())))
	for i := range row {
		row[i] = new(any)
	}
	for rows.Next() {
		check(rows.Scan(row...))
		for _, value := range row {
			if bytes, ok := (*value.(*any)).([]byte); ok {
				all = append(all, string(bytes))
			} else {
				all = append(all, fmt.Sprint(*value.(*any)))
			}
		}
	}
	check(rows.Err())
	return strings.Join(all, " ")
}
