package engine

import (
	"fmt"
	"strings"

	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
)

// TextSQL returns SQL that formats expr as a parts.Filter value, regardless of the session time
// zone. NULL stays NULL.
func TextSQL(expr string, t parts.Type) string {
	text := "cast(" + expr + " as text)"
	switch t.Kind {
	case parts.Binary:
		return `('\x' || lower(hex(` + expr + `)))`
	case parts.Decimal:
		return `regexp_replace(` + text + `, '^(-?)\.', '\10.')`
	case parts.Float32, parts.Float64:
		return `case when isnan(` + expr + `) then 'NaN' else replace(regexp_replace(` + text + `, '\.0$', ''), 'inf', 'Infinity') end`
	case parts.Date, parts.Timestamp:
		return moveEraToEnd(text)
	case parts.TimestampTZ:
		return ifFinite(expr, moveEraToEnd("cast("+inUTC(expr)+" as text) || '+00'"), text)
	default:
		return text
	}
}

func moveEraToEnd(text string) string {
	return `regexp_replace(` + text + `, ' \(BC\)(.*)', '\1 BC')`
}

// inUTC drops the zone of a finite timestamp, much faster than a calendar-based conversion.
func inUTC(expr string) string { return "make_timestamp(epoch_us(" + expr + "))" }

func ifFinite(expr, then, otherwise string) string {
	return "case when isfinite(" + expr + ") then " + then + " else " + otherwise + " end"
}

// Literal formats a parts.Filter value for DuckDB, which has its own syntax for bytes and BC years.
func Literal(value string, t parts.Type) string {
	switch t.Kind {
	case parts.Binary:
		if digits, ok := strings.CutPrefix(value, `\x`); ok {
			return "unhex(" + sqltext.String(digits) + ")"
		}
	case parts.Date, parts.Timestamp, parts.TimestampTZ:
		if timestamp, ok := strings.CutSuffix(value, " BC"); ok {
			day, clock, _ := strings.Cut(timestamp, " ")
			value = strings.TrimSpace(day + " (BC) " + clock)
		}
	}
	return sqltext.String(value)
}

// FilterSQL returns f, a filter over the columns of schema, as a condition for DuckDB.
func FilterSQL(f parts.Filter, schema parts.Schema) string {
	return f.DialectSQL(parts.Dialect{
		Column: func(name string) string { return sqltext.Name(name) },
		Value: func(name, value string) string {
			column, _ := schema.Find(name)
			return Literal(value, column.Type)
		},
	})
}

// PeriodStartSQL returns SQL for the start of a row's partition, in the type of c. The periods of a
// TimestampTZ column are in zone, or in UTC if zone is "".
func PeriodStartSQL(c parts.Column, by model.Grain, zone string) string {
	name := sqltext.Name(c.Name)
	if by == model.ByValue || by == "" {
		return name
	}
	truncate := func(expr string) string {
		return "date_trunc(" + sqltext.String(string(by)) + ", " + expr + ")"
	}
	if c.Type.Kind != parts.TimestampTZ {
		return "cast(" + truncate(name) + " as " + c.Type.SQL() + ")"
	}
	local := "timezone(" + sqltext.String(zone) + ", " + name + ")"
	switch {
	case zone == "" || zone == "UTC":
		return ifFinite(name, "make_timestamptz(epoch_us("+truncate(inUTC(name))+"))", name)
	case by == model.ByHour:
		// Subtracting from the instant distinguishes the two occurrences of a local hour that
		// repeats when clocks are set back.
		start := fmt.Sprintf("make_timestamptz(epoch_us(%s) - epoch_us(%s) + epoch_us(%s))", name, local, truncate(local))
		return ifFinite(name, start, name)
	default:
		return "timezone(" + sqltext.String(zone) + ", " + truncate(local) + ")"
	}
}

// RowHashSQL returns SQL for a 64-bit hash of a row.
func RowHashSQL(schema parts.Schema) string {
	var values []string
	for _, column := range schema {
		name := sqltext.Name(column.Name)
		switch t := column.Type; {
		case t.Kind == parts.Float32 || t.Kind == parts.Float64:
			values = append(values, name, "signbit("+name+")") // 0 and -0 have the same hash
		case t.Kind == parts.UUID || t.Kind == parts.Decimal && t.Precision > parts.MaxIntPrecision:
			// DuckDB folds the halves of a 128-bit value together, so that 0 and -1 have the same
			// hash.
			values = append(values, "cast("+name+" as text)")
		default:
			values = append(values, name)
		}
	}
	// The outer hash mixes the last column in as well as the others.
	return "hash(hash(" + strings.Join(values, ", ") + "))"
}
