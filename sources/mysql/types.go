package mysql

import (
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources/mysql/wire"
)

// maxWideScale is the maximum scale at which a decimal of over 38 digits is stored with precision
// 38. With a larger scale, as in decimal(65,30), the type is inferred from the values.
const maxWideScale = 10

var smallint = parts.Type{Kind: parts.Int32, Native: "smallint"}

// A column is a result column of a query.
type column struct {
	parts.Column
	field     wire.Field
	collation string   // for text columns
	declared  string   // the type name without modifiers, for a table's column
	labels    []string // of a table's enum or set
	// isLocalTime is set for a TIMESTAMP that is read in the source's time zone.
	isLocalTime bool
}

func newColumn(field wire.Field) column {
	return column{Column: parts.Column{Name: field.Name, Type: mapFieldType(field)}, field: field}
}

// mapFieldType returns the type that holds the whole range of f.
func mapFieldType(f wire.Field) parts.Type {
	switch f.Type {
	case wire.Tiny, wire.Year:
		return smallint
	case wire.Short:
		if !f.Unsigned {
			return smallint
		}
		return parts.Type{Kind: parts.Int32}
	case wire.Int24:
		return parts.Type{Kind: parts.Int32}
	case wire.Long:
		return integerType(32, f.Unsigned)
	case wire.LongLong:
		return integerType(64, f.Unsigned)
	case wire.Bit:
		if f.Length == 1 {
			return parts.Type{Kind: parts.Bool}
		}
		return integerType(f.Length, true)
	case wire.Float:
		return parts.Type{Kind: parts.Float32}
	case wire.Double:
		return parts.Type{Kind: parts.Float64}
	case wire.Decimal:
		return decimalType(f)
	case wire.Date:
		return parts.Type{Kind: parts.Date}
	case wire.DateTime:
		return parts.Type{Kind: parts.Timestamp}
	case wire.Timestamp:
		return parts.Type{Kind: parts.TimestampTZ}
	case wire.Time:
		return parts.Type{Kind: parts.Text, Native: "interval"}
	case wire.JSON:
		return parts.Type{Kind: parts.Text, Native: "json"}
	case wire.Null:
		return parts.Type{Kind: parts.Text}
	}
	if f.Binary {
		return parts.Type{Kind: parts.Binary}
	}
	return parts.Type{Kind: parts.Text}
}

func integerType(bits int, unsigned bool) parts.Type {
	if unsigned {
		bits++
	}
	switch {
	case bits <= 32:
		return parts.Type{Kind: parts.Int32}
	case bits <= 64:
		return parts.Type{Kind: parts.Int64}
	default:
		return parts.Type{Kind: parts.Decimal, Precision: 20}
	}
}

func decimalType(f wire.Field) parts.Type {
	precision := f.Length - min(f.Scale, 1)
	if !f.Unsigned {
		precision--
	}
	if precision > parts.MaxPrecision && f.Scale > maxWideScale {
		return parts.Type{Kind: parts.Decimal, Native: "numeric"}
	}
	return parts.Type{Kind: parts.Decimal, Precision: min(max(precision, f.Scale, 1), parts.MaxPrecision), Scale: f.Scale}
}

// isString reports whether the server compares the column by a collation.
func (c column) isString() bool {
	return c.Type == parts.Type{Kind: parts.Text} && c.field.Type != wire.Null
}

func (c column) isCaseInsensitive() bool {
	return c.describeCollation().Nondeterministic && !c.field.HasLabels
}

// selectExpr returns the expression that reads the column.
func (c column) selectExpr() string {
	if c.isLocalTime {
		return c.utcExpr()
	}
	if c.field.Type == wire.Bit {
		// Bits arrive as bytes from a table and as digits from some expressions.
		return "cast(" + quoteName(c.Name) + " as unsigned)"
	}
	return quoteName(c.Name)
}
