package engine_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
)

func fromSingleValue(value string, t parts.Type) string {
	return " from (select cast(" + engine.Literal(value, t) + " as " + t.SQL() + ") as v)"
}

func TestFilterValuesRoundTripThroughEngine(t *testing.T) {
	e := openServing(t, engine.Config{})
	for typ, values := range map[parts.Type][]string{
		{Kind: parts.Binary}:                          {`\x00ab5c`, `\x`},
		{Kind: parts.Decimal, Precision: 3, Scale: 3}: {"0.500", "-0.001"},
		{Kind: parts.Float64}:                         {"1", "0.1", "NaN", "-Infinity", "1e+20"},
		{Kind: parts.Date}:                            {"2026-03-01", "0044-03-15 BC", "infinity"},
		{Kind: parts.Timestamp}:                       {"2026-03-01 10:00:00.000001", "0044-03-15 10:00:00 BC"},
		{Kind: parts.TimestampTZ}:                     {"2026-03-01 10:00:00.25+00", "0044-03-15 10:00:00+00 BC", "-infinity"},
		{Kind: parts.Text}:                            {`it's \x00 BC`},
	} {
		for _, value := range values {
			where := engine.FilterSQL(parts.In("v", value), parts.Schema{{Name: "v", Type: typ}})
			require.Equal(t, [][]string{{value}}, queryStrings(t, e, "select "+engine.TextSQL("v", typ)+fromSingleValue(value, typ)+" where "+where))
		}
	}
}

func TestPeriodsStartInTheirZone(t *testing.T) {
	e := openServing(t, engine.Config{})
	for _, c := range []struct {
		kind                  parts.Kind
		by                    model.Grain
		zone, value, expected string
	}{
		{parts.Date, model.ByMonth, "Asia/Tokyo", "2026-03-31", "2026-03-01"},
		{parts.Timestamp, model.ByDay, "Asia/Tokyo", "2026-03-31 23:00:00", "2026-03-31 00:00:00"},
		{parts.TimestampTZ, model.ByYear, "", "1969-03-31 23:00:00+00", "1969-01-01 00:00:00+00"},
		{parts.TimestampTZ, model.ByDay, "", "infinity", "infinity"},
		{parts.TimestampTZ, model.ByMonth, "Asia/Tokyo", "2026-03-31 23:00:00+00", "2026-03-31 15:00:00+00"},
		{parts.TimestampTZ, model.ByHour, "Asia/Kolkata", "2026-03-31 23:10:00+00", "2026-03-31 22:30:00+00"},
		{parts.TimestampTZ, model.ByHour, "Europe/Paris", "2026-10-25 00:30:00+00", "2026-10-25 00:00:00+00"},
		{parts.TimestampTZ, model.ByHour, "Europe/Paris", "2026-10-25 01:30:00+00", "2026-10-25 01:00:00+00"},
		{parts.Int32, model.ByValue, "", "7", "7"},
	} {
		column := parts.Column{Name: "v", Type: parts.Type{Kind: c.kind}}
		start := engine.TextSQL(engine.PeriodStartSQL(column, c.by, c.zone), column.Type)
		require.Equal(t, [][]string{{c.expected}}, queryStrings(t, e, "select "+start+fromSingleValue(c.value, column.Type)), c)
	}
}
