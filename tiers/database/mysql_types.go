package database

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
)

const (
	// rowNumberColumn is an invisible primary key. Replicas and many hosting providers require one,
	// and a dataset's own key may be missing or too long.
	rowNumberColumn = "`~row`"
	// The limits of an index: its column count, and the total characters of its text columns.
	maxIndexColumns, maxIndexText = 16, 600
	// statementSize is the length at which an INSERT is sent, in bytes.
	statementSize = 512 << 10
)

var mysqlTypes = map[parts.Kind]string{
	parts.Bool: "bit(1)", parts.Int32: "int", parts.Int64: "bigint", parts.Float32: "float", parts.Float64: "double",
	parts.Date: "date", parts.Timestamp: "datetime(6)", parts.TimestampTZ: "datetime(6)", // timestamp ends in 2038
	parts.Text: "longtext", parts.Binary: "longblob", parts.UUID: "char(36)",
}

// mysqlType names a column's type as information_schema does.
func mysqlType(t parts.Type) string {
	switch {
	case t.Kind == parts.Decimal:
		return fmt.Sprintf("decimal(%d,%d)", max(t.Precision, 1), t.Scale)
	case t.Kind == parts.Int32 && t.Native == "smallint":
		return "smallint"
	default:
		return mysqlTypes[t.Kind]
	}
}

func (mysqlServer) checkColumns(schema parts.Schema) error {
	const maxNameLength = 64
	for _, name := range schema.Names() {
		if len([]rune(name)) > maxNameLength || sanitizeIdentifier(name) != name {
			return fault.Permanentf("column %q: MySQL holds names of at most %d characters, with no emoji and no space at the end; "+
				"rename it in the dataset's SQL", name, maxNameLength)
		}
	}
	return parts.CheckNames(schema.Names())
}

// tableDefinitionSQL returns a table's column list and the index on its key. The index is not
// unique, so that a duplicate key gives the same error as in every other tier.
func (c *mysqlWriter) tableDefinitionSQL(schema parts.Schema) string {
	var items, indexed []string
	for _, column := range schema {
		items = append(items, c.quoteName(column.Name)+" "+mysqlType(column.Type))
	}
	items = append(items, rowNumberColumn+" bigint not null auto_increment invisible primary key")
	key := c.table.Key[:min(len(c.table.Key), maxIndexColumns)]
	for _, name := range key {
		part := c.quoteName(name)
		if column, _ := schema.Find(name); column.Type.Kind == parts.Text || column.Type.Kind == parts.Binary {
			part += "(" + strconv.Itoa(maxIndexText/max(len(key), 3)) + ")"
		}
		indexed = append(indexed, part)
	}
	if len(indexed) > 0 {
		items = append(items, "key _key ("+strings.Join(indexed, ", ")+")")
	}
	return " (" + strings.Join(items, ", ") + ")"
}

func (*mysqlWriter) castToText(expr string, t parts.Type) string {
	switch t.Kind {
	case parts.Binary:
		return "concat(_utf8mb4 x'5c78', lower(hex(" + expr + ")))"
	case parts.Bool:
		return "elt(" + expr + " + 1, 'false', 'true')"
	default:
		return "cast(" + expr + " as char)"
	}
}

// sameValueSQL distinguishes 0 from -0 by the sign of atan2(x, -1).
func (*mysqlWriter) sameValueSQL(a, b string, t parts.Type) string {
	equal := a + " <=> " + b
	if t.Kind == parts.Float32 || t.Kind == parts.Float64 {
		equal += " and atan2(" + a + ", -1) <=> atan2(" + b + ", -1)"
	}
	return equal
}

// insertLiteralSQL returns the DuckDB expression that formats c's values as MySQL literals, which
// contain no comma and no newline.
func (s *mysqlConn) insertLiteralSQL(c parts.Column) string {
	name := sqltext.Name(c.Name)
	guardLiteral := func(isStorable, literal string) string {
		errorMessage := sqltext.String(fmt.Sprintf("column %q: the database cannot store ", c.Name)) + " || " + engine.TextSQL(name, c.Type) +
			" || '; cast it to text in the dataset''s SQL or choose another tier'"
		return "case when not (" + isStorable + ") then error(" + errorMessage + ") else " + literal + " end"
	}
	literal := "cast(" + name + " as text)"
	switch c.Type.Kind {
	case parts.Text:
		literal = "'_utf8mb4 x''' || hex(" + name + ") || ''''"
	case parts.Binary:
		literal = "'x''' || hex(" + name + ") || ''''"
	case parts.UUID:
		literal = "'''' || " + literal + " || ''''"
	case parts.Float32, parts.Float64:
		isStorable := "isfinite(" + name + ")"
		if s.conn.IsMariaDB() {
			isStorable += " and (" + name + " <> 0 or not signbit(" + name + "))" // MariaDB would store -0 as 0
		}
		// Without an exponent it would be a decimal, which has no -0.
		literal = guardLiteral(isStorable, "regexp_replace(cast(cast("+name+" as double) as text), '^[^e]*$', '\\0e0')")
	case parts.Date, parts.Timestamp, parts.TimestampTZ:
		literal = guardLiteral(name+" >= '0001-01-01' and "+name+" < '10000-01-01'", "'''' || replace("+engine.TextSQL(name, c.Type)+", '+00', '') || ''''")
	}
	return "coalesce(" + literal + ", 'null')"
}

// insertParts sends INSERT statements, since LOAD DATA LOCAL is often disabled, and truncates
// values where it is enabled.
func (c *mysqlWriter) insertParts(ctx context.Context, table string, list []parts.Part, schema parts.Schema) (int64, error) {
	setting, err := queryValue(ctx, c, "select @@max_allowed_packet")
	if err != nil {
		return 0, err
	}
	maxPacketBytes, err := strconv.Atoi(setting)
	if err != nil {
		return 0, err
	}
	const overhead = 64 // of the packet, and of the comment that opens a statement
	start := "insert into " + table + " (" + columnList(c, schema.Names()) + ") values "
	maxRowBytes := maxPacketBytes - len(start) - overhead
	return c.transferParts(ctx, list, schema, csvFormat{columnSQL: c.conn.insertLiteralSQL, options: "quote ''"}, func(ctx context.Context, file *os.File) (rows int64, err error) {
		var tuples []byte
		for lines := bufio.NewReaderSize(file, statementSize); ; {
			line, err := lines.ReadBytes('\n')
			if err != nil && !errors.Is(err, io.EOF) {
				return 0, err
			}
			if len(line) > maxRowBytes {
				return 0, errTooLong(line, schema, maxPacketBytes)
			}
			if len(tuples) > 0 && (len(line) == 0 || len(tuples)+len(line) > min(statementSize, maxRowBytes)) {
				sent, err := c.execCount(ctx, start+string(tuples[1:]))
				if rows, tuples = rows+sent, tuples[:0]; err != nil {
					return 0, err
				}
			}
			if len(line) == 0 {
				return rows, nil
			}
			tuples = append(append(append(tuples, ",("...), line...), ')')
		}
	})
}

func errTooLong(line []byte, schema parts.Schema, maxPacketBytes int) error {
	values := bytes.Split(line, []byte{','})
	largestValue := slices.MaxFunc(values, func(a, b []byte) int { return len(a) - len(b) })
	column := schema[slices.IndexFunc(values, func(v []byte) bool { return len(v) == len(largestValue) })]
	return fault.Permanentf("column %q: a row takes %d bytes to send, and the server's max_allowed_packet is %d; raise that or choose another tier",
		column.Name, len(line), maxPacketBytes)
}
