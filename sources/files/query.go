package files

import (
	"context"
	"encoding/hex"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
)

// conversionErrorPattern matches the error that the SQL raises for a value: its column index and
// its hex-encoded prefix.
var conversionErrorPattern = regexp.MustCompile(`larder misfit (\d+) ([0-9A-F]*)`)

// maxReportedLength is the length of that prefix, in characters.
const maxReportedLength = 1000

const hasNanosecondsReason = "has digits beyond microseconds; declare the column as timestamp(6) or timestamptz(6) in `columns:` to discard them, or as text"

var nanosecondsPattern = regexp.MustCompile(`:\d\d\.\d{7}`)

// runQuery calls run with a SELECT of q's rows, and translates its error to a file and line.
func (b *batch) runQuery(ctx context.Context, q sources.Query, run func(rows string, schema parts.Schema) error) error {
	for {
		var used *layout
		var rows string
		var normalized bool
		err := b.withLock(ctx, func() (err error) {
			if err = b.ensureLayout(ctx); err == nil {
				err = b.fetchFiles(ctx)
			}
			if err == nil {
				used, normalized = b.layout, b.normalized
				rows, err = b.selectSQL(ctx, q)
			}
			return err
		})
		if err != nil {
			return err
		}
		failure := run(rows, used.schema())
		if failure == nil {
			return nil
		}
		shouldRetry := false
		err = b.withLock(ctx, func() (err error) {
			if match := conversionErrorPattern.FindStringSubmatch(failure.Error()); match != nil {
				return b.handleConversionError(ctx, used, match[1], match[2])
			}
			if shouldRetry = b.normalized != normalized; !shouldRetry {
				shouldRetry, err = b.diagnoseError(ctx, failure)
			}
			return err
		})
		if !shouldRetry {
			return err
		}
	}
}

func (b *batch) handleConversionError(ctx context.Context, used *layout, number, encoded string) error {
	i, _ := strconv.Atoi(number) // the pattern matches only digits
	value, _ := hex.DecodeString(encoded)
	c := used.Columns[min(i, len(used.Columns)-1)]
	if used.FullScan {
		reason := "is not exactly a value of type " + c.Type.SQL() + "; change its type in `columns:`, list it in `nulls:`, or set `decimal:` or `date_format:`"
		if c.Type.Kind.IsDateOrTimestamp() && nanosecondsPattern.Match(value) {
			reason = hasNanosecondsReason
		} else if b.format == model.Parquet {
			reason = "is not exactly a value of type " + c.Type.SQL() + "; change its type in `columns:`"
		}
		return b.locateValueError(ctx, used, c, string(value), reason)
	}
	if !b.layout.FullScan {
		if err := b.inferAndSaveLayout(ctx, true); err != nil {
			return err
		}
	}
	return fmt.Errorf("column %q: %w", c.Name, sources.ErrTypeChanged)
}

func (b *batch) selectSQL(ctx context.Context, q sources.Query) (string, error) {
	schema := b.layout.schema()
	if _, err := b.layout.project(q); err != nil {
		return "", err
	}
	conditions := []string{"(" + engine.FilterSQL(q.Filter, schema) + ")"}
	if q.Where != "" {
		if err := b.checkWhere(ctx, q.Where, schema); err != nil {
			return "", err
		}
		conditions = append(conditions, "("+q.Where+"\n)")
	}
	if q.Keys != nil {
		conditions = append(conditions, keyCondition(*q.Keys, schema))
	}
	rows := "from " + b.typedRowsSQL() + " where " + strings.Join(conditions, " and ")
	if q.Limit > 0 {
		rows += " limit " + strconv.FormatInt(q.Limit, 10)
	}
	return rows, nil
}

func keyCondition(keys sources.Keys, schema parts.Schema) string {
	if len(keys.Tuples) == 0 {
		return "false"
	}
	lists := make([]string, len(keys.Columns))
	for i, name := range keys.Columns {
		column, _ := schema.Find(name)
		values := make([]string, len(keys.Tuples))
		for j, tuple := range keys.Tuples {
			values[j] = engine.Literal(tuple[i], column.Type)
		}
		lists[i] = "unnest(cast([" + strings.Join(values, ", ") + "] as " + column.Type.SQL() + "[]))"
	}
	return "(" + sqltext.Names(keys.Columns) + ") in (select " + strings.Join(lists, ", ") + ")"
}

