package lake_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/tiers/tiertest"
)

func TestFiveHundredSmallCommitsStayBounded(t *testing.T) {
	runInBothFormats(t, func(f fixture) {
		c := f.Cache("orders", "id")
		var rows string
		for i := range 500 {
			if i%50 == 49 {
				rows = fmt.Sprint("0,", i)
			} else {
				rows = fmt.Sprint(i, ",new")
			}
			head := c.Commit(newWrittenChange(c, tiertest.None, rows))
			if !head.MaintenanceAt.IsZero() {
				require.Zero(f, c.Maintain().MaintenanceAt)
			}
			listed, err := objects.List(f.Context(), f.Dir)
			require.NoError(f, err)
			var size int64
			for _, entry := range listed {
				size += entry.Size
			}
			require.Less(f, len(listed), 100)
			require.Less(f, size, int64(512<<10))
		}
		f.Restart()
		require.Len(f, c.Select(tiers.Scan{}), 490)
	})
}

func TestLogStaysBoundedWhileVersionsAreRetained(t *testing.T) {
	runInBothFormats(t, func(f fixture) {
		f.config.VersionRetention = time.Hour
		f.Restart()
		c := f.Cache("orders")
		head := c.Apply(tiertest.All, "1,a")
		for i := 0; head.MaintenanceAt.IsZero(); i++ {
			require.Less(f, i, 100)
			head = c.Commit(tiers.Change{Run: fmt.Sprint(i), Base: head})
		}
		require.Zero(f, c.Maintain().MaintenanceAt)
		require.Less(f, len(f.listFiles(".json")), 75)
		f.Restart()
		c.RequireRows("1,a")
	})
}

func TestReplacedFilesAreRetainedAndAbandonedOnesAreDeleted(t *testing.T) {
	runInBothFormats(t, func(f fixture) {
		f.config.VersionRetention = time.Hour
		f.Restart()
		c := f.Cache("orders", "id")
		require.Zero(f, c.Apply(tiertest.All, "1,a").MaintenanceAt)
		replaced := listLiveFiles(c)[0]
		before := time.Now()
		due := c.Apply(tiertest.All, "2,b").MaintenanceAt
		require.True(f, due.After(before.Add(time.Hour)))
		abandoned := nameOf(c.Change(tiertest.All, tiertest.ParseRows("3,c")).Add.Parts[0])

		require.Equal(f, due.UnixMilli(), c.Maintain().MaintenanceAt.UnixMilli())
		require.Len(f, f.listFiles(replaced), 1)
		require.Empty(f, f.listFiles(abandoned))

		f.config.VersionRetention = 0
		f.Restart()
		require.Zero(f, c.Maintain().MaintenanceAt)
		require.Empty(f, f.listFiles(replaced))
		c.RequireRows("2,b")
	})
}

func TestMaintenanceRetainsFilesOfALongQueryAndOfAnotherCachesExtraction(t *testing.T) {
	runInBothFormats(t, func(f fixture) {
		c, other := f.Cache("orders", "id"), f.Cache("orders_2")
		c.Apply(tiertest.All, "1,a")
		read := listLiveFiles(c)[0]
		query := c.Scan(tiers.Scan{})
		c.Apply(tiertest.All, "2,b")
		extracted := other.Change(tiertest.All, tiertest.ParseRows("3,c"))

		f.Restart() // as when a setting changes
		require.NotZero(f, c.Maintain().MaintenanceAt)
		require.Equal(f, tiertest.ParseRows("1,a"), c.Read(query, tiers.Scan{}))
		other.Commit(extracted)
		other.RequireRows("3,c")

		query.Close()
		require.Zero(f, c.Maintain().MaintenanceAt)
		require.Empty(f, f.listFiles(read))
	})
}

func TestDropLeavesOnlyTheInstallationMarker(t *testing.T) {
	runInBothFormats(t, func(f fixture) {
		c := f.Cache("shop.orders", "id")
		for i := range 21 {
			c.Commit(newWrittenChange(c, tiertest.None, fmt.Sprint(i, ",a")))
		}
		c.Change(tiertest.All, tiertest.ParseRows("1,abandoned"))
		location := c.Head().Location
		c.Drop()
		require.Equal(f, []string{"_larder.json"}, f.listFiles(""))
		require.NoDirExists(f, location)
		var rows int
		require.NoError(f, f.config.SQL.QueryRow("select count(*) from lake_commits").Scan(&rows))
		require.Zero(f, rows)
	})
}
