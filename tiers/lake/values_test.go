package lake_test

import (
	"strings"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers/tiertest"
)

func decimalColumn(name string, precision, scale int) parts.Column {
	return parts.Column{Name: name, Type: parts.Type{Kind: parts.Decimal, Precision: precision, Scale: scale}}
}

var everyKind = parts.Schema{
	tiertest.Column("id", parts.Int64), tiertest.Column("flag", parts.Bool), tiertest.Column("small", parts.Int32),
	tiertest.Column("single", parts.Float32), tiertest.Column("twice", parts.Float64),
	decimalColumn("price", 9, 2), decimalColumn("total", 18, 4), decimalColumn("wide", 29, 9),
	tiertest.Column("born", parts.Date), tiertest.Column("wall", parts.Timestamp), tiertest.Column("instant", parts.TimestampTZ),
	tiertest.Column("note", parts.Text), tiertest.Column("raw", parts.Binary), tiertest.Column("token", parts.UUID),
}

var everyKindRows = [][]string{
	{
		"-9223372036854775807", "false", "-2147483648", "-1.5", "-Infinity", "-9999999.99", "-0.0001", "-12345678901234567890.123456789",
		"1900-01-01", "1969-12-31 23:59:59.999999", "1969-12-31 23:59:59.999999+00", "", `\x`, "00000000-0000-0000-0000-000000000000",
	},
	{
		"1", "true", "0", "0.1", "0.30000000000000004", "1.28", "0.0000", "0.000000001",
		"2026-03-01", "2026-03-01 10:00:00.0009", "2026-03-01 10:00:00.0009+00", "größe\t'\"", `\x00ff5c`, "7fffffff-0000-4000-8000-000000000001",
	},
	{
		"9223372036854775807", "true", "2147483647", "NaN", "NaN", "9999999.99", "99999999999999.9999", "99999999999999999999.999999999",
		"9999-12-31", "2200-12-31 23:59:59.999999", "2200-12-31 23:59:59.999999+00", strings.Repeat("é", 300), `\xffff`, "ffffffff-0000-4000-8000-000000000001",
	},
	append([]string{"2"}, strings.Fields(strings.Repeat(tiertest.Null+" ", 13))...),
}

// edgeCasePartitions are rows of an id and a text. The first text is NULL, and Delta cannot write
// the last two as partition values.
var edgeCasePartitions = [][]string{
	{"0", tiertest.Null}, {"1", "a"}, {"2", "A"}, {"3", "a/b=c%20 d"}, {"4", "../.."}, {"5", "null"}, {"6", " "}, {"7", "größe 😀'\"\\\n"},
	{"8", strings.Repeat("é", 300) + "a"}, {"9", strings.Repeat("é", 300) + "b"}, {"10", strings.Repeat("x", 5000)},
	{"11", ""}, {"12", "__HIVE_DEFAULT_PARTITION__"},
}
