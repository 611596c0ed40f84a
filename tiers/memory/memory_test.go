package memory_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/tiers/memory"
	"github.com/larder-cache/larder/tiers/tiertest"
)

func newOpener[T testing.TB](_ T, e tiertest.Env) func() (tiers.Tier, error) {
	return func() (tiers.Tier, error) { return memory.New(e.Serving) }
}

func TestSuite(t *testing.T) { tiertest.Run(t, newOpener) }

// sequentialRowsSQL returns a query for rows with ids from 0 and incompressible notes.
func sequentialRowsSQL(rows int, salt int) string {
	return fmt.Sprintf("select i as id, hash(i, %d)::text as note from range(%d) t(i)", salt, rows)
}

// queryValue returns the result of a scalar query over the cache's rows, which it calls cached.
func queryValue(c *tiertest.Cache, query string) string {
	c.Helper()
	relation := c.Scan(tiers.Scan{})
	defer relation.Close()
	rows, err := c.Serving.QueryStrings(c.Context(), "with cached as not materialized (from "+relation.SQL+") select ("+query+")::text")
	require.NoError(c, err)
	return rows[0][0]
}

const countInversionsSQL = "select count(*) from (select id < lag(id) over () as back from cached) where back"

func sizeOnDisk(t *testing.T, e *engine.Engine) int64 {
	files, err := filepath.Glob(e.File() + "*")
	require.NoError(t, err)
	var size int64
	for _, file := range files {
		info, err := os.Stat(file)
		require.NoError(t, err)
		size += info.Size()
	}
	return size
}

func TestFileStaysWithinThreeTimesItsSizeOverFiftyFullRefreshes(t *testing.T) {
	for _, rows := range []int{20_000, 70_000} {
		c := tiertest.New(t, newOpener).Cache("orders", "id")
		change := c.ChangeFrom(tiertest.All, sequentialRowsSQL(rows, 0))
		change.Base = c.Commit(change)
		first := sizeOnDisk(t, c.Serving)
		for run := range 50 {
			change.Run = fmt.Sprint(run)
			change.Base = c.Commit(change)
			require.LessOrEqual(t, sizeOnDisk(t, c.Serving), 3*first, "%d rows, refresh %d", rows, run)
		}
	}
}

func TestMaintenanceSortsUpsertedRowsByKey(t *testing.T) {
	c := tiertest.New(t, newOpener).Cache("orders", "id")
	require.Zero(t, c.Commit(c.ChangeFrom(tiertest.All, sequentialRowsSQL(260_000, 0)+" order by note")).MaintenanceAt)
	require.Equal(t, "0", queryValue(c, countInversionsSQL))
	upserted := c.Commit(c.ChangeFrom(tiertest.None, sequentialRowsSQL(260_000, 1)+" where i % 2 = 0"))
	require.NotZero(t, upserted.MaintenanceAt)
	require.NotEqual(t, "0", queryValue(c, countInversionsSQL))

	head := c.Maintain()
	require.Zero(t, head.MaintenanceAt)
	require.Equal(t, upserted.Version, head.Version)
	require.Equal(t, "0", queryValue(c, countInversionsSQL))
	require.Equal(t, "260000", queryValue(c, "select count(*) from cached where note = hash(id::bigint, (1 - id % 2)::integer)::text"))
}

func TestLargeLoadInKeyOrderIsStillCheckedForItsKey(t *testing.T) {
	c := tiertest.New(t, newOpener).Cache("orders", "id")
	for last, message := range map[string]string{"129999": "(129999) occurs more than once", "null": "holds NULL"} {
		change := c.ChangeFrom(tiertest.All, sequentialRowsSQL(130_000, 0))
		change.Add.Parts = append(change.Add.Parts, c.ChangeFrom(tiertest.All, "select "+last+" as id, '' as note").Add.Parts...)
		_, err := c.TryCommit(change)
		require.ErrorContains(t, err, message)
	}
}

