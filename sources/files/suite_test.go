package files_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/objects"
	_ "github.com/larder-cache/larder/internal/objects/cloud"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources/files"
	"github.com/larder-cache/larder/sources/sourcetest"
	"github.com/larder-cache/larder/testenv/buckets"
)

func TestSuite(t *testing.T) {
	source := newDirSource(t)
	dialect := sourcetest.Dialect{Value: func(value string, t parts.Type) string {
		return "cast(" + engine.Literal(value, t) + " as " + t.SQL() + ")"
	}}
	save := func(t *testing.T, table sourcetest.Table) {
		rows := "from " + engine.EmptyRelation(table.Schema).SQL
		if len(table.Rows) > 0 {
			rows = "select " + engine.CastListSQL(table.Schema) + " from (" + dialect.Values(table) + ") as t(" + sqltext.Names(table.Schema.Names()) + ")"
		}
		writeParquet(t, source, table.Name+".parquet", rows)
	}
	sourcetest.Run(t, sourcetest.Fixture{Source: source, Create: save, Fill: save})
}

func TestFilesInABucketAreReadLikeLocalFiles(t *testing.T) {
	bucket, local := buckets.GCS(t), newDirSource(t)
	writeParquet(t, local, "t.parquet", "select 1 as id")
	parquet, err := os.ReadFile(objects.Join(local.Location, "t.parquet"))
	require.NoError(t, err)
	for name, content := range map[string]string{"in/2024/orders.csv.gz": gzipped(t, clean), "in/_tmp/orders.csv": "x\ny\n", "ids.parquet": string(parquet)} {
		require.NoError(t, objects.WriteFile(t.Context(), objects.Join(bucket, name), []byte(content)))
	}
	source := openSource(t, files.Config{Location: bucket})
	for _, name := range []string{"in", "in/*/orders.csv*", "in/2024/orders.csv.gz"} {
		assert.Equal(t, cleanRows, readLines(t, source, tableQuery(name, options{})), name)
	}
	assert.Equal(t, []string{"id integer", "1"}, readLines(t, source, tableQuery("ids", options{})))
	one := openSource(t, files.Config{Location: objects.Join(bucket, "in/2024/orders.csv.gz")})
	assert.Equal(t, cleanRows, readLines(t, one, tableQuery("orders", options{})))
}
