package lake_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/tiers/lake"
	"github.com/larder-cache/larder/tiers/tiertest"
)

// BenchmarkFirstLoadOfATinyTable measures the lake's overhead for each table of a large job.
func BenchmarkFirstLoadOfATinyTable(b *testing.B) {
	for _, format := range formats {
		b.Run(string(format), func(b *testing.B) {
			tier, err := lake.New(lake.Config{Root: filepath.Join(b.TempDir(), "lake"), Format: format, SQL: newCatalog(b)})
			require.NoError(b, err)
			schema := parts.Schema{tiertest.Column("id", parts.Int64)}
			for i := 0; b.Loop(); i++ {
				table := tiers.Table{Name: fmt.Sprint("table", i)}
				change := tiers.Change{Run: "run", Schema: schema, Remove: tiertest.All}
				change.Base, err = tier.Claim(b.Context(), table)
				require.NoError(b, err)
				to, err := tier.Prepare(b.Context(), table, schema)
				require.NoError(b, err)
				w, err := parts.NewWriter(b.Context(), to)
				require.NoError(b, err)
				w.Columns()[0].Int(1)
				require.NoError(b, w.EndRow(0))
				change.Add.Parts, err = w.Close()
				require.NoError(b, err)
				_, err = tier.Commit(b.Context(), table, change)
				require.NoError(b, err)
			}
		})
	}
}
