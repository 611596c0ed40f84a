package files_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/sources/files"
	"github.com/larder-cache/larder/testenv/buckets"
)

const (
	deltaProtocol = `{"protocol":{"minReaderVersion":1,"minWriterVersion":2}}`
	deltaHeader   = "code text|id bigint"
)

// metaDataAction declares the columns code and id, and then extraFields.
func metaDataAction(configuration, extraFields string) string {
	schema := `{"type":"struct","fields":[{"name":"code","type":"string"},{"name":"id","type":"long"}` + extraFields + `]}`
	return fmt.Sprintf(`{"metaData":{"schemaString":%q,"partitionColumns":["code"],"configuration":{%s}}}`, schema, configuration)
}

func addAction(path, code string) string {
	return fmt.Sprintf(`{"add":{"path":%q,"partitionValues":{"code":%s},"size":1}}`, path, code)
}

func writeCommit(t *testing.T, source *files.Source, version int, actions ...string) {
	writeFile(t, source, fmt.Sprintf("sales/_delta_log/%020d.json", version), strings.Join(actions, "\n"))
}

// newDeltaSource returns a source with the table sales, whose version 1 has overwritten row 1 with
// rows 2 and 3.
func newDeltaSource(t *testing.T) *files.Source {
	source := newDirSource(t)
	for i, name := range []string{"code=007/1.parquet", "code=007/2.parquet", "a b/3.parquet", "code=007/uncommitted.parquet"} {
		writeParquet(t, source, "sales/"+name, fmt.Sprintf("select %d as id", i+1))
	}
	writeCommit(t, source, 0, deltaProtocol, metaDataAction("", ""), addAction("code=007/1.parquet", `"007"`))
	writeCommit(t, source, 1, `{"remove":{"path":"code=007/1.parquet"}}`, addAction("code=007/2.parquet", `"007"`), addAction("a%20b/3.parquet", "null"))
	return source
}

func TestDeltaTableIsReadAtItsCurrentVersion(t *testing.T) {
	local := newDeltaSource(t)
	writeParquet(t, local, "plain/1.parquet", "select 1 as id")
	bucket := buckets.GCS(t)
	entries, err := objects.List(t.Context(), local.Location)
	require.NoError(t, err)
	for _, entry := range entries {
		content, err := os.ReadFile(entry.Location)
		require.NoError(t, err)
		require.NoError(t, objects.WriteFile(t.Context(), objects.Join(bucket, entry.Name), content))
	}
	current := []string{deltaHeader, "007|2", "∅|3"}
	for _, source := range []*files.Source{local, openSource(t, files.Config{Location: bucket})} {
		for name, expected := range map[string][]string{
			"sales": current, "SALES": current, "sales/**/*.parquet": current, "sales/code=007": current[:2], "s*/code=*/*.parquet": current[:2],
		} {
			assert.Equal(t, expected, readLines(t, source, tableQuery(name, options{})), name)
		}
		assert.Contains(t, requirePermanentError(t, source, tableQuery("**/*.parquet", options{})), "`table: sales`")

		atRoot := openSource(t, files.Config{Location: objects.Join(source.Location, "sales")})
		tables, err := atRoot.Tables(t.Context())
		require.NoError(t, err)
		assert.Equal(t, []sources.Table{{Name: "sales", Default: true, Rows: -1}}, tables)
		for _, name := range []string{"sales", "**/*.parquet"} {
			assert.Equal(t, current, readLines(t, atRoot, tableQuery(name, options{})), name)
		}
	}
}

func TestDeltaCommitThatWritesNoFileChangesTheResult(t *testing.T) {
	source, q := newDeltaSource(t), tableQuery("sales", options{})
	assert.Len(t, readLines(t, source, q), 3)
	writeCommit(t, source, 2, metaDataAction("", `,{"name":"tags","type":{"type":"array","elementType":"string"}}`))
	const header = deltaHeader + "|tags text[]"
	assert.Equal(t, []string{header, "007|2|∅", "∅|3|∅"}, readLines(t, source, q))
	writeCommit(t, source, 3, `{"remove":{"path":"code=007/2.parquet"}}`, `{"remove":{"path":"a%20b/3.parquet"}}`)
	assert.Equal(t, []string{header}, readLines(t, source, q))
	for _, dir := range []string{"code=007", "a b"} { // as VACUUM does
		require.NoError(t, os.RemoveAll(filepath.Join(source.Location, "sales", dir)))
	}
	assert.Equal(t, []string{header}, readLines(t, source, q))
}

func TestDeltaLogStartsAtItsLastCompleteCheckpoint(t *testing.T) {
	source, q := newDeltaSource(t), tableQuery("sales", options{})
	require.NoError(t, os.Remove(filepath.Join(source.Location, "sales/_delta_log/00000000000000000000.json")))
	const part = "sales/_delta_log/00000000000000000000.checkpoint.%010d.0000000002.parquet"
	writeParquet(t, source, fmt.Sprintf(part, 1), `select {path: 'code=007/uncommitted.parquet', partitionValues: map {'code': 'x'}, size: 1} as "add"`)
	assert.Contains(t, requirePermanentError(t, source, q), "00000000000000000000.json is missing")
	writeParquet(t, source, fmt.Sprintf(part, 2), `select {schemaString: json_extract_string('`+metaDataAction("", "")+`', '$.metaData.schemaString')} as "metaData"`)
	assert.Equal(t, []string{deltaHeader, "007|2", "x|4", "∅|3"}, readLines(t, source, q))
}

func TestUnsupportedDeltaFeatureIsRejectedByName(t *testing.T) {
	for expected, action := range map[string]string{
		"deletionVectors":  `{"protocol":{"minReaderVersion":3,"readerFeatures":["timestampNtz","deletionVectors"]}}`,
		"v2Checkpoint":     `{"protocol":{"minReaderVersion":3,"readerFeatures":["v2Checkpoint"]}}`,
		"reader version 4": `{"protocol":{"minReaderVersion":4}}`,
		"columnMapping":    metaDataAction(`"delta.columnMapping.mode":"name"`, ""),
		"data files outside the table's directory, as in a shallow clone": addAction("../other/1.parquet", "null"),
	} {
		source := newDeltaSource(t)
		writeCommit(t, source, 2, action)
		assert.Contains(t, requirePermanentError(t, source, tableQuery("sales", options{})), "sales: larder does not implement its reader features: "+expected+"; export")
	}
}

func TestIcebergAndHudiTablesAreNotReadAsPlainParquet(t *testing.T) {
	for format, metadata := range map[string]string{"Iceberg": "t/metadata/00001-a.metadata.json", "Hudi": "t/.hoodie/hoodie.properties"} {
		source := newDirSource(t, metadata, "{}", "plain/metadata/notes.txt", "")
		for _, dir := range []string{"t", "plain"} {
			writeParquet(t, source, dir+"/data/1.parquet", "select 1 as id")
		}
		for _, name := range []string{"t", "t/data", "**/*.parquet"} {
			assert.Contains(t, requirePermanentError(t, source, tableQuery(name, options{})), "/t is a table in the "+format+" format", name)
		}
		assert.Equal(t, []string{"id integer", "1"}, readLines(t, source, tableQuery("plain", options{})))
	}
}
