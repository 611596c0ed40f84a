package main

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/larder-cache/larder/coordinator/definitions"
	"github.com/larder-cache/larder/server/httpapi"
	"github.com/larder-cache/larder/testenv/buckets"
)

func init() {
	workloads["move"] = benchmarkMove
	workloads["lookup"] = benchmarkLookup
	workloads["lake-read"] = benchmarkLakeRead
}

func benchmarkMove() {
	toLake := newLineitemLoadCase("a load to lake", "tier: lake")
	l, db := toLake.server, postgres()
	defer l.stop()
	expected := db.lazyTotals(lineitemTotals, "lineitem")
	toMemory := l.newLoadCase("a load to memory", lineitemTotals, expected)
	newMoveCase := func(tier string) *benchmarkCase {
		c := l.newLoadCase("a move to "+tier, lineitemTotals, expected)
		c.run = func() {
			plan := must(l.Apply(ctx, l.file(mappingYAML("lineitem", "tier: "+tier)), definitions.ApplyOptions{NoWait: true}))
			checkEqual("the operation", string(l.awaitSuccess(plan.Jobs[0], nil).Runs[0].Operation), "move")
		}
		return c
	}
	up, down := newMoveCase("memory"), newMoveCase("lake")
	runBenchmark(toLake, up, toMemory, down)
	up.reportMinSpeedup(1, toMemory)
	down.reportMinSpeedup(1, toLake)
}

func benchmarkLookup() {
	const lookupCount = 200
	db := postgres().ensureTPCHTable("lineitem")
	l := startServer(db.url, mappingYAML("lineitem", "tier: memory"))
	defer l.stop()
	l.refresh(httpapi.RefreshOptions{})
	duck := openDuckDB()
	defer func() { _ = duck.Close() }()
	duck.queryText(fmt.Sprintf("call dbgen(sf = %g)", *scale))
	duck.queryText("create table t as from lineitem order by random()")

	orders := strings.Fields(db.queryText("select l_orderkey from lineitem tablesample system (1) where l_linenumber = 1"))
	newLookupCase := func(name string, text func(string) string) *benchmarkCase {
		return &benchmarkCase{name: fmt.Sprintf("%d lookups, %s", lookupCount, name), run: func() {
			for range lookupCount {
				order := orders[rand.IntN(len(orders))]
				found, _, _ := strings.Cut(text("select * from t where l_linenumber = 1 and l_orderkey = "+order), " ")
				checkEqual("the row", found, order)
			}
		}}
	}
	conn := l.connectUncached()
	defer conn.close()
	sorted, scanning := newLookupCase("larder", conn.queryText), newLookupCase("DuckDB unsorted", duck.queryText)
	sorted.server = l
	runBenchmark(sorted, scanning)
	sorted.reportMinSpeedup(10, scanning)
}

type countedBody struct {
	io.ReadCloser
	bytes *atomic.Int64
}

func (c countedBody) Read(p []byte) (int, error) {
	n, err := c.ReadCloser.Read(p)
	c.bytes.Add(int64(n))
	return n, err
}

func benchmarkLakeRead() {
	db, s3 := postgres().ensureTPCHTable("lineitem"), must(buckets.StartSeaweed())
	var fetched atomic.Int64
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(s3.S3)))
	proxy.ModifyResponse = func(response *http.Response) error {
		if strings.HasSuffix(response.Request.URL.Path, ".parquet") {
			response.Body = countedBody{response.Body, &fetched}
		}
		return nil
	}
	front := httptest.NewServer(proxy)
	defer front.Close()
	s3.S3 = front.URL
	l := startServer(db.url, fmt.Sprintf("storage: {lake: %q}\n", s3.Root())+mappingYAML("lineitem", "tier: lake"))
	defer l.stop()
	l.refresh(httpapi.RefreshOptions{})
	size := float64(must(l.Status(ctx, "t")).Caches[0].Bytes)
	fetchedPercentage := func() float64 {
		fetched.Store(0)
		checkEqual("the sum", l.queryText("select sum(l_extendedprice) from t"), db.queryText("select sum(l_extendedprice) from lineitem"))
		return 100 * float64(fetched.Load()) / size
	}
	cold, warm := fetchedPercentage(), fetchedPercentage()
	reportTarget(cold <= 25, "a cold read of one column fetched %.1f%% of the table's %.0f MB; target at most 25%%", cold, size/1e6)
	reportTarget(warm == 0, "a warm read fetched %.1f%%; target none", warm)
}
