package files

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/tiers/lake/delta"
)

const exportRemedy = "export its rows as Parquet files to another directory, and read those"

// A deltaTable is the metadata that a Delta log adds to its data files.
type deltaTable struct {
	Columns         []deltaColumn
	PartitionValues map[string][]partitionValue // by file name
}

// A deltaColumn has a DuckDB type.
type deltaColumn struct{ Name, Type string }

// A deltaType is a type in a Delta schema: a primitive's name, or an object.
type deltaType struct {
	Type                            string
	Fields                          []deltaField
	ElementType, KeyType, ValueType *deltaType
}

type deltaField struct {
	Name string
	Type *deltaType
}

func (t *deltaType) UnmarshalJSON(text []byte) error {
	if json.Unmarshal(text, &t.Type) == nil {
		return nil
	}
	type object deltaType
	return json.Unmarshal(text, (*object)(t))
}

var (
	deltaDecimal    = regexp.MustCompile(`^decimal\(\d+, ?\d+\)$`)
	deltaPrimitives = map[string]string{
		"string": "text", "long": "bigint", "integer": "integer", "short": "smallint", "byte": "tinyint", "float": "float", "double": "double",
		"boolean": "boolean", "binary": "blob", "date": "date", "timestamp": "timestamptz", "timestamp_ntz": "timestamp", "void": "text",
	}
)

// typeSQL returns the equivalent DuckDB type.
func (t *deltaType) typeSQL() (string, error) {
	switch {
	case t == nil:
		return "", errors.New("a type is missing")
	case t.Type == "array":
		element, err := t.ElementType.typeSQL()
		return element + "[]", err
	case t.Type == "map":
		key, keyErr := t.KeyType.typeSQL()
		value, valueErr := t.ValueType.typeSQL()
		return "map(" + key + ", " + value + ")", errors.Join(keyErr, valueErr)
	case t.Type == "struct":
		columns, err := t.listColumns()
		fields := make([]string, len(columns))
		for i, c := range columns {
			fields[i] = sqltext.Name(c.Name) + " " + c.Type
		}
		return "struct(" + strings.Join(fields, ", ") + ")", err
	case deltaDecimal.MatchString(t.Type):
		return t.Type, nil
	case deltaPrimitives[t.Type] == "":
		return "", fmt.Errorf("larder does not implement the type %q", t.Type)
	}
	return deltaPrimitives[t.Type], nil
}

func (t *deltaType) listColumns() (columns []deltaColumn, err error) {
	for _, field := range t.Fields {
		typeSQL, err := field.Type.typeSQL()
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", field.Name, err)
		}
		columns = append(columns, deltaColumn{field.Name, typeSQL})
	}
	if columns == nil {
		return nil, errors.New("its schema has no columns")
	}
	return columns, nil
}

// readDeltaTable returns the current files of the table in dir for whose names isSelected is true.
func (r root) readDeltaTable(ctx context.Context, dir string, isSelected func(name string) bool) (fileSet, error) {
	location := objects.Join(r.dir, dir)
	table := &deltaTable{PartitionValues: map[string][]partitionValue{}}
	snapshot, err := delta.ReadSnapshot(ctx, location)
	if _, ok := errors.AsType[*delta.UnsupportedError](err); ok {
		err = fmt.Errorf("%w; %s", err, exportRemedy)
	} else if err == nil {
		var schema deltaType
		if err = json.Unmarshal([]byte(snapshot.SchemaJSON), &schema); err == nil {
			table.Columns, err = schema.listColumns()
		}
		err = fault.Permanent(err)
	}
	if err != nil {
		return fileSet{}, fmt.Errorf("the Delta table %s: %w", objects.StripOptions(location), err)
	}
	set := fileSet{delta: table}
	for _, f := range snapshot.Files {
		if f.Name = path.Join(dir, f.Name); !isSelected(f.Name) {
			continue
		}
		set.entries = append(set.entries, f.Entry)
		for _, name := range slices.Sorted(maps.Keys(f.PartitionValues)) {
			value := nullPartitionValue
			if text := f.PartitionValues[name]; text != nil && *text != "" {
				value = *text
			}
			table.PartitionValues[f.Name] = append(table.PartitionValues[f.Name], partitionValue{name, value})
		}
	}
	return set, nil
}

// selectSQL returns the table's columns from the rows of g, or no rows if g is empty. A column that
// was added after the files were written is NULL.
func (t *deltaTable) selectSQL(g fileGroup, rows string, declared map[string]string) string {
	list := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		name, value := sqltext.Name(c.Name), "null"
		if len(g) > 0 && (g[0].hasColumn(c.Name) || g[0].hasPartition(c.Name)) {
			value = name
		}
		// A declared type is converted from the stored value, which may be more precise.
		if _, isDeclared := declared[c.Name]; !isDeclared || value == "null" {
			value = "cast(" + value + " as " + c.Type + ")"
		}
		list[i] = value + " as " + name
	}
	if len(g) == 0 {
		return "select " + strings.Join(list, ", ") + " where false"
	}
	return "select " + strings.Join(list, ", ") + " from (" + rows + ")"
}
