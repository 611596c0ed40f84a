package udf

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/query/pg"
)

var valueFunctions = []*function{
	boolUDF("raise", func(a args) (bool, error) {
		if a.flag(0) {
			return false, pg.Errorf(a.text(1), "%s", a.text(2))
		}
		return false, nil
	}),
	textUDF("variance", computeVariance),
	textUDF("round", roundNumeric),
	textUDF("width_bucket", findBucket),
	textUDF("char_code", func(a args) (string, error) { return strconv.Itoa(int(int8(pg.ParseByteChar(a.text(0))))), nil }),
	textUDF("char", func(a args) (string, error) {
		if code := a.integer(0); code < math.MinInt8 || code > math.MaxInt8 {
			return "", pg.Errorf(pg.OutOfRange, `"char" out of range: %d`, code)
		}
		return pg.FormatByteChar(byte(a.integer(0))), nil
	}),
	textUDF("input", func(a args) (string, error) {
		t, _ := pg.TypeByName(a.text(1))
		zone, err := a.zone(2)
		if err != nil {
			return "", err
		}
		return pg.Input(a.text(0), t, zone)
	}),
	textUDF("open_numeric", func(a args) (string, error) {
		return pg.Input(a.text(0), pg.Type{Kind: pg.Numeric, Precision: parts.MaxPrecision, Scale: pg.DefaultScale, VariableScale: true}, nil)
	}),
	textUDF("output", func(a args) (string, error) {
		switch value := a[0].(type) {
		case float32:
			return string(pg.AppendFloat(nil, float64(value), 32)), nil
		case float64:
			return string(pg.AppendFloat(nil, value, 64)), nil
		}
		return string(a.span(0).Append(nil)), nil
	}),
	textUDF("approximate", func(a args) (string, error) { return string(pg.AppendApproximate(nil, a[0].(float64), a.flag(1))), nil }),
	textUDF("money", func(a args) (string, error) { return pg.FormatMoney(a.text(0)), nil }),
	listUDF("array", func(a args) ([]*string, error) { return pg.ParseArray(a.text(0)) }),
	textUDF("array_text", func(a args) (string, error) { return pg.FormatArray(a.texts(0)), nil }),
	textUDF("record", formatRecord),
	textUDF("inet_text", func(a args) (string, error) {
		prefix, err := pg.ParseAddress(a.text(0))
		return prefix.String(), err
	}),
	// Networks sort by their bits, each before its subnets.
	textUDF("inet_order", func(a args) (string, error) {
		prefix, err := pg.ParseAddress(a.text(0))
		if err != nil {
			return "", err
		}
		var bits strings.Builder
		for _, octet := range prefix.Addr().AsSlice() {
			fmt.Fprintf(&bits, "%08b", octet)
		}
		return fmt.Sprintf("%03d%s %s", bits.Len(), bits.String()[:prefix.Bits()], bits.String()), nil
	}),
	boolUDF("inet_within", func(a args) (bool, error) {
		inner, err := pg.ParseAddress(a.text(0))
		if err != nil {
			return false, err
		}
		outer, err := pg.ParseAddress(a.text(1))
		return outer.Contains(inner.Addr()) && (inner.Bits() > outer.Bits() || (a.flag(2) && inner.Bits() == outer.Bits())), err
	}),
}

