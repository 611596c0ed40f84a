package memory_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/tiers/memory"
	"github.com/larder-cache/larder/tiers/tiertest"
)

func newRollup(name string, groups ...string) tiers.ProjectionDesign {
	sum, large := tiers.Aggregate{Function: "sum", Argument: `s1."amount"`}, tiers.Aggregate{Function: "sum", Argument: `s1."id"`, Filter: `s1."amount" > 5`}
	return tiers.ProjectionDesign{Name: name, Reads: []string{"id", "note", "amount"}, Groups: groups, Aggregates: []tiers.Aggregate{
		tiers.CountRows, sum, sum.Count(), large, large.Count(),
		{Function: "min", Argument: `s1."amount"`}, {Function: "max", Argument: `s1."note"`}, {Function: "bool_and", Argument: `s1."amount" > 1`},
	}}
}

var designs = []tiers.ProjectionDesign{
	newRollup("by note", `s1."note"`), newRollup("fine", `s1."note"`, `s1."id" % 7`), newRollup("totals", "true"),
	{Name: "sorted", SortBy: "amount", Reads: []string{"amount", "note"}},
	{Name: "notes", Reads: []string{"note"}, Groups: []string{`s1."note"`}, Aggregates: []tiers.Aggregate{tiers.CountRows}},
	{Name: "count", Groups: []string{"true"}, Aggregates: []tiers.Aggregate{tiers.CountRows}},
}

func tierOf(c *tiertest.Cache) *memory.Tier { return c.Tier.(*memory.Tier) }

func newSalesCache(t *testing.T, key ...string) *tiertest.Cache {
	c := tiertest.New(t, newOpener).Cache("sales", key...)
	c.Schema = append(c.Schema, tiertest.Column("amount", parts.Int32))
	return c
}

func buildProjections(c *tiertest.Cache, designs ...tiers.ProjectionDesign) {
	for _, d := range designs {
		require.NoError(c, tierOf(c).Build(c.Context(), c.Table.Name, c.Schema, d))
	}
}

func projectionNames(c *tiertest.Cache) (names []string) {
	for _, p := range tierOf(c).Projections(c.Table.Name) {
		names = append(names, p.Name)
	}
	return names
}

// countDifferences counts, in one statement, the rows in which the projections differ from results
// computed on the cache's base table.
func countDifferences(c *tiertest.Cache) (count int, sameVersion bool, err error) {
	view, err := tierOf(c).View(c.Table.Name, tiers.VersionID{})
	if err != nil {
		return 0, false, err
	}
	table, err := c.Tier.Scan(c.Context(), c.Table, tiers.Scan{})
	if err != nil {
		return 0, false, err
	}
	defer table.Close()
	counts, snapshots := []string{"0"}, []*tiers.Snapshot(nil)
	for _, p := range view.Projections {
		relation, ok := tierOf(c).OpenProjection(view, p)
		if !ok {
			return 0, false, nil
		}
		defer relation.Close()
		snapshots = append(snapshots, relation)
		items, tail := p.Reads, ""
		if p.IsRollup() {
			items, tail = slices.Clone(p.Groups), " group by "+strings.Join(p.Groups, ", ")
			for _, a := range p.Aggregates {
				items = append(items, a.SQL())
			}
		}
		counts = append(counts, fmt.Sprintf("(select count(*) from ((%s except all %s) union all (%[2]s except all %[1]s)))",
			"select * from "+relation.SQL, "select "+strings.Join(items, ", ")+" from "+table.SQL+" s1"+tail))
	}
	err = c.Serving.DB().QueryRow("select " + strings.Join(counts, " + ")).Scan(&count)
	return count, !slices.ContainsFunc(snapshots, func(s *tiers.Snapshot) bool { return table.VerifySameVersion(s) != nil }), err
}

func requireEqualProjections(c *tiertest.Cache, after string) {
	c.Helper()
	count, sameVersion, err := countDifferences(c)
	require.NoError(c, err)
	require.True(c, sameVersion)
	require.Zero(c, count, after)
}

func randomSales(random *rand.Rand, maxCount int) (rows [][]string) {
	valueOrNull := func(value string) string {
		if random.IntN(5) == 0 {
			return tiertest.Null
		}
		return value
	}
	for _, id := range random.Perm(40)[:random.IntN(maxCount)] {
		rows = append(rows, []string{strconv.Itoa(id), valueOrNull(string(rune('a' + random.IntN(5)))), valueOrNull(strconv.Itoa(random.IntN(9)))})
	}
	return rows
}