// checkWhere accepts only one expression over a row's columns. The engine that reads files can open
// any path, so subqueries and second statements are rejected.
func (b *batch) checkWhere(ctx context.Context, where string, schema parts.Schema) error {
	// Text that parses both with and without enclosing parentheses has no unbalanced closing
	// parenthesis.
	for _, statement := range []string{"select 1 where " + where, "select 1 where (" + where + "\n)"} {
		parsed, err := b.engine.QueryStrings(ctx, `select coalesce(tree ->> 'error_message', case
				when json_array_length(tree, '$.statements') <> 1 or contains(tree, '"class":"SUBQUERY"')
				then 'it must be one condition on a row, with no subquery' end, '')
			from (select json_serialize_sql(`+sqltext.String(statement)+`) as tree)`)
		if err != nil {
			return err
		}
		if problem, _, _ := strings.Cut(parsed[0][0], "\n"); problem != "" {
			return fault.Permanentf("where: %s", problem)
		}
	}
	if _, err := b.engine.Describe(ctx, "from "+engine.EmptyRelation(schema).SQL+" where ("+where+"\n)"); err != nil {
		return fmt.Errorf("where: %w", err)
	}
	return nil
}

// typedRowsSQL returns the relation of the rows converted to their types. It raises an error for a
// value that does not convert exactly, where DuckDB's own casts would round or truncate it.
func (b *batch) typedRowsSQL() string {
	casts, list, checks := []string{"*"}, []string(nil), []string{"true"}
	for i, c := range b.layout.Columns {
		name, text := sqltext.Name(c.Name), c.textExpr()
		trimmed := "trim(" + text + ")"
		raiseError := fmt.Sprintf("error('larder misfit %d ' || hex(left(%s, %d)))", i, trimmed, maxReportedLength)
		value := "raw." + name
		switch {
		case c.Dropped:
			checks = append(checks, fmt.Sprintf("case when %s <> '' then %s else true end", trimmed, raiseError))
			continue
		case c.Format == blank:
			value = fmt.Sprintf("case when %s <> '' then %s else %s end", trimmed, raiseError, text)
		case c.Format != 0:
			cast, fastPath := sqltext.Name(allowedPrefix+strconv.Itoa(i)+" cast"), ""
			if plain := c.fastPathSQL(cast); plain != "" {
				casts = append(casts, fmt.Sprintf("try_cast(%s as %s) as %s", text, c.Type.SQL(), cast))
				fastPath = "when " + plain + " then " + cast
			}
			value = fmt.Sprintf("case %s when coalesce(%s, '') = '' then null else coalesce(%s, %s) end", fastPath, trimmed, b.parseSQL(c, trimmed), raiseError)
		case c.Lenient:
			value = text
		}
		list = append(list, value+" as "+name)
	}
	return fmt.Sprintf("(select %s from (select %s from %s as raw) as raw where %s)",
		strings.Join(list, ", "), strings.Join(casts, ", "), b.rawRowsSQL(b.files, b.layout.JSON), strings.Join(checks, " and "))
}

// fastPathSQL returns a cheap condition under which DuckDB's cast is exact, or "" if there is none.
func (c *column) fastPathSQL(cast string) string {
	roundTrips := "cast(" + cast + " as text) = " + c.textExpr()
	switch {
	case c.Format == decimalPoint && c.Type.Kind == parts.Decimal && (c.Type.Scale == 1 || c.Type.Scale == 2):
		// Formatting costs more than a pattern match, and one or two decimal digits cannot contain
		// a negative exponent.
		return fmt.Sprintf("%s is not null and %s like '%%.%s' and (%[2]s >= '1' or %[2]s like '0.%%' or %[4]s)",
			cast, c.textExpr(), strings.Repeat("_", c.Type.Scale), roundTrips)
	case c.Format&isoDate != 0 && c.Format&declaredDate == 0 && c.Type.Kind != parts.TimestampTZ,
		c.Format&decimalPoint != 0, c.Format == decimalComma && c.Type.Scale == 0 && c.Type.Kind != parts.Float64:
		return roundTrips
	default:
		return ""
	}
}

// parseSQL returns an expression that converts v by the first matching format of c, or is NULL.
func (b *batch) parseSQL(c *column, v string) string {
	g, cases := grammar{b.options.DateFormat, c.Lenient}, ""
	for f := valueFormat(1); f <= c.Format; f <<= 1 {
		if c.Format&f != 0 {
			cases += " when " + g.matchSQL(f, v) + " then " + g.convertSQL(f, v, c.Type)
		}
	}
	return "case" + cases + " end"
}
