package files

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/duckdb/duckdb-go/v2"

	"github.com/dustin/go-humanize/english"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/model"
)

// diagnoseError finds the file and the line that caused failure, since DuckDB counts rows and not
// lines. If the files only have mixed line endings or whitespace-only rows, it writes normalized
// copies and sets shouldRetry.
func (b *batch) diagnoseError(ctx context.Context, failure error) (shouldRetry bool, err error) {
	cause, ok := errors.AsType[*duckdb.Error](failure)
	if !ok || ctx.Err() != nil {
		return false, failure
	}
	if cause.Type == duckdb.ErrorTypeInvalidInput && !b.normalized {
		for _, f := range b.files {
			switch f.format {
			case model.CSV:
				err = f.writeNormalizedCopy(ctx, b.dir)
			case model.JSONLines:
				err = f.forEachObject(ctx, func([]byte, int) error { return nil })
			}
			if err != nil {
				return false, err
			}
		}
		if b.normalized = true; b.format == model.CSV {
			return true, nil
		}
	}
	return false, replacePaths(cause, b.files)
}

// replacePaths classifies a DuckDB error, and replaces the local paths in it with the files' names.
func replacePaths(err error, files []*file) error {
	cause, ok := errors.AsType[*duckdb.Error](err)
	if !ok {
		return err
	}
	for _, f := range files {
		cause.Msg = strings.ReplaceAll(cause.Msg, f.path, f.name)
	}
	return engine.ClassifyError(cause)
}

// forEachRow visits the rows of a CSV file, and fails at the first malformed one.
func (f *file) forEachRow(ctx context.Context, visit func(record) error) error {
	width, seen := len(f.csv.names), 0
	named := width
	for named > 1 && f.csv.names[named-1] == "" && slices.ContainsFunc(f.csv.names, func(name string) bool { return name != "" }) {
		named--
	}
	for r, err := range f.csv.readRecords(f.path, math.MaxInt64) {
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		isEmptyText := width == 1 && r.emptyQuoted != nil
		if seen++; seen <= f.csv.skip || r.nonBlankCount() == 0 && r.problem == "" && !isEmptyText {
			continue
		}
		extra := record{fields: r.fields[min(width, len(r.fields)):]}
		switch {
		case r.problem != "":
			return errorAt(f.name, r.line, r.problem)
		case len(r.fields) < named || extra.nonBlankCount() > 0:
			return errorAt(f.name, r.line, fmt.Sprintf("has %s, expected %d, with %q as the delimiter", english.Plural(len(r.fields), "field", ""), named, f.csv.delimiter))
		case slices.ContainsFunc(r.fields, func(field string) bool { return !utf8.ValidString(field) }):
			return errorAt(f.name, r.line, notUTF8)
		}
		r.fields = append(r.fields, make([]string, width)...)[:width]
		if err := visit(r); err != nil {
			return err
		}
	}
	return nil
}

func (f *file) writeNormalizedCopy(ctx context.Context, dir string) error {
	local, err := os.CreateTemp(dir, "")
	if err != nil {
		return err
	}
	out := bufio.NewWriter(local) // Flush returns the first write error
	// DuckDB detects the file's line ending from the first one, even if that is in quotes.
	previous := record{fields: []string{"header"}}
	rowCount := 0
	err = f.forEachRow(ctx, func(r record) error {
		_, err := out.Write(previous.appendCSV(out.AvailableBuffer()))
		previous, rowCount = r, rowCount+1
		return err
	})
	if !f.csv.hasTotals || rowCount == 0 {
		_, _ = out.Write(previous.appendCSV(nil))
	}
	if err = errors.Join(err, out.Flush(), local.Close()); err != nil {
		return errors.Join(err, os.Remove(local.Name()))
	}
	f.normalizedPath = local.Name()
	return nil
}

// appendCSV appends r as a line in which only a NULL is unquoted.
func (r record) appendCSV(line []byte) []byte {
	for i, field := range r.fields {
		if i > 0 {
			line = append(line, ',')
		}
		if field != "" || slices.Contains(r.emptyQuoted, i) {
			line = append(append(append(line, '"'), strings.ReplaceAll(field, `"`, `""`)...), '"')
		}
	}
	return append(line, '\n')
}

// forEachObject visits the lines of a JSON Lines file, and fails at the first that is not an
// object.
func (f *file) forEachObject(ctx context.Context, visit func(object []byte, line int) error) error {
	if f.isArray {
		return nil
	}
	local, err := os.Open(f.path)
	if err != nil {
		return err
	}
	defer func() { _ = local.Close() }()
	lines, number := bufio.NewScanner(local), 1
	lines.Buffer(nil, maxRowBytes)
	for ; lines.Scan() && ctx.Err() == nil; number++ {
		line := bytes.TrimSpace(lines.Bytes())
		switch {
		case len(line) == 0:
		case !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0:
			return errorAt(f.name, number, notUTF8)
		case !json.Valid(line):
			return errorAt(f.name, number, fmt.Sprintf("is not one whole JSON object: %v", json.Unmarshal(line, new(json.RawMessage))))
		case line[0] != '{':
			return errorAt(f.name, number, "is not a JSON object")
		default:
			if err := visit(line, number); err != nil {
				return err
			}
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return errorAt(f.name, number, "is longer than 16 MiB")
	}
	return errors.Join(lines.Err(), ctx.Err())
}

// locateValueError returns an error with reason and the first file and line at which c has value.
func (b *batch) locateValueError(ctx context.Context, l *layout, c *column, value, reason string) error {
	column := c.Name
	problem := fmt.Sprintf("column %q: %.80q %s", column, value, reason)
	for _, f := range b.files {
		var err error
		switch f.format {
		case model.JSONLines:
			err = f.forEachObject(ctx, func(object []byte, line int) error {
				var members map[string]json.RawMessage
				_ = json.Unmarshal(object, &members) // forEachObject has validated it
				text := string(members[column])
				_ = json.Unmarshal(members[column], &text) // non-string values retain their JSON text
				return errorAtIf(strings.TrimSpace(text) == value, f.name, line, problem)
			})
		case model.CSV:
			i := slices.IndexFunc(f.csv.columnNames(), func(name string) bool { return strings.EqualFold(name, column) })
			err = f.forEachRow(ctx, func(r record) error {
				return errorAtIf(i >= 0 && strings.TrimSpace(r.fields[i]) == value, f.name, r.line, problem)
			})
		}
		if err != nil {
			return err
		}
	}
	// Parquet files and JSON arrays have no lines to name.
	for _, f := range b.files {
		// The query fails for a file that lacks the column.
		rows, _ := b.engine.QueryStrings(ctx, fmt.Sprintf("select '' from %s as raw where left(trim(%s), %d) = %s limit 1",
			b.rawRowsSQL([]*file{f}, l.JSON), c.textExpr(), maxReportedLength, sqltext.String(value)))
		if len(rows) > 0 {
			return fault.Permanentf("%s: %s", f.name, problem)
		}
	}
	return cmp.Or(ctx.Err(), fault.Permanentf("%s: %s", b.table, problem))
}

func errorAtIf(found bool, file string, line int, problem string) error {
	if !found {
		return nil
	}
	return errorAt(file, line, problem)
}