func TestCacheLargerThanTheMemoryLimitWorksFromDisk(t *testing.T) {
	const limit = 96 << 20
	c := tiertest.NewWithConfig(t, engine.Config{MemoryLimit: limit}, newOpener).Cache("orders", "id")
	wide := "select (i * 7919) %% 1000000 as id, repeat(md5(i::text), 5) || %d as note from range(%d) t(i)"
	c.Commit(c.ChangeFrom(tiertest.All, fmt.Sprintf(wide, 0, 1_000_000)))
	require.EqualValues(t, 1000, c.Commit(c.ChangeFrom(tiertest.None, fmt.Sprintf(wide, 1, 1000))).Written)
	require.Equal(t, "161000000 1000", queryValue(c, "select sum(length(note)) || ' ' || count_if(note like '%1') from cached"))
}

func TestReplacedTableIsDroppedAfterItsLastScanOrAtRestart(t *testing.T) {
	c := tiertest.New(t, newOpener).Cache("orders", "id")
	tables := func() string {
		return queryValue(c, "select count(*) from duckdb_tables() where table_name like 'rows%'")
	}
	c.Apply(tiertest.All, "1,a")
	closed := c.Scan(tiers.Scan{})
	c.Apply(tiertest.All, "2,b")
	c.Scan(tiers.Scan{}) // never closed, as in a killed process
	c.Apply(tiertest.All, "3,c")
	require.Equal(t, "3", tables())
	closed.Close()
	require.Eventually(t, func() bool { return tables() == "2" }, time.Minute, 5*time.Millisecond)
	c.Restart()
	require.Equal(t, "1", tables())
}

func TestUnconstrainedDecimalIsRejected(t *testing.T) {
	c := tiertest.New(t, newOpener).Cache("orders")
	schema := parts.Schema{tiertest.Column("total", parts.Decimal)}
	_, err := c.TryCommit(tiers.Change{Run: "run", Base: c.Claim(), Schema: schema, Remove: tiertest.All})
	require.ErrorContains(t, err, `column "total"`)
}

func TestCommittedRowsAreDurableImmediately(t *testing.T) {
	c := tiertest.New(t, newOpener).Cache("orders", "id")
	c.Apply(tiertest.All, "1,a 2,b")
	head := c.Apply(tiertest.None, "2,c")

	// A copy of an open database simulates the files that a killed process leaves.
	dir := t.TempDir()
	for _, suffix := range []string{"", ".wal"} {
		data, err := os.ReadFile(c.Serving.File() + suffix)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, "left.duckdb"+suffix), data, 0o600))
	}
	after := tiertest.NewWithConfig(t, engine.Config{File: filepath.Join(dir, "left.duckdb")}, newOpener).Cache("orders", "id")
	require.Equal(t, head.Commit, after.Head().Commit)
	after.RequireRows("1,a 2,c")
}

func TestLargeRefreshesRunConcurrentlyWithSmallCommitsAndReaders(t *testing.T) {
	f := tiertest.New(t, newOpener)
	var all errgroup.Group
	for i, rows := range []int{130_000, 20_000, 100, 100} {
		c := f.Cache(fmt.Sprint("cache", i), "id")
		changes := []tiers.Change{c.ChangeFrom(tiertest.All, sequentialRowsSQL(rows, 0)), c.ChangeFrom(tiertest.None, sequentialRowsSQL(rows/2, 1))}
		head := c.Head()
		all.Go(func() (err error) {
			for run := range 8 + 40*(i/2) {
				change := changes[run%2]
				change.Run, change.Base = fmt.Sprint(run), head
				if head, err = c.TryCommit(change); err != nil {
					return err
				}
				relation, err := f.Tier.Scan(t.Context(), c.Table, tiers.Scan{})
				if err != nil {
					return err
				}
				counts, err := f.Serving.QueryStrings(t.Context(), "select count(distinct id) || ' ' || count(*) from "+relation.SQL)
				relation.Close()
				if err != nil || counts[0][0] != fmt.Sprint(rows, rows) {
					return errors.Join(err, fmt.Errorf("%s: unexpected distinct id count and row count %v", c.Table.Name, counts))
				}
			}
			return nil
		})
	}
	require.NoError(t, all.Wait())
}

