package postgres_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/sources/sourcetest"
	"github.com/larder-cache/larder/testenv"
)

func TestEveryTypeReadsBackAsPostgreSQLPrintsIt(t *testing.T) {
	db, source := setUpSource(t, `create type mood as enum ('sad', 'it''s ok'); create type pair as (a int, b text);
		create domain price as numeric(8,2); create domain prices as price[]; create domain dear as price`)
	for declared, values := range map[string][]string{
		"smallint":      {"-32768", "32767"},
		"integer":       {"-2147483648", "2147483647"},
		"bigint":        {"-9223372036854775808", "9223372036854775807"},
		"numeric(38,0)": {strings.Repeat("9", 38), "-" + strings.Repeat("9", 38), "0"},
		"numeric(5,-2)": {"9999900", "-100"},
		"numeric(3,5)":  {"0.00999", "-0.00001"},
		"dear":          {"999999.99", "0.10"},
		"date":          {"1969-12-31", "0001-01-01", "9999-12-31", "infinity", "-infinity"},
		"timestamp":     {"1969-12-31 23:59:59.999999", "2026-03-01 10:00:00.0009", "infinity", "-infinity"},
		"timestamptz":   {"2026-03-01 10:00:00.25+05:30", "1800-01-01 00:00:00+00"},
		"text":          {"", "größe 😀", "a\tb\nc\\", " padded "},
		"char(5)":       {"ab", ""},
		"varchar(5)":    {"ab "},
		"bytea":         {`\x`, `\x00ff41`},
		"uuid":          {"ffffffff-0000-4000-8000-000000000001"},
		"json":          {`{"b": 1,  "a": [ ]}`, "null"},
		"jsonb":         {`{"b": 1.10,  "a": "é"}`, "null"},
		"mood":          {"it's ok"},
		"mood[]":        {`{sad,"it's ok"}`},
		"prices":        {"{1.5,NULL}"},
		"pair":          {"(,)", `(1,"a b")`},
		"float8[]":      {"{0.1,1e300,NaN}"},
		"timestamptz[]": {`{"2026-03-01 10:00+01"}`},
		"interval":      {"1 year -2 days 00:00:00.000001"},
		"time":          {"24:00", "10:00:00.5"},
		"timetz":        {"10:00+05:30"},
		"inet":          {"10.0.0.1", "10.0.0.1/8"},
		"money":         {"-1234.5"},
		"bit(3)":        {"101"},
		"int4range":     {"[1,5]", "empty"},
		"point":         {"(0.1,2)"},
		"oid":           {"4294967295"},
		`"char"`:        {"x"},
	} {
		query := "select unnest(array[" + sqltext.Strings(values) + ", null])::" + declared + " as c"
		t.Run(declared, func(t *testing.T) {
			require.Equal(t, db.Rows(t, query), readRows(t, source, sources.Query{SQL: query}))
		})
	}
}

func TestFloatsBooleansAndExtremeDatesAreReadExactly(t *testing.T) {
	_, source := setUpSource(t, "")
	schema, written, err := sources.ReadAll(t.Context(), source, sources.Query{SQL: `select 0.1::real a, 5e-324::float8 b,
		'NaN'::float8 c, '-Infinity'::real d, date '0044-03-15 BC' e, timestamp '200000-01-01 00:00:00.000001' f, true g, false h`}, t.TempDir())
	require.NoError(t, err)
	e := sourcetest.Engine(t)
	relation, err := e.OpenParts(t.Context(), written, schema, nil)
	require.NoError(t, err)
	defer relation.Close()
	found, err := e.QueryStrings(t.Context(), `select count(*)::text from `+relation.SQL+` where a = '0.1' and b = '5e-324' and isnan(c)
		and g and not h and d = '-inf' and e = '0044-03-15 (BC)' and f = '200000-01-01 00:00:00.000001'`)
	require.NoError(t, err)
	require.Equal(t, [][]string{{"1"}}, found)
}

func TestTextFormsIgnoreTheDatabasesSettings(t *testing.T) {
	db := testenv.Postgres(t)
	query := `select array[timestamptz '2026-03-01 10:00+00'] a, interval '1 day 2 hours' b, array['A'::bytea] c, array[0.1::float8 + 0.2] d, '\' e`
	expected := db.Rows(t, query)
	for _, setting := range []string{"timezone = 'Asia/Tokyo'", "datestyle = german", "intervalstyle = iso_8601",
		"bytea_output = escape", "extra_float_digits = -5", "standard_conforming_strings = off", "client_encoding = latin1"} {
		db.Exec(t, "alter database "+db.Name+" set "+setting)
	}
	require.Equal(t, expected, readRows(t, openSource(t, db.URL, 1), sources.Query{SQL: query}))
}

