package files_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/sources"
)

// encodeParquet returns a file with types that DuckDB cannot write.
func encodeParquet(t *testing.T, rowsJSON string, fields ...arrow.Field) string {
	table, err := array.TableFromJSON(memory.DefaultAllocator, arrow.NewSchema(fields, nil), []string{rowsJSON})
	require.NoError(t, err)
	var data bytes.Buffer
	require.NoError(t, pqarrow.WriteTable(table, &data, 1000, nil, pqarrow.DefaultWriterProps()))
	return data.String()
}

// encodeINT96 returns a file with the column t, as Spark and Hive write it. If isList is set, each
// row is a list of one timestamp.
func encodeINT96(t *testing.T, isList bool, timestamps ...time.Time) string {
	const secondsPerDay, unixJulianDay = 86_400, 2_440_588
	values, definitionLevels := make([]parquet.Int96, len(timestamps)), make([]int16, len(timestamps))
	for i, timestamp := range timestamps {
		binary.LittleEndian.PutUint64(values[i][:], uint64(timestamp.Unix()%secondsPerDay*1e9)+uint64(timestamp.Nanosecond()))
		binary.LittleEndian.PutUint32(values[i][8:], uint32(timestamp.Unix()/secondsPerDay+unixJulianDay))
		definitionLevels[i] = 1
	}
	repetition := parquet.Repetitions.Optional
	if isList {
		repetition = parquet.Repetitions.Repeated
	}
	root, err := schema.NewGroupNode("schema", parquet.Repetitions.Required, schema.FieldList{schema.NewInt96Node("t", repetition, -1)}, -1)
	require.NoError(t, err)
	var data bytes.Buffer
	writer := file.NewParquetWriter(&data, root)
	group, err := writer.AppendRowGroupChecked()
	require.NoError(t, err)
	column, err := group.NextColumn()
	require.NoError(t, err)
	_, err = column.(*file.Int96ColumnChunkWriter).WriteBatch(values, definitionLevels, make([]int16, len(values)))
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	return data.String()
}

func TestParquetNanosecondsAreExactOrAnErrorWhoseRemediesWork(t *testing.T) {
	const exact, inexact = "2026-01-01 10:00:00.123456", "2026-01-01 10:00:00.123456789"
	encodeINT64 := func(zone string) func(string) string {
		return func(value string) string {
			if zone != "" {
				value += "Z"
			}
			return encodeParquet(t, `[{"t":"`+value+`"}]`, arrow.Field{Name: "t", Type: &arrow.TimestampType{Unit: arrow.Nanosecond, TimeZone: zone}})
		}
	}
	for name, c := range map[string]struct {
		encode       func(value string) string
		kind, offset string
	}{
		"local": {encodeINT64(""), "timestamp", ""},
		"UTC":   {encodeINT64("UTC"), "timestamptz", "+00"},
		"INT96": {func(value string) string {
			timestamp, err := time.Parse(time.DateTime, value)
			require.NoError(t, err)
			return encodeINT96(t, false, timestamp)
		}, "timestamp", ""},
	} {
		source, header, microseconds := newDirSource(t, "t/1.parquet", c.encode(exact)), "t "+c.kind, exact+c.offset
		for _, o := range []options{{}, declareTypes("t", c.kind)} {
			assert.Equal(t, []string{header, microseconds}, readLines(t, source, tableQuery("t/1.parquet", o)), name)
			writeFile(t, source, "t/2.parquet", c.encode(inexact))
			assert.Contains(t, requirePermanentError(t, source, tableQuery("t", o)), `t/2.parquet: column "t": "`+inexact+c.offset+`" has digits beyond microseconds`, name)
		}
		assert.Equal(t, []string{header, microseconds, microseconds}, readLines(t, source, tableQuery("t", declareTypes("t", c.kind+"(6)"))), name)
		assert.Equal(t, []string{"t text", microseconds, inexact + c.offset}, readLines(t, source, tableQuery("t", declareTypes("t", "text"))), name)
	}

	lastDay := time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC)
	source := newDirSource(t, "far.parquet", encodeINT96(t, false, lastDay), "list.parquet", encodeINT96(t, true, lastDay.Add(1)))
	assert.Equal(t, []string{"t timestamp", "9999-12-31 00:00:00"}, readLines(t, source, tableQuery("far", options{})))
	assert.Contains(t, requirePermanentError(t, source, tableQuery("list", options{})), `list.parquet: column "t"`)
	assert.Contains(t, readLines(t, source, tableQuery("list", declareTypes("t", "text")))[1], "00:00:00.000000001")
}

