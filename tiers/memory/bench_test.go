//go:build unix

package memory_test

import (
	"flag"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/tiers/tiertest"
)

var scale = flag.Float64("scale", 1, "the TPC-H scale factor of BenchmarkLineitem")

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// benchmarkCommit times the commit of a change whose parts are already written.
func benchmarkCommit(b *testing.B, c *tiertest.Cache, change func(round int) tiers.Change) {
	round := 0
	var cpuTotal time.Duration
	for b.Loop() {
		b.StopTimer()
		round++
		next := change(round)
		next.Run, next.Base, next.Add.Unique = fmt.Sprint(b.Name(), round), c.Head(), true
		b.StartTimer()
		before := cpuTime(b)
		c.Commit(next)
		cpuTotal += cpuTime(b) - before
	}
	b.ReportMetric(cpuTotal.Seconds()*1000/float64(round), "cpu-ms/op")
}

func BenchmarkLineitem(b *testing.B) {
	c := tiertest.New(b, newOpener).Cache("lineitem", "l_orderkey", "l_linenumber")
	_, err := c.Files.DB().Exec(fmt.Sprintf("call dbgen(sf = %g)", *scale))
	require.NoError(b, err)
	c.Schema, err = c.Files.Describe(b.Context(), "from lineitem")
	require.NoError(b, err)
	load := c.ChangeFrom(tiertest.All, "from lineitem")
	c.Commit(load)

	b.Run("load", func(b *testing.B) { benchmarkCommit(b, c, func(int) tiers.Change { return load }) })
	b.Run("upsert", func(b *testing.B) {
		benchmarkCommit(b, c, func(round int) tiers.Change {
			return c.ChangeFrom(tiertest.None, fmt.Sprintf("select * replace (l_partkey + %d as l_partkey) from lineitem using sample 10000 rows", round))
		})
	})
	b.Run("lookup", func(b *testing.B) {
		for key := 1; b.Loop(); key = (key + 32*7919) % int(6e6**scale) {
			relation := c.Scan(tiers.Scan{})
			rows, err := c.Serving.DB().Query(fmt.Sprintf("from %s where l_orderkey = %d and l_linenumber = 1", relation.SQL, key))
			require.NoError(b, err)
			require.True(b, rows.Next())
			require.NoError(b, rows.Close())
			relation.Close()
		}
	})
}

func BenchmarkSmallTable(b *testing.B) {
	c := tiertest.New(b, newOpener).Cache("orders", "id")
	load := c.ChangeFrom(tiertest.All, sequentialRowsSQL(100, 0))
	benchmarkCommit(b, c, func(int) tiers.Change { return load })
}

// BenchmarkLongTable has few columns, since an upsert reads only the key.
func BenchmarkLongTable(b *testing.B) {
	c := tiertest.New(b, newOpener).Cache("lines", "id", "line")
	c.Schema = append(c.Schema, tiertest.Column("line", parts.Int32))
	lines := "select i / 4 as id, '%d' as note, i %% 4 as line from range(%[1]d, 60000000, %d) t(i)"
	c.Commit(c.ChangeFrom(tiertest.All, fmt.Sprintf(lines, 0, 1)))
	benchmarkCommit(b, c, func(round int) tiers.Change { return c.ChangeFrom(tiertest.None, fmt.Sprintf(lines, round, 6000)) })
}