func TestProjectionsEqualTheirTableAfterRandomChanges(t *testing.T) {
	for _, key := range [][]string{{"id"}, nil} {
		c, random := newSalesCache(t, key...), rand.New(rand.NewPCG(5, uint64(len(key))))
		c.Commit(c.Change(tiertest.All, randomSales(random, 40)))
		buildProjections(c, designs...)
		for step := range 21 {
			remove := tiertest.None
			switch kind := random.IntN(8); {
			case step == 9:
				c.Schema = slices.Clone(c.Schema)
				c.Schema[2].Type.Kind = parts.Int64
			case step == 14:
				c.Maintain()
				c.Restart()
			case step == 19:
				remove = tiertest.All
			case kind < 2:
				remove = tiertest.Where(parts.In("note", string(rune('a'+random.IntN(5)))))
			case kind < 3:
				remove = tiertest.Where(parts.Compare("id", parts.OpGreaterOrEqual, strconv.Itoa(random.IntN(8))))
			case kind < 6 && key != nil:
				remove = c.Keys([][]string{{strconv.Itoa(random.IntN(40))}, {"40"}})
			}
			c.Commit(c.Change(remove, randomSales(random, 14)))
			requireEqualProjections(c, fmt.Sprint("key ", key, ", step ", step))
			require.Len(t, projectionNames(c), len(designs))
		}
		view, err := tierOf(c).View("sales", tiers.VersionID{})
		require.NoError(t, err)
		for _, p := range view.Projections {
			relation, _ := tierOf(c).OpenProjection(view, p)
			require.Equal(t, fmt.Sprint(p.Rows), queryValue(c, "select count(*) from "+relation.SQL), p.Name)
			relation.Close()
		}
		c.Drop()
		require.Eventually(t, func() bool {
			tables, err := c.Serving.QueryStrings(t.Context(), "select table_name from duckdb_tables() where table_name like 'rows%'")
			return err == nil && len(tables) == 0
		}, time.Minute, 10*time.Millisecond)
	}
}

// The change has enough rows for DuckDB's bulk insert path, and follows a removal that matches no
// rows.
func TestLargeRollupIsUpdatedByALargeUpsertAndSortedByMaintenance(t *testing.T) {
	c := newSalesCache(t, "id")
	sales := "select i as id, (i %% 3)::text as note, (i + %s) %% 9 as amount from range(%s) t(i)"
	c.Commit(c.ChangeFrom(tiertest.All, fmt.Sprintf(sales, "0", "140000")))
	buildProjections(c, newRollup("large", `s1."id"`), designs[0], designs[3])
	countInversions := func() string {
		view, err := tierOf(c).View("sales", tiers.VersionID{})
		require.NoError(t, err)
		relation, _ := tierOf(c).OpenProjection(view, view.Projections[0])
		defer relation.Close()
		return queryValue(c, "select count(*) from (select c1 < lag(c1) over () as back from "+relation.SQL+") where back")
	}
	head := c.Commit(c.ChangeFrom(tiertest.Where(parts.In("note", "none")), fmt.Sprintf(sales, "sign(i % 50)", "5000, 150000")))
	require.Equal(t, []int64{150_000, 142_300, 0}, []int64{head.Rows, head.Written, head.Deleted})
	require.Equal(t, "150000 150000", queryValue(c, "select count(id + 0) || ' ' || count(distinct id) from cached"))
	require.NotZero(t, head.MaintenanceAt)
	requireEqualProjections(c, "an upsert")
	require.NotEqual(t, "0", countInversions())
	require.Zero(t, c.Maintain().MaintenanceAt)
	requireEqualProjections(c, "maintenance")
	require.Equal(t, "0", countInversions())
}

func TestRollupIgnoresUpdatesOfOtherColumns(t *testing.T) {
	c := newSalesCache(t, "id")
	c.Commit(c.Change(tiertest.All, [][]string{{"1", "a", "2"}, {"2", "b", "3"}}))
	buildProjections(c, designs[0], designs[4])
	for _, rows := range [][][]string{{{"1", "a", "5"}, {"2", "b", "3"}}, {{"1", "a", "6"}, {"3", "c", "1"}}} {
		c.Commit(c.Change(tiertest.None, rows))
		requireEqualProjections(c, "an update")
	}
	written := func(i int) int64 { return tierOf(c).Projections("sales")[i].Unsorted }
	require.Equal(t, []int64{3, 1}, []int64{written(0), written(1)})
}

