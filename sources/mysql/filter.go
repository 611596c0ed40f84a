package mysql

import (
	"encoding/hex"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/sources/mysql/wire"
)

var (
	numberPattern = regexp.MustCompile(`^-?\d+(\.\d+)?$`)
	timePattern   = regexp.MustCompile(`^-?[0-8]?\d\d:[0-5]\d:[0-5]\d(\.\d{1,6})?$`)
)

// quoteName quotes each identifier in path and joins them into a qualified name.
func quoteName(path ...string) string {
	quoted := make([]string, len(path))
	for i, part := range path {
		quoted[i] = "`" + strings.ReplaceAll(part, "`", "``") + "`"
	}
	return strings.Join(quoted, ".")
}

// bytesLiteral and textLiteral use hexadecimal, which is interpreted the same in every sql_mode.
func bytesLiteral(value string) string { return "x'" + hex.EncodeToString([]byte(value)) + "'" }
func textLiteral(value string) string  { return "_utf8mb4 " + bytesLiteral(value) }

// A literal is a value of a parts.Filter. sql is empty if no MySQL column can hold the value, such
// as infinity; above then reports whether it sorts above or below all values.
type literal struct {
	sql   string
	above bool
}

// exactExpr returns the expression that is compared with a literal. Text is compared as bytes.
func (c column) exactExpr() string {
	switch {
	case c.isLocalTime:
		return c.utcExpr()
	case c.field.Type == wire.Geometry:
		return "cast(" + quoteName(c.Name) + " as binary)"
	case c.Type.Kind == parts.Text && c.field.Type != wire.Time:
		return "cast(convert(" + quoteName(c.Name) + " using utf8mb4) as binary)"
	default:
		return quoteName(c.Name)
	}
}

func (c column) parseLiteral(value string) (literal, error) {
	l, ok := literal{sql: value}, true
	switch c.Type.Kind {
	case parts.Bool:
		parsed, err := strconv.ParseBool(value)
		l.sql, ok = strconv.FormatBool(parsed), err == nil
	case parts.Int32, parts.Int64, parts.Decimal:
		ok = numberPattern.MatchString(value)
	case parts.Float32, parts.Float64:
		l, ok = floatLiteral(value, c.Type.Kind)
	case parts.Date, parts.Timestamp, parts.TimestampTZ:
		l, ok = timestampLiteral(value)
	case parts.Binary:
		digits, prefixed := strings.CutPrefix(value, `\x`)
		_, err := hex.DecodeString(digits)
		l.sql, ok = "x'"+digits+"'", prefixed && err == nil
	default:
		if l.sql = bytesLiteral(value); c.field.Type == wire.Time {
			if l.sql = "'" + value + "'"; !timePattern.MatchString(value) {
				l.sql = ""
			}
		}
	}
	if !ok {
		return l, fault.Permanentf("column %q: %q is not a value of type %s", c.Name, value, c.Type)
	}
	return l, nil
}

func floatLiteral(value string, kind parts.Kind) (literal, bool) {
	size := 64
	if kind == parts.Float32 {
		size = 32 // the server widens a float to a double before it compares
	}
	number, err := strconv.ParseFloat(value, size)
	if math.IsNaN(number) || math.IsInf(number, 0) {
		return literal{above: !math.IsInf(number, -1)}, err == nil
	}
	return literal{sql: strconv.FormatFloat(number, 'e', -1, 64)}, err == nil
}

func timestampLiteral(value string) (literal, bool) {
	if rest, ok := strings.CutPrefix(value, "0001"); ok && strings.HasSuffix(rest, " BC") {
		value = "0000" + strings.TrimSuffix(rest, " BC")
	}
	if timestamp, ok := model.ParseISOTimestamp(value); ok {
		return literal{sql: timestamp.Format("'2006-01-02 15:04:05.999999'")}, true
	}
	side := sources.CompareToYearRange(value)
	return literal{above: side > 0}, side != 0
}

// collatedLiteral returns value as a literal in the column's character set and collation, so that
// an index can be used.
func (c column) collatedLiteral(value string) string {
	charset, _, _ := strings.Cut(c.collation, "_")
	return "convert(" + textLiteral(value) + " using " + quoteName(charset) + ") collate " + quoteName(c.collation)
}

