package statements

import (
	"context"
	"strconv"
	"time"

	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/query/pg"
)

// A statementHandler runs one kind of statement. Its result columns are static.
type statementHandler struct {
	columns []query.Column
	run     func(context.Context, statementCall, *time.Location) (*query.Rows, error)
}

// A column extracts its value from a Row, in PostgreSQL's text format.
type column[Row any] struct {
	name  string
	kind  pg.Kind
	value func(Row, *time.Location) []byte
}

func newHandler[Row any](columns []column[Row], list func(statementCall, context.Context) ([]Row, error)) statementHandler {
	described := make([]query.Column, len(columns))
	for i, c := range columns {
		described[i] = query.Column{Name: c.name, Type: pg.Type{Kind: c.kind}}
	}
	return statementHandler{described, func(ctx context.Context, sc statementCall, zone *time.Location) (*query.Rows, error) {
		rows, err := list(sc, ctx)
		values := make([][][]byte, len(rows))
		for i, row := range rows {
			for _, c := range columns {
				values[i] = append(values[i], c.value(row, zone))
			}
		}
		return query.FixedRows(described, values), err
	}}
}

// textColumn returns a text column in which an empty string is NULL.
func textColumn[Row any, Text ~string](name string, getValue func(Row) Text) column[Row] {
	return column[Row]{name, pg.Text, func(row Row, _ *time.Location) []byte { return append([]byte(nil), getValue(row)...) }}
}

// int64Column returns a bigint column in which a negative value is NULL.
func int64Column[Row any](name string, getValue func(Row) int64) column[Row] {
	return column[Row]{name, pg.Int8, func(row Row, _ *time.Location) []byte {
		if n := getValue(row); n >= 0 {
			return strconv.AppendInt(nil, n, 10)
		}
		return nil
	}}
}

func boolColumn[Row any](name string, getValue func(Row) bool) column[Row] {
	return column[Row]{name, pg.Bool, func(row Row, _ *time.Location) []byte { return []byte(strconv.FormatBool(getValue(row))[:1]) }}
}

func timestampColumn[Row any](name string, getValue func(Row) *time.Time) column[Row] {
	return column[Row]{name, pg.TimestampTZ, func(row Row, zone *time.Location) []byte {
		if at := getValue(row); at != nil {
			return pg.AppendTimestamp(nil, at.UnixMicro(), pg.TimestampTZ, zone)
		}
		return nil
	}}
}

func countColumn(name string) []column[int64] {
	return []column[int64]{int64Column(name, func(n int64) int64 { return n })}
}

func orZero[T any](value *T) (zero T) {
	if value == nil {
		return zero
	}
	return *value
}
