package query_test

import (
	"fmt"
	"math"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/query"
)

func (l *larder) drain(request query.Request) {
	rows, err := l.Run(l.t.Context(), request)
	require.NoError(l.t, err)
	defer rows.Close()
	for rows.Next() {
		_ = rows.Values()
	}
	require.NoError(l.t, rows.Err())
}

// measureCPUSeconds returns the CPU time of run, which other processes affect less than wall-clock
// time.
func measureCPUSeconds(b *testing.B, run func()) float64 {
	cpuTime := func() time.Duration {
		var usage syscall.Rusage
		require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	before := cpuTime()
	run()
	return (cpuTime() - before).Seconds()
}

// BenchmarkTPCH reports the geometric mean of the router's time over DuckDB's own.
func BenchmarkTPCH(b *testing.B) {
	_, file, queries, duck := newTPCH(b, 0.2)
	l := newLarder(b, file+tierSettings["memory"])
	l.load("*")
	queries = append(queries, "select * from orders where o_orderkey = 7", "select 1")
	routed, direct := make([][]float64, len(queries)), make([][]float64, len(queries))
	for b.Loop() {
		for i, text := range queries {
			routed[i] = append(routed[i], measureCPUSeconds(b, func() { l.drain(newRequest(text)) }))
			direct[i] = append(direct[i], measureCPUSeconds(b, func() {
				_, err := duck.DB().ExecContext(b.Context(), text)
				require.NoError(b, err)
			}))
		}
	}
	logRatioSum, report := 0.0, ""
	for i := range queries {
		routerSeconds, directSeconds := slices.Min(routed[i]), slices.Min(direct[i])
		report += fmt.Sprintf("\t%d: %.2f/%.2f", i+1, routerSeconds*1e3, directSeconds*1e3)
		if i < 22 {
			logRatioSum += math.Log(routerSeconds / directSeconds)
		}
	}
	b.Log("ms through the router/direct, then a lookup and a constant:", report)
	b.ReportMetric(math.Exp(logRatioSum/22), "geomean")
}

func BenchmarkLookup(b *testing.B) {
	l := newLarder(b, shopSource(newShop(b).URL)+shopMappings+tierSettings["memory"])
	l.load("orders")
	key := 0
	request := func() query.Request {
		key++
		return newRequest(fmt.Sprint("select * from orders where id = ", key%120+1, " and total < ", key+1000))
	}
	b.Run("whole", func(b *testing.B) {
		for b.Loop() {
			l.drain(request())
		}
	})
	b.Run("before DuckDB", func(b *testing.B) {
		for b.Loop() {
			_, err := l.Explain(b.Context(), request())
			require.NoError(b, err)
		}
	})
}

func BenchmarkMillionRows(b *testing.B) {
	l := newLarder(b, "")
	for b.Loop() {
		l.drain(newRequest("select n, n * 0.25, 'row ' || n, date '2000-01-01' + (n % 9000), to_timestamp(n) from generate_series(1, 1000000) n"))
	}
}
