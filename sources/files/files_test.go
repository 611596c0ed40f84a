package files_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/sources/files"
)

func TestFilesAreMatchedByName(t *testing.T) {
	source := newDirSource(t, "a_1.csv", "id,name\n1,x\n", "a_2.csv.gz", gzipped(t, "extra;Name;id\n0,5;y;2\n"), "a_3.csv", "", "b.csv", "id\n9\n")
	assert.Equal(t, []string{"id bigint|name text|extra decimal(18,1)", "1|x|∅", "2|y|0.5"}, readLines(t, source, tableQuery("a_*", options{})))
}

func TestTableIsAFileAStemADirectoryOrAGlob(t *testing.T) {
	source := newDirSource(t, "Order Lines.csv", "v\na\n", "odd[1].csv", "v\nb\n", "odd1.csv", "v\nc\n", "data.txt", "v\nd\n",
		"log/1.csv", "v\ne\n", "log/old/2.csv", "v\nf\n", "log/_temporary/3.csv", "v\ng\n", "log/.4.csv", "v\nh\n", "log/README", "i")
	for name, expected := range map[string]string{
		"Order Lines.csv": "a", `"Order Lines"`: "a", "order lines": "a", "odd[1].csv": "b", "odd[0-9].csv": "c", "data.txt": "d",
		"log": "e f", "./log/": "e f", "log/*.csv": "e", "log/**/*.csv": "e f", "**/2.csv": "f",
	} {
		assert.Equal(t, expected, strings.Join(readLines(t, source, tableQuery(name, options{}))[1:], " "), name)
	}
	for name, expected := range map[string]string{
		"logs": `did you mean "log"`, "*.parquet": "no file matches", "../x.csv": "outside the source's directory", "/x.csv": "outside the source's directory", "a[": "not closed",
	} {
		assert.Contains(t, requirePermanentError(t, source, tableQuery(name, options{})), expected)
	}
	tables, err := source.Tables(t.Context())
	require.NoError(t, err)
	var names []string
	for _, table := range tables {
		names = append(names, table.Name)
	}
	assert.Equal(t, []string{"Order Lines", "log", "odd1", "odd[1]"}, names)

	one := openSource(t, files.Config{Location: filepath.Join(source.Location, "odd1.csv")})
	assert.Equal(t, []string{"v text", "c"}, readLines(t, one, tableQuery("odd1", options{})))
	assert.Contains(t, requirePermanentError(t, one, tableQuery("data.txt", options{})), "no table")
}

func TestJSONPreservesTypesAndPrecision(t *testing.T) {
	objects := []string{
		`{"id": 1, "zip": "123", "n": 12345678901234567890.123456789, "at": "2024-01-01T10:00:00Z", "tags": {"a": 1.50}, "a/b": "\"x\": 1.5,"}`,
		`{"n": 0.1, "id": 2, "zip": "", "at": null, "tags": [], "late": true}`,
	}
	expected := []string{
		"id bigint|zip text|n decimal(38,9)|at timestamptz|tags json|a/b text|late boolean",
		`1|123|12345678901234567890.123456789|2024-01-01 10:00:00+00|{"a":1.50}|"x": 1.5,|∅`, "2||0.100000000|∅|[]|∅|true",
	}
	source := newDirSource(t, "lines.jsonl", "\ufeff"+strings.Join(objects, "\r\n\r\n"), "list.json", "[\n"+strings.Join(objects, ",\n")+"]",
		"packed.ndjson.gz", gzipped(t, strings.Join(objects, "\n")))
	for _, name := range []string{"lines", "list", "packed"} {
		assert.Equal(t, expected, readLines(t, source, tableQuery(name, options{})), name)
	}
}

func TestJSONTextThatLooksLikeAMemberStaysText(t *testing.T) {
	source := newDirSource(t, "t.jsonl", `{"a":": 1.5,","b\\":0.12345678901234567890,"c":2.5e3,"d":"x,"}`)
	assert.Equal(t, []string{`a text|b\ decimal(38,20)|c decimal(18,1)|d text`, ": 1.5,|0.12345678901234567890|2500.0|x,"},
		readLines(t, source, tableQuery("t", options{})))
}

func TestBadJSONNamesItsFileAndLine(t *testing.T) {
	for third, cause := range map[string]string{
		`{"a": `: "is not one whole JSON object", `[1]`: "is not a JSON object", "{\"a\": \"\xe4\"}": "is not UTF-8", `{"a": "x"}`: `column "a"`,
	} {
		source := newDirSource(t, "t.jsonl", "{\"a\": 1}\n\n"+third+"\n{\"a\": 2}\n")
		assert.Contains(t, requirePermanentError(t, source, tableQuery("t", options{Columns: map[string]string{"a": "integer"}})), "t.jsonl:3: "+cause)
	}
}

func writeParquet(t *testing.T, source *files.Source, name, rows string) {
	writeFile(t, source, name, "")
	_, err := sharedEngine(t).DB().Exec("copy (" + rows + ") to " + sqltext.String(filepath.Join(source.Location, name)) + " (format parquet)")
	require.NoError(t, err)
}

