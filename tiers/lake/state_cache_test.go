package lake_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/tiers/tiertest"
)

// The new table reuses the log's file names, and has as many entries as the old one.
func TestTableThatAnotherProcessRecreatedIsLoadedAgain(t *testing.T) {
	runInBothFormats(t, func(f fixture) {
		c, observer := f.Cache("orders", "id"), f.Tier
		c.Apply(tiertest.All, "1,old")
		f.Restart()
		c.Drop()
		expected := c.Apply(tiertest.All, "1,new")

		f.Tier = observer
		require.Equal(f, expected.Commit, c.Head().Commit)
		c.RequireRows("1,new")
	})
}

func TestUnchangedLogIsNotParsedAgain(t *testing.T) {
	runInBothFormats(t, func(f fixture) {
		c := f.Cache("orders", "id")
		c.Apply(tiertest.All, "1,a")
		for _, name := range slices.Concat(f.listFiles(".metadata.json"), f.listFiles("_delta_log/0")) {
			require.NoError(f, os.Truncate(filepath.Join(f.config.Root, name), 300))
		}
		c.RequireRows("1,a")
	})
}
