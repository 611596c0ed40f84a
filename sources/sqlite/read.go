package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
)

// Read writes the rows of chunk as parts. SQLite allows any value in any column; a value that does
// not match its column's type is an error.
func (s *Source) Read(ctx context.Context, chunk sources.Chunk, target parts.Target) (written []parts.Part, err error) {
	err = s.withRelation(ctx, chunk.Snapshot, chunk.Query, func(tx *sql.Tx, r *relation) error {
		// The unary plus hides the declared type from the driver, which would parse timestamps.
		query := "select +" + strings.Join(quoteNames(target.Schema.Names()), ", +") + " from " + r.fromSQL()
		if r.query.Limit > 0 {
			query += fmt.Sprint(" limit ", r.query.Limit)
		}
		rows, err := tx.QueryContext(ctx, query)
		if err != nil {
			return err
		}
		defer func() { _ = rows.Close() }()
		written, err = r.copyRows(ctx, rows, target)
		return err
	})
	return written, err
}

func (r *relation) copyRows(ctx context.Context, rows *sql.Rows, target parts.Target) ([]parts.Part, error) {
	writer, err := parts.NewWriter(ctx, target)
	if err != nil {
		return nil, err
	}
	defer writer.Abort()
	values, scanTargets := make([]any, len(target.Schema)), make([]any, len(target.Schema))
	for i := range values {
		scanTargets[i] = &values[i]
	}
	var hashInput []byte
	for rows.Next() {
		if err := rows.Scan(scanTargets...); err != nil {
			return nil, err
		}
		hashInput = hashInput[:0]
		for i, column := range writer.Columns() {
			text, err := r.appendValue(column, values[i])
			if err != nil {
				return nil, err
			}
			hashInput = append(binary.AppendVarint(hashInput, int64(len(text))), text...)
			hashInput = strconv.AppendBool(hashInput, values[i] == nil)
		}
		if err := writer.EndRow(xxh3.Hash(hashInput)); err != nil {
			return nil, err
		}
	}
	if err := rows.Err(); err != nil {
		return nil, err
	}
	return writer.Close()
}

// appendValue writes value, as scanned by the driver, to target and returns it as text.
func (r *relation) appendValue(target *parts.ColumnWriter, value driver.Value) (string, error) {
	if value == nil {
		target.Null()
		return "", nil
	}
	text := formatValue(value)
	switch target.Type.Kind {
	case parts.Timestamp, parts.TimestampTZ:
		timestamp, err := parseTimestamp(text, target.Name, r.overrides[target.Name])
		target.Int(timestamp.UnixMicro())
		return text, err
	case parts.Date:
		err := target.Parse(text)
		if err != nil {
			_, cause := parseTimestamp(text, target.Name, r.overrides[target.Name])
			err = cmp.Or(cause, fault.Permanentf("column %q: %.64q has a time of day; declare the column as timestamp in `columns:`", target.Name, text))
		}
		return text, err
	case parts.Binary:
		target.Bytes([]byte(text))
		return text, nil
	case parts.Float64:
		if integer, ok := value.(int64); ok && int64(float64(integer)) != integer {
			return "", target.UnrepresentableError(text)
		}
	}
	return text, target.Parse(text)
}

// formatValue returns the text of a non-NULL value, as scanned by the driver.
func formatValue(value driver.Value) string {
	switch value := value.(type) {
	case int64:
		return strconv.FormatInt(value, 10)
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64)
	case []byte:
		return string(value)
	}
	text, _ := value.(string)
	return text
}