// conditionSQL returns f as a condition on the relation's columns.
func (r *relation) conditionSQL(f parts.Filter) (string, error) {
	if f.IsZero() {
		return "true", nil
	}
	if f.Column == "" {
		return r.combineOperands(f)
	}
	c, err := r.findColumn(f.Column)
	switch {
	case err != nil:
		return "", err
	case f.Op == parts.OpNull:
		return quoteName(c.Name) + " is null", nil
	case f.Op == parts.OpEquivalent:
		return c.equivalenceSQL(f.Values), nil
	case f.Op == parts.OpIn || len(f.Values) == 0:
		return r.inCondition([]column{c}, slices.Collect(slices.Chunk(f.Values, 1)))
	}
	l, err := c.parseLiteral(f.Values[0])
	switch {
	case l.sql != "" && c.isLocalTime:
		return c.localRangeSQL(f, l) + " and " + c.exactExpr() + " " + string(f.Op) + " " + l.sql, err
	case l.sql != "":
		return c.exactExpr() + " " + string(f.Op) + " " + l.sql, err
	case l.above == (f.Op == parts.OpLess || f.Op == parts.OpLessOrEqual):
		return quoteName(c.Name) + " is not null", err
	default:
		return "false", err
	}
}

func (r *relation) combineOperands(f parts.Filter) (string, error) {
	operands := make([]string, len(f.Operands))
	for i, operand := range f.Operands {
		sql, err := r.conditionSQL(operand)
		if err != nil {
			return "", err
		}
		operands[i] = "(" + sql + ")"
	}
	switch {
	case len(operands) == 0:
		return "false", nil
	case f.Op == parts.OpNot:
		return operands[0] + " is not true", nil
	default:
		return strings.Join(operands, " "+string(f.Op)+" "), nil
	}
}

// inCondition selects the rows whose columns equal one of tuples. Strings are compared twice: by
// collation, to use the index, and as bytes, for an exact result.
func (r *relation) inCondition(columns []column, tuples [][]string) (string, error) {
	var exact, indexed [][]string // the columns, then each tuple
	appendTuple := func(each func(i int, c column) (exact, indexed string)) {
		exacts, indexeds := make([]string, len(columns)), make([]string, len(columns))
		for i, c := range columns {
			if exacts[i], indexeds[i] = each(i, c); c.collation == "" {
				indexeds[i] = exacts[i]
			}
		}
		if !slices.Contains(exacts, "") {
			exact, indexed = append(exact, exacts), append(indexed, indexeds)
		}
	}
	appendTuple(func(_ int, c column) (string, string) { return c.exactExpr(), quoteName(c.Name) })
	var invalid error
	for _, tuple := range tuples {
		if len(tuple) != len(columns) {
			return "", fault.Permanentf("a key has %d values for %d columns", len(tuple), len(columns))
		}
		appendTuple(func(i int, c column) (string, string) {
			l, err := c.parseLiteral(tuple[i])
			if err != nil {
				invalid = err
			}
			if c.collation == "" {
				return l.sql, ""
			}
			return l.sql, c.collatedLiteral(tuple[i])
		})
	}
	switch {
	case len(exact) == 1:
		return "false", invalid
	case len(columns) > 1 && !r.mariadb && (r.table == nil || r.table.View):
		// MySQL uses no index for a multi-column IN on a subquery or a view.
		return formatInList(exact[0], exact[1:]) + " and " + formatDisjunction(indexed[0], indexed[1:]), invalid
	case slices.Equal(exact[0], indexed[0]):
		return formatInList(exact[0], exact[1:]), invalid
	default:
		return formatInList(indexed[0], indexed[1:]) + " and " + formatInList(exact[0], exact[1:]), invalid
	}
}

// formatInList returns the condition that the expressions equal one of tuples.
func formatInList(expressions []string, tuples [][]string) string {
	rows := make([]string, len(tuples))
	for i, tuple := range tuples {
		rows[i] = strings.Join(tuple, ",")
	}
	return "(" + strings.Join(expressions, ",") + ") in ((" + strings.Join(rows, "),(") + "))"
}

// formatDisjunction is formatInList with only AND, OR and =.
func formatDisjunction(expressions []string, tuples [][]string) string {
	alternatives := make([]string, len(tuples))
	for i, tuple := range tuples {
		equalities := make([]string, len(tuple))
		for j, value := range tuple {
			equalities[j] = expressions[j] + " = " + value
		}
		alternatives[i] = strings.Join(equalities, " and ")
	}
	return "(" + strings.Join(alternatives, " or ") + ")"
}