func TestProjectionThatFailsToUpdateIsDroppedAndTheChangeCommits(t *testing.T) {
	c := newSalesCache(t, "id")
	c.Commit(c.Change(tiertest.All, [][]string{{"1", "a", "2"}}))
	inverse := newRollup("inverse", `10 // s1."amount"`)
	for _, remove := range []tiers.Selection{tiertest.None, tiertest.All} {
		c.Commit(c.Change(tiertest.All, [][]string{{"1", "a", "2"}}))
		buildProjections(c, inverse, designs[0])
		require.EqualValues(t, 1, c.Commit(c.Change(remove, [][]string{{"1", "b", "0"}})).Written)
		require.Equal(t, []string{"by note"}, projectionNames(c))
		requireEqualProjections(c, "a division by zero")
	}

	buildProjections(c, designs[3])
	c.Schema = parts.Schema{c.Schema[0], c.Schema[1], tiertest.Column("amount", parts.Float64)}
	c.Commit(c.Change(tiertest.All, [][]string{{"1", "b", "0.5"}}))
	require.Equal(t, []string{"sorted"}, projectionNames(c), "sums of the new type cannot be maintained exactly")
}

func TestBuildsAndReadsDuringCommitsSeeConsistentVersions(t *testing.T) {
	c, random := newSalesCache(t, "id"), rand.New(rand.NewPCG(6, 7))
	c.Commit(c.Change(tiertest.All, randomSales(random, 40)))
	var group errgroup.Group
	committed := make(chan struct{})
	group.Go(func() error {
		for round := 0; ; round++ {
			if err := tierOf(c).Build(t.Context(), "sales", c.Schema, designs[round%len(designs)]); err != nil {
				return err
			}
			if count, sameVersion, err := countDifferences(c); err != nil || (sameVersion && count > 0) {
				return fmt.Errorf("%d rows differ: %w", count, err)
			}
			select {
			case <-committed:
				return nil
			default:
			}
		}
	})
	for range 10 {
		c.Commit(c.Change(tiertest.None, randomSales(random, 14)))
	}
	close(committed)
	require.NoError(t, group.Wait())
	requireEqualProjections(c, "the last commit")
}

func TestUsagePersistsAcrossARestartAndUnusedProjectionsAreDropped(t *testing.T) {
	c := newSalesCache(t, "id")
	head := c.Commit(c.Change(tiertest.All, [][]string{{"1", "a", "2"}}))
	buildProjections(c, designs[:2]...)
	require.Equal(t, head, c.Head(), "a run in progress can still commit")
	since := time.Now()
	tierOf(c).RecordHit("sales", "fine")
	require.NoError(t, tierOf(c).Close())
	c.Restart()
	require.NoError(t, tierOf(c).DropUnusedProjections(t.Context(), since))
	require.Equal(t, []string{"fine"}, projectionNames(c))
	require.EqualValues(t, 1, tierOf(c).Projections("sales")[0].Hits)
}

func TestTableAndProjectionHaveTheSameVersionWhileCommitsUpdateBoth(t *testing.T) {
	c := newSalesCache(t, "id")
	loaded := c.Apply(tiertest.All, "1,a,1")
	buildProjections(c, designs[0])
	view, err := tierOf(c).View("sales", loaded.VersionID())
	require.NoError(t, err)
	rollup, ok := tierOf(c).OpenProjection(view, view.Projections[0])
	require.True(t, ok)
	defer rollup.Close()
	table := c.Scan(tiers.Scan{Version: loaded.VersionID()})
	defer table.Close()

	var stale *tiers.StaleVersionError
	c.Apply(tiertest.None, "2,a,1")
	require.NoError(t, table.VerifySameVersion(rollup))
	require.ErrorAs(t, rollup.Verify(), &stale)
	_, err = tierOf(c).View("sales", loaded.VersionID())
	require.ErrorAs(t, err, &stale)

	require.NoError(t, tierOf(c).DropProjection(t.Context(), "sales", designs[0].Name))
	c.Apply(tiertest.None, "3,a,1")
	require.ErrorAs(t, table.VerifySameVersion(rollup), &stale)
}
