package tiertest

import (
	"context"
	"fmt"
	"slices"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers"
)

func (suite) ScanHasTheRequestedColumnsAndRows(f *Fixture) {
	c := f.Cache("orders", "id")
	c.Apply(All, `1,a 2,b 3,\N`)
	require.ElementsMatch(f, ParseRows(`a b \N`), c.Select(tiers.Scan{Columns: []string{"note"}}))
	require.ElementsMatch(f, ParseRows("2 3"), c.Select(tiers.Scan{Columns: []string{"id"}, Filter: parts.Not(parts.In("note", "a"))}))
	require.Empty(f, c.Select(tiers.Scan{Filter: parts.Compare("id", parts.OpGreater, "3")}))
}

func (suite) CountingReaderSeesOnlyConsistentVersions(f *Fixture) {
	c := f.Cache("orders", "id")
	rows := func(start, end int) string {
		return fmt.Sprintf("select i as id, 'to %d' as note from range(%d, %[1]d) t(i)", end, start)
	}
	c.Commit(c.ChangeFrom(All, rows(0, 3000)))

	writeCtx, stop := context.WithCancel(f.Context())
	defer stop()
	var reader errgroup.Group
	reader.Go(func() error {
		for writeCtx.Err() == nil {
			relation, err := f.Tier.Scan(f.Context(), c.Table, tiers.Scan{})
			if err != nil {
				return err
			}
			counts, err := f.Serving.QueryStrings(f.Context(), "select count(*) || ' ' || count(distinct note) from "+relation.SQL+" as cached")
			relation.Close()
			if err != nil {
				return err
			}
			if !slices.Contains([]string{"3000 1", "5000 1"}, counts[0][0]) {
				return fmt.Errorf("inconsistent version: row count and distinct note count are %s", counts[0][0])
			}
		}
		return nil
	})
	for _, id := range []parts.Kind{parts.Int32, parts.Int64, parts.Int32} {
		c.Schema = parts.Schema{Column("id", id), c.Schema[1]}
		c.Commit(c.ChangeFrom(All, rows(0, 5000)))
		c.Commit(c.ChangeFrom(Where(parts.Compare("id", parts.OpGreaterOrEqual, "2000")), rows(0, 3000)))
		c.Maintain()
	}
	stop()
	require.NoError(f, reader.Wait())
}

func (suite) OpenScanSurvivesSchemaChangeMaintenanceAndDrop(f *Fixture) {
	c := f.Cache("orders", "id")
	c.Apply(All, "1,a 2,b")
	relation := c.Scan(tiers.Scan{})
	c.Schema = parts.Schema{Column("id", parts.Date)}
	c.Apply(All, "2026-03-01")
	base := c.Maintain()
	require.ElementsMatch(f, ParseRows("1,a 2,b"), c.Read(relation, tiers.Scan{}))

	var dropGroup errgroup.Group // a tier may wait for the scan
	dropGroup.Go(func() error { return f.Tier.Drop(f.Context(), c.Table, base) })
	require.ElementsMatch(f, ParseRows("1,a 2,b"), c.Read(relation, tiers.Scan{}))
	relation.Close()
	require.NoError(f, dropGroup.Wait())
	require.Zero(f, c.Head())
}

func (suite) CachesCommitConcurrently(f *Fixture) {
	var writers errgroup.Group
	var caches []*Cache
	for i := range 6 {
		c := f.Cache(fmt.Sprint("cache", i), "id")
		caches = append(caches, c)
		added := [][]parts.Part{c.Stage(c.Schema, ParseRows("1,a 2,b")), c.Stage(c.Schema, ParseRows("2,c 3,d"))}
		writers.Go(func() error {
			for run := range 4 {
				base, err := f.Tier.Claim(f.Context(), c.Table)
				if err != nil {
					return err
				}
				change := tiers.Change{Run: fmt.Sprint(run), Base: base, Schema: c.Schema}
				change.Remove.All, change.Add.Parts = run%2 == 0, added[run%2]
				if _, err := c.TryCommit(change); err != nil {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(f, writers.Wait())
	for _, c := range caches {
		c.RequireRows("1,a 2,c 3,d")
	}
}