func TestParquetColumnWhoseTypeDiffersBetweenFiles(t *testing.T) {
	for _, c := range []struct{ first, second, declared, expected, expectedError string }{
		{first: "5::bigint", second: "0.5::double", expected: "double precision|0.5|5"},
		{first: "0.1::decimal(4,1)", second: "0.5::float", expected: "double precision|0.1|0.5"},
		{first: "5::bigint", second: "1e16::double", declared: "bigint", expected: "bigint|10000000000000000|5"},
		{first: "9007199254740993", second: "1e-5::double", expectedError: `t/1.parquet: column "q": "9007199254740993" is not exactly a double`},
		{first: "9007199254740993", second: "1e-5::double", declared: "decimal", expected: "decimal(38,5)|0.00001|9007199254740993.00000"},
		{first: "9007199254740993", second: "0.5::double", declared: "text", expected: "text|0.5|9007199254740993"},
		{first: "5::bigint", second: "0.5::double", declared: "bigint", expectedError: `t/2.parquet: column "q": "0.5"`},
		{first: "5::decimal(38,0)", second: "0.25::decimal(38,2)", expected: "decimal(18,2)|0.25|5.00"},
		{first: "5", second: "date '2026-01-01'", expectedError: `column "q" is INTEGER in t/1.parquet and DATE in t/2.parquet`},
		{first: "5", second: "date '2026-01-01'", declared: "text", expected: "text|2026-01-01|5"},
		{first: "{'a': 1}", second: "{'b': 2, 'a': 3}", expected: `json|{"a":1,"b":null}|{"a":3,"b":2}`},
	} {
		source, q := newDirSource(t), tableQuery("t", options{})
		writeParquet(t, source, "t/1.parquet", "select 1 as id, "+c.first+" as q")
		writeParquet(t, source, "t/2.parquet", "select "+c.second+" as Q, 2 as id")
		if q.Columns = []string{"q"}; c.declared != "" {
			q.Reading.FileOptions = declareTypes("q", c.declared)
		}
		if c.expectedError == "" {
			assert.Equal(t, "q "+c.expected, strings.Join(readLines(t, source, q), "|"), c)
			continue
		}
		assert.Contains(t, requirePermanentError(t, source, q), c.expectedError)
		assert.Equal(t, []string{"id integer", "1", "2"}, readLines(t, source, sources.Query{Table: "t", Exclude: []string{"q"}}), c)
	}
}

func TestParquetDecimalsOfOver38DigitsAreExact(t *testing.T) {
	encode := func(precision, scale int32, rowsJSON string) string {
		return encodeParquet(t, rowsJSON,
			arrow.Field{Name: "s", Type: arrow.StructOf(arrow.Field{Name: "a", Type: arrow.PrimitiveTypes.Int32, Nullable: true}, arrow.Field{Name: "b", Type: arrow.PrimitiveTypes.Int32, Nullable: true}), Nullable: true},
			arrow.Field{Name: "id", Type: arrow.PrimitiveTypes.Int32},
			arrow.Field{Name: "d", Type: &arrow.Decimal256Type{Precision: precision, Scale: scale}, Nullable: true})
	}
	var rows []string
	for id := range 5000 {
		rows = append(rows, fmt.Sprintf(`{"id":%d,"d":"%[1]d.00"}`, id))
	}
	long := strings.Repeat("7", 37) + ".25"
	source := newDirSource(t, "small.parquet", encode(39, 2, `[{"id":1,"d":"1.50"},{"id":2},{"id":3,"d":"-0.05"}]`),
		"bignumeric.parquet", encode(76, 38, `[{"id":1,"d":"1500.5"}]`), "long.parquet", encode(39, 2, `[{"id":1,"d":"`+long+`"}]`),
		"many.parquet", encode(39, 2, "["+strings.Join(rows, ",")+"]"))
	readValues := func(q sources.Query) string {
		q.Columns = []string{"id", "d"}
		return strings.TrimPrefix(strings.Join(readLines(t, source, q), " "), "id integer|d ")
	}
	assert.Equal(t, "decimal(18,2) 1|1.50 2|∅ 3|-0.05", readValues(tableQuery("small", options{})))
	assert.Equal(t, "decimal(9,3) 1|1.500 2|∅ 3|-0.050", readValues(tableQuery("small", declareTypes("d", "decimal(9,3)"))))
	assert.Equal(t, "decimal(18,1) 1|1500.5", readValues(tableQuery("bignumeric", options{})))
	assert.Equal(t, "text 1|"+long, readValues(tableQuery("long", options{})))
	assert.Equal(t, "decimal(18,2) 4999|4999.00", readValues(sources.Query{Table: "many", Where: "id <> d or id = 4999"}))
}