func TestParquetPreservesTypesAndAddsPartitionColumns(t *testing.T) {
	source := newDirSource(t, "sales/_SUCCESS", "")
	writeParquet(t, source, "sales/year=2024/0.parquet", "select 1 as id, '007' as code, 1.5::decimal(4,1) as n, [1, 2] as list")
	writeParquet(t, source, "sales/year=2025/0.parquet", "select 2.25::decimal(9,2) as n, 5000000000 as id, '8' as code")
	assert.Equal(t, []string{
		"id bigint|code text|n decimal(9,2)|list integer[]|year bigint", "1|007|1.50|{1,2}|2024", "5000000000|8|2.25|∅|2025",
	}, readLines(t, source, tableQuery("sales", options{})))

	q := tableQuery("sales", options{Columns: map[string]string{"code": "integer", "id": "text"}})
	q.Columns, q.Filter = []string{"code", "id"}, parts.In("year", "2024")
	assert.Equal(t, []string{"code integer|id text", "7|1"}, readLines(t, source, q))

	writeFile(t, source, "cut.parquet", "PAR1 and no more")
	assert.Contains(t, requirePermanentError(t, source, tableQuery("cut", options{})), "cut.parquet")
}

func TestStampChangesExactlyWhenRowsMayChange(t *testing.T) {
	source := newDirSource(t, "1.csv", "a\nx\n")
	stamp := func(o options) string {
		described, err := source.Describe(t.Context(), tableQuery("*.csv", o))
		require.NoError(t, err)
		return described.Stamp
	}
	first := stamp(options{})
	writeFile(t, source, "1.csv", "a\nx\n")
	writeFile(t, source, "other.txt", "a\n")
	assert.Equal(t, first, stamp(options{}))
	stamps := map[string]bool{first: true, stamp(options{Nulls: []string{"x"}}): true}
	long := strings.Repeat(strings.Repeat("x", 1023)+"\n", 5000)
	for _, change := range [][2]string{{"1.csv", "a\ny\n"}, {"2.csv", "a\n"}, {"2.csv", "a\ny\n" + long}, {"2.csv", "a\nz\n" + long}} {
		writeFile(t, source, change[0], change[1])
		stamps[stamp(options{})] = true
	}
	assert.Len(t, stamps, 6)

	recent, err := source.Describe(t.Context(), sources.Query{Table: "1.csv", Where: "a > cast(current_date as text)"})
	require.NoError(t, err)
	assert.Empty(t, recent.Stamp)
}

func TestDigestOfLargeFilesDependsOnContentAndQuery(t *testing.T) {
	source, long := newDirSource(t), strings.Repeat(strings.Repeat("x", 1023)+"\n", 5000)
	digest := func(first, where string) uint64 {
		writeFile(t, source, "t.csv", "a\n"+first+"\n"+long)
		_, written, err := sources.ReadAll(t.Context(), source, sources.Query{Table: "t", Where: where}, t.TempDir())
		require.NoError(t, err)
		sum, known := parts.Digest(written)
		require.True(t, known)
		return sum
	}
	first := digest("y", "")
	assert.Equal(t, first, digest("y", ""))
	assert.NotEqual(t, first, digest("z", ""))
	assert.NotEqual(t, first, digest("y", "a <> 'y'"))
}

func TestNewProcessDescribesUnchangedFilesWithoutAnEngine(t *testing.T) {
	source := newDirSource(t, "t.csv", clean)
	first, err := source.Describe(t.Context(), tableQuery("t", options{}))
	require.NoError(t, err)
	restarted := files.Open(files.Config{Location: source.Location, MemoDir: source.MemoDir})
	again, err := restarted.Describe(t.Context(), tableQuery("t", options{}))
	require.NoError(t, err)
	assert.Equal(t, first, again)
	require.NoError(t, restarted.Close())
}

func TestReadFailsIfAFileChangesButNotIfOneIsAdded(t *testing.T) {
	source := newDirSource(t, "1.csv", "a\n1\n", "2.csv", "a\n2\n")
	snapshot, err := source.Split(t.Context(), tableQuery("*.csv", options{}), 4)
	require.NoError(t, err)
	defer snapshot.Close()
	target := parts.Target{Dir: t.TempDir(), Schema: snapshot.Schema}
	writeFile(t, source, "3.csv", "a\n3\n")
	written, err := source.Read(t.Context(), snapshot.Chunks[0], target)
	require.NoError(t, err)
	assert.EqualValues(t, 2, parts.CountRows(written))

	for _, change := range []func(){
		func() { writeFile(t, source, "2.csv", "a\n\"half") },
		func() { require.NoError(t, os.Remove(filepath.Join(source.Location, "2.csv"))) },
	} {
		change()
		_, err = source.Read(t.Context(), snapshot.Chunks[0], target)
		require.ErrorContains(t, err, "changed while they were read")
		assert.False(t, fault.IsPermanent(err))
	}
}

func TestWhereIsOneConditionOnARow(t *testing.T) {
	source := newDirSource(t, "t.csv", clean)
	assert.Equal(t, []string{cleanRows[0], cleanRows[2]}, readLines(t, source, sources.Query{Table: "t", Where: "total < 0 -- refunds"}))
	for _, where := range []string{"id in (select 1)", "true; select 1", "true) union all (select 1", "totl < 0"} {
		assert.Contains(t, requirePermanentError(t, source, sources.Query{Table: "t", Where: where}), "where: ")
	}
}
