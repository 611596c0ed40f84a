package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/server/httpapi"
	"github.com/larder-cache/larder/testenv"
)

func init() {
	workloads["repeat"] = benchmarkRepeat
	workloads["miss"] = benchmarkMiss
}

// benchmarkRepeat sends one aggregate from 32 pgbench clients and compares the throughput with
// pgbench's own lookups in PostgreSQL.
func benchmarkRepeat() {
	const aggregate = "select l_returnflag, l_linestatus, sum(l_quantity), count(*) from %s group by 1, 2 order by 1, 2"
	db := postgres().ensureTPCHTable("lineitem")
	runPgbench("-i", "-q", "-s", "1", db.url)
	defer runPgbench("-i", "-I", "d", db.url)
	l := startServer(db.url, mappingYAML("lineitem", "tier: memory"))
	defer l.stop()
	l.refresh(httpapi.RefreshOptions{})
	script := filepath.Join(l.dir, "aggregate.sql")
	check(os.WriteFile(script, fmt.Appendf(nil, aggregate+";\n", "t"), 0o600))

	for _, mode := range []string{"simple", "extended", "prepared"} {
		var larderSamples, peerSamples []float64
		cpu, hits := l.cpuTime(), l.readLayerCounts(query.LayerResult).Hits
		for range *rounds {
			larderSamples = append(larderSamples, measureThroughput(mode, "-f", script, l.Postgres))
			peerSamples = append(peerSamples, measureThroughput(mode, "-S", db.url))
		}
		perQuery := (l.cpuTime() - cpu).Seconds() / float64(l.readLayerCounts(query.LayerResult).Hits-hits)
		a, b := printRates("larder, "+mode, larderSamples), printRates("PostgreSQL's pgbench -S, "+mode, peerSamples)
		reportTarget(a >= b, "larder has %.2f× the throughput, at %.1f µs of its CPU a query; target at least 1×", a/b, perQuery*1e6)
	}
	computed := l.readLayerCounts(query.LayerResult).Misses
	reportTarget(computed == 1, "computations: %d; target 1", computed)
	conn := l.connect()
	defer conn.close()
	checkEqual("the cached result", conn.queryText(fmt.Sprintf(aggregate, "t")), db.queryText(fmt.Sprintf(aggregate, "lineitem")))
}

// readLayerCounts reads the hit and miss counts of layer from /metrics.
func (l *larder) readLayerCounts(layer query.Layer) query.Count {
	request := must(http.NewRequestWithContext(ctx, http.MethodGet, l.HTTP+"/metrics", nil))
	request.Header.Set("Authorization", "Bearer "+l.Token)
	response := must(http.DefaultClient.Do(request))
	defer func() { _ = response.Body.Close() }()
	metrics := must(io.ReadAll(response.Body))
	count := func(name string) int64 {
		line := regexp.MustCompile(`(?m)^larder_query_layer_` + name + `\w*\{.*layer="` + string(layer) + `".*\} (\S+)$`).FindSubmatch(metrics)
		if line == nil {
			check(fmt.Errorf("/metrics has no %s of layer %s", name, layer))
		}
		return int64(must(strconv.ParseFloat(string(line[1]), 64)))
	}
	return query.Count{Hits: count("hits"), Misses: count("misses")}
}

func runPgbench(args ...string) string {
	server := must(testenv.PostgresProgram.Find())
	out, err := exec.Command(filepath.Join(filepath.Dir(server), "pgbench"), args...).CombinedOutput()
	if err != nil {
		check(fmt.Errorf("pgbench: %w: %s", err, out))
	}
	return string(out)
}

var tpsLine = regexp.MustCompile(`tps = ([\d.]+) \(without initial`)

func measureThroughput(mode string, args ...string) float64 {
	out := runPgbench(append([]string{"-n", "-c", "32", "-j", "2", "-T", "3", "-M", mode}, args...)...)
	return must(strconv.ParseFloat(tpsLine.FindStringSubmatch(out)[1], 64))
}

// printRates prints the median and range of rates, and returns the median.
func printRates(name string, rates []float64) float64 {
	slices.Sort(rates)
	fmt.Printf("  %-38s %7.0f/s  (%.0f to %.0f)\n", name, rates[len(rates)/2], rates[0], rates[len(rates)-1])
	return rates[len(rates)/2]
}

// benchmarkMiss times queries that no layer can serve, with all layers enabled and with all
// disabled. No query can be derived from the cached result of an earlier one.
func benchmarkMiss() {
	const queries = 101
	db := postgres().ensureTPCHTable("lineitem")
	l := startServer(db.url, mappingYAML("lineitem", "tier: memory"))
	defer l.stop()
	l.refresh(httpapi.RefreshOptions{})
	off, on := l.connectUncached(), l.connect()
	defer off.close()
	defer on.close()

	for _, shape := range [][2]string{
		{"one row by key", "select * from t where l_orderkey = # and l_linenumber = 1"},
		{"an aggregate", "select l_returnflag, sum(l_quantity), count(*) from t where (l_partkey + l_suppkey * #) % 7 <> 1 group by 1 order by 1"},
		{"a join", "select count(*) from t a join t b on b.l_orderkey = a.l_partkey + # where a.l_orderkey < 50000 and b.l_partkey + b.l_suppkey > a.l_suppkey"},
		{"20,000 rows", "select l_orderkey + #, l_shipdate, l_comment from t where l_orderkey < 20000"},
	} {
		with, without := &benchmarkCase{name: shape[0] + ", layers on"}, &benchmarkCase{name: shape[0] + ", layers off"}
		for n := range *rounds * queries {
			sql := strings.ReplaceAll(shape[1], "#", strconv.Itoa(n))
			// The second query of a pair finds the text already parsed, so the order alternates.
			var results [2]string
			for _, i := range [][]int{{0, 1}, {1, 0}}[n%2] {
				c, start := []*benchmarkCase{with, without}[i], time.Now()
				results[i] = []database{on, off}[i].queryText(sql)
				c.wall = append(c.wall, time.Since(start))
			}
			checkEqual(sql, results[0], results[1])
		}
		layersTime, plainTime := median(with.wall), median(without.wall)
		reportTarget(layersTime-plainTime <= max(time.Millisecond, plainTime/20), "%s: %.2f ms with the layers and %.2f ms without; target at most 5%% or 1 ms more",
			shape[0], layersTime.Seconds()*1000, plainTime.Seconds()*1000)
	}
	for _, layer := range []query.Layer{query.LayerResult, query.LayerDerived, query.LayerProjection} {
		checkEqual("hits of layer "+string(layer), fmt.Sprint(l.readLayerCounts(layer).Hits), "0")
	}
}
