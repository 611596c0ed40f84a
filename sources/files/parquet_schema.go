package files

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/larder-cache/larder/parts"
)

// A parquetSchema is shared by the files of a batch that have the same columns.
type parquetSchema struct {
	columns   []parquetColumn
	firstFile string // for messages
}

// A parquetColumn is a top-level column.
type parquetColumn struct {
	name      string
	duckType  string
	leafIndex int // of its first leaf
	isNested  bool
	// precision and scale are those of a decimal. For a nested column, precision is the maximum.
	precision, scale int
	hasINT96         bool

	conversion conversion
}

// A typeClass is a set of types that convert to each other.
type typeClass int

const (
	otherClass typeClass = iota
	exactClass
	floatClass
	temporalClass
	nestedClass
)

func (c parquetColumn) class() typeClass {
	switch {
	case c.isNested:
		return nestedClass
	case c.precision > 0 || strings.HasSuffix(c.duckType, "INT") || strings.HasSuffix(c.duckType, "INTEGER"):
		return exactClass
	case c.duckType == "FLOAT" || c.duckType == "DOUBLE":
		return floatClass
	case c.duckType == "DATE" || strings.HasPrefix(c.duckType, "TIMESTAMP"):
		return temporalClass
	}
	return otherClass
}

// isWideDecimal reports whether DuckDB would read the column's decimals as doubles.
func (c parquetColumn) isWideDecimal() bool { return c.precision > parts.MaxPrecision }

// hasNanoseconds reports whether the column may hold timestamps that a stored timestamp cannot.
func (c parquetColumn) hasNanoseconds() bool {
	return c.hasINT96 || c.class() == temporalClass && strings.HasSuffix(c.duckType, "_NS")
}

// integerDigits returns an upper bound for a column of exactClass.
func (c parquetColumn) integerDigits() int {
	switch {
	case c.precision > 0:
		return c.precision - c.scale
	case strings.HasSuffix(c.duckType, "BIGINT"):
		return 20
	}
	return 10
}

// A schemaElement is a node of a Parquet schema, as DuckDB's parquet_schema lists them depth first.
type schemaElement struct {
	Name, PhysicalType, DuckType string
	ChildCount, Precision, Scale int
	IsRepeated                   bool
}

// readParquetSchemas sets the schema of each file, and returns the distinct ones.
func (b *batch) readParquetSchemas(ctx context.Context, files []*file) (schemas []*parquetSchema, err error) {
	rows, err := b.engine.QueryStrings(ctx, `select file_name, cast(to_json(list({
			name: name, physicalType: type, duckType: duckdb_type, childCount: num_children, "precision": "precision", scale: scale,
			isRepeated: repetition_type = 'REPEATED'} order by column_id)) as text)
		from parquet_schema(`+fileGroup(files).pathsSQL()+`) group by file_name`)
	if err != nil {
		return nil, err
	}
	textByPath, schemaByText := map[string]string{}, map[string]*parquetSchema{}
	for _, row := range rows {
		textByPath[row[0]] = row[1]
	}
	for _, f := range files {
		text := textByPath[f.path]
		if schemaByText[text] == nil {
			var elements []schemaElement
			if err := json.Unmarshal([]byte(text), &elements); err != nil {
				return nil, err
			}
			schemaByText[text] = &parquetSchema{columns: listTopLevelColumns(elements), firstFile: f.name}
			schemas = append(schemas, schemaByText[text])
		}
		f.parquet = schemaByText[text]
	}
	return schemas, nil
}

func listTopLevelColumns(elements []schemaElement) (columns []parquetColumn) {
	var names []string
	leafCount, pendingCount := 0, 0 // pendingCount is the number of unvisited elements in the last column
	for _, e := range elements[1:] {
		if pendingCount == 0 {
			name := e.Name
			for containsFold(names, name) { // as DuckDB renames it
				name += "_1"
			}
			names, pendingCount = append(names, name), 1
			columns = append(columns, parquetColumn{name: name, duckType: e.DuckType, leafIndex: leafCount, isNested: e.ChildCount > 0 || e.IsRepeated, scale: e.Scale})
		}
		c := &columns[len(columns)-1]
		c.precision, c.hasINT96 = max(c.precision, e.Precision), c.hasINT96 || e.PhysicalType == "INT96"
		if pendingCount += e.ChildCount - 1; e.ChildCount == 0 {
			leafCount++
		}
	}
	return columns
}

func (s *parquetSchema) hasColumn(matches func(parquetColumn) bool) bool {
	return slices.ContainsFunc(s.columns, matches)
}