func TestRandomDecimalsAreReadExactly(t *testing.T) {
	db, source := setUpSource(t, "")
	random := rand.New(rand.NewPCG(3, 4))
	digits := func(maxCount int) string {
		text := make([]byte, random.IntN(maxCount+1))
		for i := range text {
			text[i] = "0000099123456789"[random.IntN(16)]
		}
		return string(text)
	}
	var columns []string
	for precision := 1; precision <= parts.MaxPrecision; precision++ {
		for _, scale := range []int{0, random.IntN(precision), precision} {
			values := []string{strings.Repeat("9", precision-scale) + "." + strings.Repeat("9", scale)}
			for range 60 {
				values = append(values, []string{"0", "-0"}[random.IntN(2)]+digits(precision-scale)+"."+digits(scale))
			}
			columns = append(columns, fmt.Sprintf("unnest(array[%s])::numeric(%d,%d) as c%d", sqltext.Strings(values), precision, scale, len(columns)))
		}
	}
	query := "select " + strings.Join(columns, ", ")
	actual := readRows(t, source, sources.Query{SQL: query})
	for _, row := range actual {
		for i, value := range row {
			// DuckDB omits the zero before the point if the precision equals the scale.
			row[i] = strings.TrimPrefix(strings.Replace(" "+strings.Replace(value, "-.", "-0.", 1), " .", "0.", 1), " ")
		}
	}
	require.Equal(t, db.Rows(t, query), actual)
}

func TestUnconstrainedNumericGetsMinimalPrecisionAndScale(t *testing.T) {
	_, source := setUpSource(t, "create table t (n numeric, none numeric); insert into t values (0.1), (-12345678901234567890.123456789), (null)")
	snapshot := splitQuery(t, source, sources.Query{Table: "t"}, 1)
	require.Equal(t, []string{"decimal(29,9)", "decimal(1,0)"}, []string{snapshot.Schema[0].Type.SQL(), snapshot.Schema[1].Type.SQL()})
	require.Equal(t, [][]string{{"0.100000000", testenv.Null}, {"-12345678901234567890.123456789", testenv.Null}, {testenv.Null, testenv.Null}},
		readSnapshotRows(t, source, snapshot))
}

func TestUnrepresentableValueErrorNamesItsColumnAndAValidCast(t *testing.T) {
	_, source := setUpSource(t, "")
	for value, cast := range map[string]string{
		"'NaN'::numeric(12,2)":     "double precision",
		"'NaN'::numeric":           "double precision",
		"'-Infinity'::numeric":     "double precision",
		"repeat('7', 60)::numeric": "text",
		"1e-50::numeric(60,55)":    "text",
		"timestamp '294276-12-31'": "text",
	} {
		message := requirePermanentError(t, source, sources.Query{SQL: "select " + value + " as ratio"})
		require.Contains(t, message, `column "ratio"`)
		require.Contains(t, message, "cast it to "+cast)
		require.Len(t, readRows(t, source, sources.Query{SQL: "select (" + value + ")::" + cast + " as ratio"}), 1)
	}
}

func TestFinalPartsRejectInfiniteTimes(t *testing.T) {
	_, source := setUpSource(t, "")
	for _, value := range []string{"date 'infinity'", "timestamp '-infinity'", "timestamptz 'infinity'"} {
		snapshot := splitQuery(t, source, sources.Query{SQL: "select " + value + " as until"}, 1)
		_, err := source.Read(t.Context(), snapshot.Chunks[0], parts.Target{Dir: t.TempDir(), Schema: snapshot.Schema, Final: true})
		require.ErrorContains(t, err, `column "until"`)
		require.True(t, fault.IsPermanent(err))
	}
}

func TestReadWidensToTheTargetAndNeverRounds(t *testing.T) {
	_, source := setUpSource(t, "create table t as select 7::smallint i, -1.25::numeric(5,2) n")
	readAs := func(precision, scale int) (parts.Schema, []parts.Part, error) {
		snapshot := splitQuery(t, source, sources.Query{Table: "t"}, 1)
		snapshot.Schema[0].Type, snapshot.Schema[1].Type = parts.Type{Kind: parts.Int64}, parts.Type{Kind: parts.Decimal, Precision: precision, Scale: scale}
		written, err := readChunks(t, source, snapshot)
		return snapshot.Schema, written, err
	}
	schema, written, err := readAs(30, 7)
	require.NoError(t, err)
	require.Equal(t, [][]string{{"7", "-1.2500000"}}, sourcetest.Rows(t, schema, written))
	for _, narrow := range [][2]int{{5, 1}, {2, 2}} {
		_, _, err = readAs(narrow[0], narrow[1])
		require.ErrorContains(t, err, `column "n": -1.25 does not fit`)
	}
}

func TestRowsOfFiveMegabytesNeedLittleMemory(t *testing.T) {
	_, source := setUpSource(t, "")
	const rows = 60
	snapshot := splitQuery(t, source, sources.Query{SQL: fmt.Sprintf("select n, repeat(repeat(md5(n::text), 1024), 160) body from generate_series(1, %d) n", rows)}, 1)
	live := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before, peak := live(), int64(0)
	written, err := source.Read(t.Context(), snapshot.Chunks[0], parts.Target{Dir: t.TempDir(), Schema: snapshot.Schema, OnRowsWritten: func(int64) { peak = max(peak, live()) }})
	require.NoError(t, err)
	require.EqualValues(t, rows, parts.CountRows(written))
	require.Greater(t, written[0].Bytes, int64(5<<20))
	require.Less(t, peak-before, int64(100<<20))
}
