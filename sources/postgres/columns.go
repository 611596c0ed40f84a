package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
)

// A column is one of a query's columns, with its PostgreSQL type. Domains appear as their base
// type.
type column struct {
	parts.Column
	oid  uint32
	cast string // the type that a key's text is cast to
	// conversion is a cast that makes the source's value one of type oid, or "".
	conversion string
	// overrides are the source's settings, active in the transaction, that affect its text.
	overrides []override
	// collation is nil for the database's default, and for a type without collations.
	collation *collationRow
}

var exactTypes = map[uint32]parts.Type{
	pgtype.BoolOID:        {Kind: parts.Bool},
	pgtype.Int2OID:        {Kind: parts.Int32, Native: "smallint"},
	pgtype.Int4OID:        {Kind: parts.Int32},
	pgtype.Int8OID:        {Kind: parts.Int64},
	pgtype.Float4OID:      {Kind: parts.Float32},
	pgtype.Float8OID:      {Kind: parts.Float64},
	pgtype.DateOID:        {Kind: parts.Date},
	pgtype.TimestampOID:   {Kind: parts.Timestamp},
	pgtype.TimestamptzOID: {Kind: parts.TimestampTZ},
	pgtype.TextOID:        {Kind: parts.Text},
	pgtype.ByteaOID:       {Kind: parts.Binary},
	pgtype.UUIDOID:        {Kind: parts.UUID},
}

// modifierOffset is what PostgreSQL adds to a length or precision in a type modifier.
const modifierOffset = 4

func describeColumns(ctx context.Context, conn *pgx.Conn, fields []pgconn.FieldDescription) (map[string]column, parts.Schema, error) {
	columns, schema := make(map[string]column, len(fields)), make(parts.Schema, len(fields))
	customTypes := map[uint32]column{}
	for i, field := range fields {
		c, found := describeBuiltInColumn(field)
		if !found {
			if c, found = customTypes[field.DataTypeOID]; !found {
				var err error
				if c, err = lookUpType(ctx, conn, field.DataTypeOID); err != nil {
					return nil, nil, err
				}
				customTypes[c.oid] = c
			}
		}
		c.Name = field.Name
		columns[c.Name], schema[i] = c, c.Column
	}
	return columns, schema, nil
}

func describeBuiltInColumn(field pgconn.FieldDescription) (column, bool) {
	c := column{oid: field.DataTypeOID}
	modifier := int(field.TypeModifier) - modifierOffset
	sizedTextType := func(name string) parts.Type {
		if modifier >= 0 {
			name = fmt.Sprintf("%s(%d)", name, modifier)
		}
		return parts.Type{Kind: parts.Text, Native: name}
	}
	isBuiltIn := true
	switch c.oid {
	case pgtype.NumericOID:
		c.Type = decimalType(modifier)
	case pgtype.VarcharOID:
		c.Type = sizedTextType("character varying")
	case pgtype.BPCharOID:
		c.Type, c.cast = sizedTextType("character"), "bpchar"
		return c, true
	default:
		c.Type, isBuiltIn = exactTypes[c.oid]
	}
	c.cast = string(c.Type.Kind)
	return c, isBuiltIn
}

// decimalType returns an unconstrained decimal if modifier has no precision, or one above
// parts.MaxPrecision.
func decimalType(modifier int) parts.Type {
	precision, scale := modifier>>16, (modifier&0x7ff^0x400)-0x400
	if scale < 0 {
		precision, scale = precision-scale, 0
	}
	if precision = max(precision, scale); modifier < 0 || precision > parts.MaxPrecision {
		return parts.Type{Kind: parts.Decimal, Native: "numeric"}
	}
	return parts.Type{Kind: parts.Decimal, Precision: precision, Scale: scale}
}

// lookUpType describes a type that is stored as text. An enum is identified by its labels, since
// queries need only their order.
func lookUpType(ctx context.Context, conn *pgx.Conn, oid uint32) (column, error) {
	c := column{oid: oid, Column: parts.Column{Type: parts.Type{Kind: parts.Text}}}
	err := conn.QueryRow(ctx, `
		select format_type(t.oid, -1), case
			when t.typtype = 'e' then (select 'enum(' || coalesce(string_agg('''' || replace(enumlabel, '''', '''''') || '''', ',' order by enumsortorder), '') || ')'
				from pg_enum where enumtypid = t.oid)
			when e.typtype = 'e' then 'enum[]'
			when t.typtype = 'r' and t.typnamespace <> 'pg_catalog'::regnamespace then 'range ' || format_type(t.oid, null)
			else format_type(t.oid, null) end
		from pg_type t left join pg_type e on e.oid = t.typelem where t.oid = $1`, oid).Scan(&c.cast, &c.Type.Native)
	return c, err
}

// sendsText reports whether the column's binary form is its text.
func (c column) sendsText() bool {
	return c.oid == pgtype.TextOID || c.oid == pgtype.VarcharOID || c.oid == pgtype.BPCharOID || c.oid == pgtype.JSONOID
}

// valueExpr returns the expression for the column's value.
func (c column) valueExpr() string { return sqltext.Name(c.Name) + c.conversion }

// copyExpr returns the expression that COPY sends for the column.
func (c column) copyExpr() string {
	if c.Type.Kind != parts.Text || c.sendsText() {
		return c.valueExpr()
	}
	return c.outputExpr()
}

// outputExpr returns the expression for the column's text output format, which differs from a cast
// to text for char(n), inet, boolean and others.
func (c column) outputExpr() string {
	name := c.valueExpr()
	switch c.oid {
	case pgtype.TextOID, pgtype.VarcharOID:
		return name
	case pgtype.JSONBOID:
		return name + "::text"
	}
	if c.cast == "money" && len(c.overrides) > 0 {
		return moneyTextSQL(name)
	}
	return c.canonicalTextSQL("case when num_nulls(%s) = 0 then format('%%s', %[1]s) end", name)
}

// compareExpr returns the expression that filters compare: for text, the value that larder stores.
func (c column) compareExpr() string {
	if c.isNondeterministic() {
		return "(" + c.outputExpr() + `) collate pg_catalog."C"`
	}
	if c.Type.Kind == parts.Text {
		return c.outputExpr()
	}
	return c.valueExpr()
}
