package mysql_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/testenv"
)

// Each value is "literal" or "literal => how it reads back".
var extremes = []struct {
	declared, stored string
	values           []string
}{
	{"tinyint", "smallint", []string{"-128", "127"}},
	{"tinyint(1)", "smallint", []string{"0", "2"}},
	{"tinyint unsigned", "smallint", []string{"0", "255"}},
	{"smallint", "smallint", []string{"-32768", "32767"}},
	{"smallint unsigned", "integer", []string{"65535"}},
	{"mediumint", "integer", []string{"-8388608", "8388607"}},
	{"int", "integer", []string{"-2147483648", "2147483647"}},
	{"int(12) zerofill", "bigint", []string{"7", "4294967295"}},
	{"bigint", "bigint", []string{"-9223372036854775808", "9223372036854775807"}},
	{"bigint unsigned", "decimal(20,0)", []string{"0", "18446744073709551614", "18446744073709551615"}},
	{"bit(1)", "boolean", []string{"0 => false", "1 => true"}},
	{"bit(31)", "integer", []string{"49", "2147483647"}},
	{"bit(32)", "bigint", []string{"4294967295"}},
	{"bit(64)", "decimal(20,0)", []string{"1", "18446744073709551615"}},
	{"year", "smallint", []string{"0", "1901", "2155"}},
	{"float", "real", []string{"-3.4028234e38 => -3.4028235e+38", "0.1", "1.2345678"}},
	{"double", "double precision", []string{"0.30000000000000004", "1.7976931348623157e+308"}},
	{"decimal(12,2)", "decimal(12,2)", []string{"-9999999999.99", "-0.01", "0.00"}},
	{"decimal(6,2) zerofill", "decimal(6,2)", []string{"0.50", "12.00"}},
	{"decimal(18,18)", "decimal(18,18)", []string{"0.999999999999999999"}},
	{"decimal(38,0)", "decimal(38,0)", []string{"-" + strings.Repeat("9", 38), strings.Repeat("9", 38)}},
	{"decimal(50,2)", "decimal(38,2)", []string{"1.50"}},
	{"date", "date", []string{"'0000-03-01' => 0001-03-01 BC", "'1582-10-10'", "'2000-02-29'", "'9999-12-31'"}},
	{"datetime(6)", "timestamp", []string{"'1000-01-01 00:00:00'", "'1969-12-31 23:59:59.5'", "'9999-12-31 23:59:59.999999'"}},
	{"timestamp(6) null", "timestamptz", []string{"'1970-01-01 00:00:01' => 1970-01-01 00:00:01+00", "'2038-01-19 03:14:07.000001' => 2038-01-19 03:14:07.000001+00"}},
	{"time(6)", "interval", []string{"'-838:59:59'", "'-00:00:00.05'", "'00:00:00'", "'838:59:58.000001'"}},
	{"enum('sad', 'ok')", "text", []string{"'ok'", "'sad'"}},
	{"set('a', 'b')", "text", []string{"''", "'b,a' => a,b"}},
	{"json", byServer("text", "json"), []string{`'{"a": [1.5, null]}'`}},
	{"char(5)", "text", []string{"''", "'ab'"}},
	{"varchar(9) charset latin1", "text", []string{"'A'", "'a'", "'a '", "'ä€'"}},
	{"text", "text", []string{`'a\0b' => a` + "\x00b", `'it''s \\' => it's \`, "'😀'"}},
	{"binary(2)", "bytea", []string{`x'ff' => \xff00`}},
	{"blob", "bytea", []string{`x'' => \x`, `x'00ff' => \x00ff`}},
	{byServer("uuid", "char(36)"), "text", []string{"'123e4567-e89b-12d3-a456-426614174000'"}},
	{byServer("inet6", "varchar(39)"), "text", []string{"'2001:db8::1'"}},
	{"point", "bytea", []string{`point(1, 2) => \x000000000101000000000000000000f03f0000000000000040`}},
}

func TestEveryTypeIsExactAndCanBeFilteredBy(t *testing.T) {
	db := testenv.MariaDB(t)
	source := openSource(t, db.URL, 1)
	for n, c := range extremes {
		t.Run(c.declared, func(t *testing.T) {
			table := fmt.Sprint("t", n)
			script := fmt.Sprintf("create table %s (id int primary key, v %s); insert into %[1]s values (99, null)", table, c.declared)
			var expected []string
			for i, value := range c.values {
				literal, reads, differs := strings.Cut(value, " => ")
				if !differs {
					reads = strings.Trim(literal, "'")
				}
				script, expected = script+fmt.Sprintf(", (%d, %s)", i, literal), append(expected, reads)
			}
			db.Exec(t, script)
			for _, q := range []sources.Query{{Table: table}, {SQL: "select * from " + table + "; "}} {
				q.Columns = []string{"v"}
				description, err := source.Describe(t.Context(), q)
				require.NoError(t, err)
				assert.Equal(t, c.stored, description.Schema[0].Type.String())
				assert.Equal(t, append(expected, null), firstColumn(readRows(t, source, q)))

				distinct, err := source.Distinct(t.Context(), q, model.Partition{Column: "v", By: model.ByValue}, "", 10)
				require.NoError(t, err)
				assert.Equal(t, expected, distinct)

				q.Filter = parts.In("v", expected[len(expected)-1])
				assert.Equal(t, expected[len(expected)-1:], firstColumn(readRows(t, source, q)))
				q.Filter = parts.Not(parts.In("v", expected[0]))
				assert.Equal(t, append(expected[1:], null), firstColumn(readRows(t, source, q)))
			}
		})
	}
}

func TestRandomTimestampsAndDecimalsMatchTheServersOutput(t *testing.T) {
	db, random := testenv.MariaDB(t), rand.New(rand.NewPCG(8, 1))
	values := make([]string, 2000)
	for i := range values {
		at := time.Date(1+random.IntN(9998), 1, 1+random.IntN(366), 0, 0, random.IntN(86400), 1000, time.UTC)
		values[i] = fmt.Sprintf("(%d, '%s', '%s', %d.%d, %d.%d)", i, at.Format(time.DateOnly), at.Format("2006-01-02 15:04:05.999999"),
			random.Int64N(2e13)-1e13, random.IntN(1e4), int64(random.Uint64())>>random.IntN(64), random.Int64N(1e18))
	}
	db.Exec(t, "create table t (id int primary key, d date, at datetime(6), small decimal(18,4), big decimal(38,18)); insert into t values "+strings.Join(values, ","))
	assert.Equal(t, db.Rows(t, "select * from t"), readRows(t, openSource(t, db.URL, 1), sources.Query{Table: "t"}))
}

func TestValueThatCannotBeStoredNamesItsColumnAndCastsThatWork(t *testing.T) {
	db := testenv.MariaDB(t)
	source := openSource(t, db.URL, 1)
	remedyPattern := regexp.MustCompile(`cast\(.*? as char\)|if\(month.*, null\)`)
	for n, c := range [][2]string{
		{"date not null", "0000-00-00"}, {"datetime", "0000-00-00 00:00:00"}, {"timestamp null", "0000-00-00 00:00:00"}, {"date", "2024-00-10"},
		{"decimal(65,0)", strings.Repeat("7", 60)}, {"decimal(65,30)", strings.Repeat("7", 30) + "." + strings.Repeat("7", 30)},
	} {
		table := fmt.Sprint("t", n)
		db.Exec(t, fmt.Sprintf("set sql_mode = ''; create table %s (`odd one` %s); insert into %[1]s values ('%[3]s')", table, c[0], c[1]))
		_, _, err := sources.ReadAll(t.Context(), source, sources.Query{Table: table}, t.TempDir())
		require.ErrorContains(t, err, `column "odd one"`)
		assert.True(t, fault.IsPermanent(err))
		casts := remedyPattern.FindAllString(err.Error(), -1)
		require.NotEmpty(t, casts, err)
		for i, cast := range casts {
			assert.Equal(t, [][]string{{[]string{c[1], null}[i]}}, readRows(t, source, sources.Query{SQL: "select " + cast + " as v from " + table}))
		}
	}
}

func TestWideDecimalInfersPrecisionAndScaleFromValues(t *testing.T) {
	db := testenv.MariaDB(t)
	db.Exec(t, "create table t (v decimal(65,30)); insert into t values (0.1), (-12345678901234567890.123456789), (null)")
	assert.Equal(t, []string{"0.100000000", "-12345678901234567890.123456789", null}, firstColumn(readRows(t, openSource(t, db.URL, 1), sources.Query{Table: "t"})))
}

func TestExpressionsAreReadExactly(t *testing.T) {
	db := testenv.MariaDB(t)
	db.Exec(t, "create table t (b bit(8), n decimal(12,2), i int unsigned); insert into t values (49, 1.25, 4294967295), (7, 2, 1)")
	rows := readRows(t, openSource(t, db.URL, 1), sources.Query{
		SQL: "select max(b) b, coalesce(min(b), max(b)) c, sum(n) s, avg(n) a, sum(i) i, count(*) n, null z, '?' q from t -- the end",
	})
	assert.Equal(t, [][]string{{"49", "7", "3.25", "1.625000", "4294967296", "2", null, "?"}}, rows)
}

func TestRowLongerThanAPacketIsReadCompletely(t *testing.T) {
	db := testenv.MariaDB(t)
	const fillsOnePacket = 1<<24 - 1 - 6
	rows := readRows(t, openSource(t, db.URL, 1), sources.Query{SQL: fmt.Sprintf("select repeat('x', %d + seq) v from %s", fillsOnePacket-1, sequenceSQL(2))})
	require.Len(t, rows, 2)
	for i, row := range rows {
		assert.Equal(t, fillsOnePacket+i, strings.Count(row[0], "x"))
	}
}

func TestFilterByValuesThatNoColumnHolds(t *testing.T) {
	db := testenv.MariaDB(t)
	db.Exec(t, "create table t (at timestamp null, name varchar(9) charset latin1, f double, key(at)); insert into t values ('2024-01-01', '??', 1)")
	source := openSource(t, db.URL, 1)
	for expected, filters := range [][]parts.Filter{{
		parts.In("name", "日本"), parts.In("f", "NaN"), parts.In("at"), parts.Compare("at", parts.OpGreaterOrEqual, "infinity"),
		parts.Compare("at", parts.OpLess, "0044-03-15 00:00:00+00 BC"),
	}, {
		parts.Not(parts.In("name", "日本")), parts.Compare("f", parts.OpGreater, "-Infinity"),
		parts.Compare("at", parts.OpLess, "12000-01-01 00:00:00+00"), parts.Compare("at", parts.OpGreater, "1900-01-01 00:00:00+00"),
		parts.Compare("at", parts.OpLess, "2100-01-01 00:00:00+00"),
	}} {
		for _, filter := range filters {
			assert.Len(t, readRows(t, source, sources.Query{Table: "t", Filter: filter}), expected, filter.SQL())
		}
	}
	_, _, err := sources.ReadAll(t.Context(), source, sources.Query{Table: "t", Filter: parts.In("f", "1 or true")}, t.TempDir())
	assert.ErrorContains(t, err, `column "f"`)
}
