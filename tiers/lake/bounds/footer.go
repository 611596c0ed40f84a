package bounds

import (
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/larder-cache/larder/internal/footer"
	"github.com/larder-cache/larder/parts"
)

// FromFooter reads the bounds of columns from f. Columns that the file lacks, or stores as a type
// with a different encoding, are unbounded.
func FromFooter(f footer.Footer, columns parts.Schema) File {
	file := File{Rows: f.NumRows, Columns: make([]Column, len(columns))}
	positions := make(map[string]int, f.NumColumns())
	for i := range f.NumColumns() {
		positions[f.Schema.Column(i).Name()] = i
	}
	for i, column := range columns {
		file.Columns[i] = Column{NullCount: UnknownNullCount}
		if position, ok := positions[column.Name]; ok {
			file.Columns[i] = readColumnBounds(f, position, column.Type)
		}
	}
	return file
}

func readColumnBounds(f footer.Footer, position int, t parts.Type) Column {
	stored := f.Schema.Column(position)
	var column Column
	bounded := true
	for _, group := range f.RowGroups {
		stats := group.Columns[position].MetaData.GetStatistics()
		if stats == nil || !stats.IsSetNullCount() {
			return Column{NullCount: UnknownNullCount}
		}
		column.NullCount += stats.GetNullCount()
		if stats.GetNullCount() == group.NumRows {
			continue
		}
		low, hasLow := decodeStatistic(stats.MinValue, stored, t)
		high, hasHigh := decodeStatistic(stats.MaxValue, stored, t)
		switch {
		case !hasLow || !hasHigh:
			bounded = false
		case column.HasRange:
			column.Min, column.Max = min(column.Min, low), max(column.Max, high)
		default:
			column.HasRange, column.Min, column.Max = true, low, high
		}
	}
	if !bounded {
		return Column{NullCount: column.NullCount}
	}
	return column
}

func decodeStatistic(b []byte, stored *schema.Column, t parts.Type) (Value, bool) {
	storedType := typeOf(stored)
	switch {
	case b == nil || t.Kind == parts.Float32 || t.Kind == parts.Float64:
		return "", false
	case storedType.Kind == parts.Text && t.Kind == parts.UUID:
		return parseValue(string(b), t)
	case storedType.Scale != t.Scale, storedType.Kind != t.Kind && (storedType.Kind != parts.Int32 || t.Kind != parts.Int64):
		return "", false
	case t.Kind == parts.Text:
		return Value(b), utf8.Valid(b)
	case t.Kind == parts.Binary || t.Kind == parts.UUID:
		return Value(b), true
	case stored.PhysicalType() != parquet.Types.FixedLenByteArray:
		return FromLittleEndian(b)
	case len(b) == 0 || len(b) > integerSize:
		return "", false
	default:
		return FromSigned(b), true
	}
}

// Matches reports whether a file has the columns, types and field ids of the target to.
func Matches(f footer.Footer, target parts.Target) bool {
	if f.NumColumns() != len(target.Schema) {
		return false
	}
	for i, column := range target.StoredSchema() {
		stored := f.Schema.Column(i)
		if stored.Name() != column.Name || typeOf(stored).SQL() != column.Type.SQL() {
			return false
		}
		if len(target.FieldIDs) > 0 && int(stored.SchemaNode().FieldID()) != target.FieldIDs[i] {
			return false
		}
	}
	return true
}

// typeOf returns the zero Type for a column that larder would not have written.
func typeOf(stored *schema.Column) parts.Type {
	switch logical := stored.LogicalType().(type) {
	case schema.DecimalLogicalType:
		if stored.PhysicalType() == parquet.Types.ByteArray {
			return parts.Type{}
		}
		return parts.Type{Kind: parts.Decimal, Precision: int(logical.Precision()), Scale: int(logical.Scale())}
	case schema.StringLogicalType:
		return parts.Type{Kind: parts.Text}
	case schema.UUIDLogicalType:
		return parts.Type{Kind: parts.UUID}
	case schema.DateLogicalType:
		return parts.Type{Kind: parts.Date}
	case schema.TimestampLogicalType:
		switch {
		case logical.TimeUnit() != schema.TimeUnitMicros:
			return parts.Type{}
		case logical.IsAdjustedToUTC():
			return parts.Type{Kind: parts.TimestampTZ}
		default:
			return parts.Type{Kind: parts.Timestamp}
		}
	case schema.IntLogicalType:
		if !logical.IsSigned() || logical.BitWidth() < 32 {
			return parts.Type{}
		}
	case schema.NoLogicalType:
	default:
		return parts.Type{}
	}
	return parts.Type{Kind: physicalKinds[stored.PhysicalType()]}
}

var physicalKinds = map[parquet.Type]parts.Kind{
	parquet.Types.Boolean:   parts.Bool,
	parquet.Types.Int32:     parts.Int32,
	parquet.Types.Int64:     parts.Int64,
	parquet.Types.Float:     parts.Float32,
	parquet.Types.Double:    parts.Float64,
	parquet.Types.ByteArray: parts.Binary,
}