func formatRecord(a args) (string, error) {
	fields := make([]string, len(a.texts(0)))
	for i, field := range a.texts(0) {
		switch {
		case field == nil:
		case *field == "" || strings.ContainsAny(*field, "(),\"\\ \t\n\r"):
			fields[i] = `"` + strings.NewReplacer(`"`, `""`, `\`, `\\`).Replace(*field) + `"`
		default:
			fields[i] = *field
		}
	}
	return "(" + strings.Join(fields, ",") + ")", nil
}

var timeFunctions = []*function{
	textUDF("moment", func(a args) (string, error) {
		micros, zone, err := a.timestamp(0, 1)
		return string(pg.AppendTimestamp(nil, micros, pg.Kind(a.integer(1)), zone)), err
	}),
	textUDF("zone", func(a args) (string, error) {
		zone, err := pg.LoadZoneOrAbbreviation(a.text(0))
		if err != nil {
			return "", err
		}
		return zone.String(), nil
	}),
	intervalUDF("interval", func(a args) (pg.Span, error) { return pg.ParseSpan(a.text(0), "second") }),
	intervalUDF("interval_truncate", func(a args) (pg.Span, error) { return a.span(0).Truncate(a.text(1)) }),
	intervalUDF("interval_scale", func(a args) (pg.Span, error) {
		factor := a[1].(float64)
		switch {
		case !a.flag(2):
			return a.span(0).Scale(func(x float64) float64 { return x * factor })
		case factor == 0:
			return pg.Span{}, pg.Errorf(pg.DivisionByZero, "division by zero")
		}
		return a.span(0).Scale(func(x float64) float64 { return x / factor })
	}),
	intervalUDF("interval_justify", func(a args) (pg.Span, error) { return justifyInterval(a.span(0), a.flag(1), a.flag(2)) }),
	intervalUDF("interval_between", interpolateInterval),
	listUDF("series", generateSeries),
}

// timestamp parses the argument at valueIndex. Its kind is at kindIndex, followed by the session
// time zone.
func (a args) timestamp(valueIndex, kindIndex int) (int64, *time.Location, error) {
	zone, err := a.zone(kindIndex + 1)
	if err != nil {
		return 0, time.UTC, err
	}
	micros, err := pg.ParseTimestamp(a.text(valueIndex), pg.Kind(a.integer(kindIndex)), time.UTC)
	return micros, zone, err
}

// justifyInterval carries time into days, days into months, or both, and gives the fields the same
// sign.
func justifyInterval(s pg.Span, carriesHours, carriesDays bool) (pg.Span, error) {
	months, days, micros := int64(s.Months), int64(s.Days), s.Micros
	if carriesDays {
		months, days = 0, days+30*months
	}
	if carriesHours {
		days, micros = days+micros/pg.Day, micros%pg.Day
		if days > 0 && micros < 0 {
			days, micros = days-1, micros+pg.Day
		} else if days < 0 && micros > 0 {
			days, micros = days+1, micros-pg.Day
		}
	}
	if carriesDays {
		months, days = days/30, days%30
	}
	return newSpan(months, days, micros)
}

// newSpan returns an error if months or days overflows.
func newSpan(months, days, micros int64) (pg.Span, error) {
	if max(months, days) > math.MaxInt32 || min(months, days) < math.MinInt32 {
		return pg.Span{}, pg.Errorf(pg.DatetimeOverflow, "interval out of range")
	}
	return pg.Span{Months: int32(months), Days: int32(days), Micros: micros}, nil
}

// interpolateInterval interpolates between two intervals by the fractional part of the third
// argument.
func interpolateInterval(a args) (pg.Span, error) {
	low, high := a.span(0), a.span(1)
	_, fraction := math.Modf(a[2].(float64))
	delta, err := newSpan(int64(high.Months)-int64(low.Months), int64(high.Days)-int64(low.Days), high.Micros-low.Micros)
	if err != nil || math.Abs(float64(high.Micros)-float64(low.Micros)) >= math.MaxInt64 {
		return delta, pg.Errorf(pg.DatetimeOverflow, "interval out of range")
	}
	delta, err = delta.Scale(func(x float64) float64 { return x * fraction })
	return pg.Span{Months: low.Months + delta.Months, Days: low.Days + delta.Days, Micros: low.Micros + delta.Micros}, err
}

// generateSeries steps from one instant to another in a time zone's calendar.
func generateSeries(a args) ([]*string, error) {
	var bounds [2]int64
	zone, err := a.zone(3)
	for i := range bounds {
		if err == nil {
			bounds[i], err = pg.ParseTimestamp(a.text(i), pg.TimestampTZ, zone)
		}
	}
	step, timestamps := a.span(2), []string{}
	direction := (float64(step.Months)*30+float64(step.Days))*float64(pg.Day) + float64(step.Micros)
	if direction == 0 {
		return nil, pg.Errorf(pg.InvalidParameter, "step size cannot equal zero")
	}
	for current := bounds[0]; err == nil && (current == bounds[1] || (current < bounds[1]) == (direction > 0)); current, err = step.Shift(current, zone) {
		if timestamps = append(timestamps, strconv.FormatInt(current, 10)); len(timestamps) > a.integer(4) {
			return nil, pg.Errorf(pg.TooLarge, "a series of timestamps can have at most %d rows here", a.integer(4))
		}
	}
	return toPointers(timestamps), err
}