func TestLargeUpsertMatchesOnTheWholeKey(t *testing.T) {
	for _, rowsPerID := range []int{4, 1000} {
		c := tiertest.New(t, newOpener).Cache("lines", "id", "line")
		c.Schema = append(c.Schema, tiertest.Column("line", parts.Int32))
		lines := "select i / %d as id, %s as note, i %% %[1]d as line from range(%[3]s) t(i)"
		c.Commit(c.ChangeFrom(tiertest.All, fmt.Sprintf(lines, rowsPerID, "'old'", "130000")))
		head := c.Commit(c.ChangeFrom(tiertest.None, fmt.Sprintf(lines, rowsPerID, "if(i % 2 = 0, 'old', 'new')", "0, 131300, 13")))
		require.Equal(t, []int64{130_100, 5100, 0}, []int64{head.Rows, head.Written, head.Deleted})
		require.Equal(t, "130100 130100 5050", queryValue(c, "select concat_ws(' ', count(*), count(distinct (id, line)), count_if(note = 'new')) from cached"))
	}
}

func TestUpsertFindsRowsThatTheSameCommitHasWidened(t *testing.T) {
	c := tiertest.New(t, newOpener).Cache("lines", "id")
	c.Schema = append(c.Schema, tiertest.Column("line", parts.Int32))
	lines := "select i as id, '%s' as note, i as line from range(%s) t(i)"
	c.Commit(c.ChangeFrom(tiertest.All, fmt.Sprintf(lines, "old", "130000")))
	c.Schema = append(c.Schema[:2:2], tiertest.Column("line", parts.Int64))
	head := c.Commit(c.ChangeFrom(tiertest.Where(parts.Compare("id", parts.OpLess, "10")), fmt.Sprintf(lines, "new", "70000, 130000, 100")))
	require.Equal(t, []int64{129_990, 600, 10}, []int64{head.Rows, head.Written, head.Deleted})
	require.Equal(t, "129990 129990 600", queryValue(c, "select concat_ws(' ', count(*), count(distinct id), count_if(note = 'new')) from cached"))
}

func TestEmptyCacheIsWidenedAndFilledInOneCommit(t *testing.T) {
	c := tiertest.New(t, newOpener).Cache("lines", "id")
	c.Schema = append(c.Schema, tiertest.Column("line", parts.Int32))
	c.Commit(c.Change(tiertest.All, nil))
	c.Schema = append(c.Schema[:2:2], tiertest.Column("line", parts.Int64))
	head := c.Commit(c.ChangeFrom(tiertest.None, "select i as id, 'new' as note, i as line from range(130000) t(i)"))
	require.Equal(t, []int64{130_000, 130_000, 0}, []int64{head.Rows, head.Written, head.Deleted})
	require.Equal(t, "130000 129999", queryValue(c, "select count(id) || ' ' || max(line) from cached"))
	require.Equal(t, "1", queryValue(c, "select count(*) from cached where id = 5"))
}

func TestRowsTooLongForTheMemoryLimitFailWithARemedy(t *testing.T) {
	c := tiertest.NewWithConfig(t, engine.Config{MemoryLimit: 128 << 20}, newOpener).Cache("documents", "id")
	c.Apply(tiertest.All, "1,a")
	change := c.Change(tiertest.All, nil)
	to := parts.Target{Dir: c.Dir, Schema: c.Schema}
	writer, err := parts.NewWriter(t.Context(), to)
	require.NoError(t, err)
	note := bytes.Repeat([]byte("0123456789"), 200_000)
	for id := range int64(100) {
		writer.Columns()[0].Int(-id)
		writer.Columns()[1].Bytes(fmt.Appendf(note, "%02d", id))
		require.NoError(t, writer.EndRow(0))
	}
	change.Add.Parts, err = writer.Close()
	require.NoError(t, err)
	_, err = c.TryCommit(change)
	require.Regexp(t, `^[^\n]*; raise storage.memory_limit$`, err)
	c.RequireRows("1,a")
}
