package main

import (
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/zeebo/xxh3"

	"github.com/larder-cache/larder/server/httpapi"
)

const glibcLocale = "en_US.UTF-8"

func init() { workloads["collation"] = benchmarkCollation }

// withLocale returns a database of the same server in locale, creating it if necessary.
func (d database) withLocale(locale string) database {
	if locale == "C" {
		return d
	}
	name := strings.ToLower(strings.NewReplacer(".", "_", "-", "").Replace(locale))
	if d.queryText("select count(*) from pg_database where datname = '"+name+"'") == "0" {
		d.queryText("create database " + name + " template template0 locale '" + locale + "'")
	}
	url := strings.Replace(d.url, "/postgres?", "/"+name+"?", 1)
	return database{url, must(pgconn.Connect(ctx, url))}
}

// benchmarkCollation sorts, filters and groups 3 million names at scale 1. The column raw holds the
// same names in the C collation.
func benchmarkCollation() {
	db := postgres().withLocale(glibcLocale)
	defer db.close()
	db.ensureTable("names", func() {
		db.queryText(fmt.Sprintf(`create table names as select id, name, name collate "C" as raw from generate_series(1, %d) id,
			concat((array['', '', '', '', 'de ', 'O''', 'É', 'van '])[1 + id %% 8],
				initcap(translate(left(md5(id::text), 7) || ' ' || right(md5(id::text), 6), '0123456789', 'aeioulnrst'))) name`, int(3e6**scale)))
	})
	db.queryText("set work_mem = '1GB'")
	l := startServer(db.url, mappingYAML("names", "tier: memory"))
	defer l.stop()
	l.refresh(httpapi.RefreshOptions{})
	conn := l.connectUncached()
	defer conn.close()

	for _, workload := range [][2]string{{"sort", "select name from %s order by name"}, {"top 10", "select name from %s order by name limit 10"}} {
		var actual, expected uint64
		larderCase := &benchmarkCase{name: "larder, " + workload[0], server: l, run: func() { actual = conn.digestInOrder(fmt.Sprintf(workload[1], "t")) }}
		postgresCase := &benchmarkCase{name: "PostgreSQL, " + workload[0], run: func() { expected = db.digestInOrder(fmt.Sprintf(workload[1], "names")) }}
		postgresCase.verify = func() { checkEqual("the digest of the ordered rows", fmt.Sprint(actual), fmt.Sprint(expected)) }
		runBenchmark(larderCase, postgresCase)
		larderCase.reportMinSpeedup(2, postgresCase)
	}
	for _, workload := range [][2]string{
		{"equality", "select count(*) from t where %s = '" + db.queryText("select name from names where id = 1") + "'"},
		{"grouping", "select count(*) from (select from t group by %s) groups"},
	} {
		var actual, expected string
		collatedCase := &benchmarkCase{name: "larder, " + workload[0], server: l, run: func() { actual = conn.queryText(fmt.Sprintf(workload[1], "name")) }}
		bytesCase := &benchmarkCase{name: "larder, " + workload[0] + " in C", server: l, run: func() { expected = conn.queryText(fmt.Sprintf(workload[1], "raw")) }}
		bytesCase.verify = func() { checkEqual("the count", actual, expected) }
		runBenchmark(collatedCase, bytesCase)
		collatedCase.reportMaxRatio(1.15, bytesCase)
	}
}

// digestInOrder returns a hash of the first column of a query's rows that depends on their order.
func (d database) digestInOrder(sql string) (digest uint64) {
	rows := d.conn.ExecParams(ctx, sql, nil, nil, nil, nil)
	for rows.NextRow() {
		digest = xxh3.HashSeed(rows.Values()[0], digest)
	}
	must(rows.Close())
	return digest
}
