package database

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
)

// builtInTypes lists the types that every PostgreSQL has, and that round-trip through text. Others,
// such as enums, are stored as text: a cache then works in any database, and never blocks dropping
// or altering a type.
var builtInTypes = strings.Split("boolean,smallint,integer,bigint,real,double precision,numeric,decimal,money,"+
	"text,character,character varying,bytea,uuid,json,jsonb,bit varying,inet,cidr,macaddr,macaddr8,"+
	"date,time,timetz,timestamp,timestamptz,interval,time without time zone,time with time zone,"+
	"timestamp without time zone,timestamp with time zone,tsvector,point,line,lseg,box,path,polygon,circle,"+
	"int4range,int8range,numrange,daterange,tsrange,tstzrange", ",")

var nativeType = regexp.MustCompile(`^([a-z][a-z0-9 ]*)(\(\d+(?:,\d+)?\))?(\[\])?$`)

// columnType names the type that a column has in the database.
func columnType(t parts.Type) string {
	if isUnconstrainedDecimal(t) {
		return "numeric"
	}
	match := nativeType.FindStringSubmatch(t.Native)
	switch {
	case match == nil || !slices.Contains(builtInTypes, match[1]) || t.Kind == parts.Decimal:
		return t.SQL()
	case match[1] == "character" && match[2] == "":
		return "bpchar" + match[3] // character without a length means character(1)
	case t.Kind == parts.Text || t.Kind == parts.Int32 && t.Native == "smallint":
		return t.Native
	default:
		return t.SQL()
	}
}

// isUnconstrainedDecimal reports whether the source declares no precision for t, even if one has
// been resolved since.
func isUnconstrainedDecimal(t parts.Type) bool {
	return t.Kind == parts.Decimal && (t.Precision == 0 || t.Native == "numeric")
}

// checkColumns rejects names that PostgreSQL would truncate, or that are ambiguous in the engine.
func (postgresServer) checkColumns(schema parts.Schema) error {
	for _, column := range schema {
		if len(column.Name) > maxNameBytes {
			return fault.Permanentf("column %q: PostgreSQL holds names of at most %d bytes; rename it in the dataset's SQL", column.Name, maxNameBytes)
		}
	}
	return parts.CheckNames(schema.Names())
}

// castListSQL returns a select list that casts each column's value to its type.
func castListSQL(schema parts.Schema, value func(name string) string) string {
	items := make([]string, len(schema))
	for i, column := range schema {
		name := sqltext.Name(column.Name)
		items[i] = "cast(" + value(name) + " as " + columnType(column.Type) + ") as " + name
	}
	return strings.Join(items, ", ")
}

// emptySelectSQL returns a query with the columns of schema and no rows.
func emptySelectSQL(schema parts.Schema) string {
	return "select " + castListSQL(schema, func(string) string { return "null" }) + " where false"
}

// A serverType identifies a type as the server does, so two aliases of one type are equal.
type serverType struct {
	oid      uint32
	modifier int32
}

// describeTypes returns the types of a query's columns. They cannot change for the rest of the
// transaction, since the query's tables are locked.
func (s *postgresConn) describeTypes(ctx context.Context, query string) (map[string]serverType, error) {
	described, err := s.conn.PgConn().Prepare(ctx, "", query, nil)
	if err != nil {
		return nil, err
	}
	types := make(map[string]serverType, len(described.Fields))
	for _, field := range described.Fields {
		types[field.Name] = serverType{field.DataTypeOID, field.TypeModifier}
	}
	return types, nil
}

// filterSQL returns f as a condition. Other tiers store a native type as text, so its text
// representation is compared.
func (c *postgresWriter) filterSQL(_ context.Context, f parts.Filter) (string, error) {
	return f.DialectSQL(parts.Dialect{
		Column: func(name string) string {
			quoted := sqltext.Name(name)
			if column, _ := c.Schema.Find(name); column.Type.Kind == parts.Text && columnType(column.Type) != "text" {
				return "case when " + quoted + " is not null then concat(" + quoted + ") end"
			}
			return quoted
		},
		Value: func(_, value string) string { return sqltext.String(value) },
	}), nil
}

// sameValueSQL compares text where a type has no equality operator, or a looser one, as for 0 and
// -0.
func (*postgresWriter) sameValueSQL(a, b string, t parts.Type) string {
	as := ""
	if t.Kind == parts.Text || t.Kind == parts.Float32 || t.Kind == parts.Float64 {
		as = `::text collate "C"`
	}
	return a + as + " is not distinct from " + b + as
}

func (*postgresWriter) castToText(expr string, _ parts.Type) string { return expr + "::text" }

func (*postgresWriter) deleteJoinSQL(table, other string) string {
	return "delete from " + table + " using " + other
}

// copyValueSQL returns the DuckDB expression that formats c's values for PostgreSQL's COPY.
func copyValueSQL(c parts.Column) string {
	name := sqltext.Name(c.Name)
	switch kind := c.Type.Kind; {
	case kind == parts.Text:
		errorMessage := fmt.Sprintf("column %q holds the character U+0000, which PostgreSQL cannot store; "+
			"remove it in the dataset's SQL or choose another tier", c.Name)
		return "case when contains(" + name + ", chr(0)) then error(" + sqltext.String(errorMessage) + ") else " + name + " end"
	case isUnconstrainedDecimal(c.Type) && c.Type.Scale > 0:
		return "rtrim(rtrim(" + engine.TextSQL(name, c.Type) + ", '0'), '.')" // resolving the scale padded it with zeros
	case kind == parts.Binary || kind.IsDateOrTimestamp():
		return engine.TextSQL(name, c.Type)
	default:
		return name
	}
}
