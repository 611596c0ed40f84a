package lake_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/testenv/buckets"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/tiers/lake"
	"github.com/larder-cache/larder/tiers/tiertest"
)

func TestMissingFileIsReportedUntilAllRowsAreReplaced(t *testing.T) {
	for _, fileCount := range []int{2, objects.MaxConcurrency + 1} {
		f := newFixture(t, engine.Config{}, lake.Config{Root: buckets.GCS(t)})
		c := f.Cache("orders", "id")
		requireMissing := func(expected string) {
			head, err := f.Tier.(tiers.Inspector).Inspect(t.Context(), c.Table)
			require.NoError(t, err)
			require.Equal(t, expected, head.MissingFile)
			require.Equal(t, head, c.Claim())
		}
		var files []string
		for id := range fileCount {
			files = append(files, fmt.Sprint(id, ",a"))
		}
		c.Commit(newWrittenChange(c, tiertest.All, files...))
		requireMissing("")

		deleted := f.listFiles(".parquet")[1]
		require.NoError(t, objects.Remove(t.Context(), objects.Join(f.config.Root, deleted)))
		requireMissing("data/" + partFile.FindString(deleted))
		c.Apply(tiertest.All, "1,b")
		requireMissing("")
		c.RequireRows("1,b")
	}
}
