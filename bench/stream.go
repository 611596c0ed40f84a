package main

import (
	"fmt"

	"github.com/zeebo/xxh3"

	"github.com/larder-cache/larder/server/httpapi"
)

func init() { workloads["stream"] = benchmarkStream }

// benchmarkStream reads a million rows of lineitem, or all at a small scale, in each format.
func benchmarkStream() {
	const lastOrder = 1_000_000 // about one row per key value
	db := postgres().ensureTPCHTable("lineitem")
	db.ensureTable("streamed", func() {
		db.queryText(fmt.Sprintf("create table streamed as select * from lineitem where l_orderkey <= %d", lastOrder))
	})
	l := startServer(db.url, mappingYAML("streamed", "tier: memory"))
	defer l.stop()
	l.refresh(httpapi.RefreshOptions{})
	conn := l.connectUncached()
	defer conn.close()
	fmt.Printf("  %s rows; larder's peak before reading them is %d MB\n", db.queryText("select count(*) from streamed"), l.peakMemory()/1e6)

	for format, name := range []string{"text", "binary"} {
		var actual, expected uint64
		larderCase := &benchmarkCase{name: "larder, " + name, server: l, run: func() { actual = conn.digest("t", int16(format)) }}
		postgresCase := &benchmarkCase{name: "PostgreSQL, " + name, run: func() { expected = db.digest("streamed", int16(format)) }}
		postgresCase.verify = func() { checkEqual("the rows' digest", fmt.Sprint(actual), fmt.Sprint(expected)) }
		runBenchmark(larderCase, postgresCase)
		larderCase.reportMinSpeedup(1, postgresCase)
	}
}

// digest reads a table, and sums a hash of each row's bytes.
func (d database) digest(table string, format int16) (sum uint64) {
	rows := d.conn.ExecParams(ctx, "select * from "+table, nil, nil, nil, []int16{format})
	var row []byte
	for rows.NextRow() {
		row = row[:0]
		for _, value := range rows.Values() {
			row = append(append(row, value...), 0)
		}
		sum += xxh3.Hash(row)
	}
	must(rows.Close())
	return sum
}
