package delta

import (
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers/lake/bounds"
	"github.com/larder-cache/larder/tiers/lake/format"
)

var typeNames = map[parts.Kind]string{
	parts.Bool:        "boolean",
	parts.Int32:       "integer",
	parts.Int64:       "long",
	parts.Float32:     "float",
	parts.Float64:     "double",
	parts.Date:        "date",
	parts.Timestamp:   "timestamp_ntz",
	parts.TimestampTZ: "timestamp",
	parts.Text:        "string",
	parts.Binary:      "binary",
	parts.UUID:        "string",
}

func schemaString(columns parts.Schema) (string, error) {
	type field struct {
		Name     string   `json:"name"`
		Type     string   `json:"type"`
		Nullable bool     `json:"nullable"`
		Metadata struct{} `json:"metadata"`
	}
	schema := struct {
		Type   string  `json:"type"`
		Fields []field `json:"fields"`
	}{Type: "struct"}
	for _, column := range columns {
		name := typeNames[column.Type.Kind]
		if column.Type.Kind == parts.Decimal {
			name = column.Type.SQL()
		}
		schema.Fields = append(schema.Fields, field{Name: column.Name, Type: name, Nullable: true})
	}
	text, err := json.Marshal(schema)
	return string(text), err
}

// A layout is a table's columns, and those that are declared as its partition columns.
type layout struct {
	columns         parts.Schema
	partitionFields []bounds.Field
}

// newLayout declares the columns that the table is partitioned on by value, as long as Delta can
// represent all their values. Readers prune the other columns by statistics.
func newLayout(e format.Edit) (layout, error) {
	s := layout{columns: e.Record.Schema()}
	partitioning, err := e.Record.Partitioning()
	for _, field := range partitioning.Fields {
		byValue := field.By == model.ByValue || field.By == model.ByDay && field.Type.Kind == parts.Date
		isDuplicate := slices.ContainsFunc(s.partitionFields, func(other bounds.Field) bool { return other.Position == field.Position })
		unwritable := slices.ContainsFunc(e.Files, func(file format.File) bool {
			_, ok := partitionValue(file, field)
			return !ok
		})
		// At least one column must not be a partition column.
		if byValue && slices.Contains(partitionKinds, field.Type.Kind) && !isDuplicate && !unwritable && len(s.partitionFields)+1 < len(s.columns) {
			s.partitionFields = append(s.partitionFields, field)
		}
	}
	return s, err
}

var partitionKinds = []parts.Kind{parts.Bool, parts.Int32, parts.Int64, parts.Date, parts.Text}

// partitionValue reports false for a value that readers would misinterpret.
func partitionValue(file format.File, field bounds.Field) (*string, bool) {
	column := file.Columns[field.Position]
	if column.NullCount == file.Rows || !column.HasRange {
		return nil, column.NullCount == file.Rows
	}
	switch field.Type.Kind {
	case parts.Bool:
		return new(strconv.FormatBool(column.Min.Int() != 0)), true
	case parts.Int32, parts.Int64:
		return new(column.Min.Decimal(0)), true
	case parts.Date:
		day := column.Min.Time(parts.Date)
		return new(day.Format(time.DateOnly)), hasFourDigitYear(day)
	default:
		text := string(column.Min)
		return &text, text != "" && text != "__HIVE_DEFAULT_PARTITION__" // both mean NULL
	}
}

// hasFourDigitYear reports whether the year is from 1 to 9999, as readers expect.
func hasFourDigitYear(timestamp time.Time) bool {
	return 1 <= timestamp.Year() && timestamp.Year() <= 9999
}
