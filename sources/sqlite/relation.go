package sqlite

import (
	"context"
	"database/sql"
	"strings"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
)

// A relation is a query whose table and columns have been resolved.
type relation struct {
	query              sources.Query
	table, from        string
	allColumns, schema parts.Schema
	overrides          map[string]model.ColumnType // from `columns:`
}

func resolveRelation(ctx context.Context, tx *sql.Tx, q sources.Query) (*relation, error) {
	// Listing the tables is also the first read, which starts the transaction's snapshot.
	tables, err := listTables(ctx, tx)
	if err != nil {
		return nil, err
	}
	r := &relation{query: q, from: "(" + q.Statement() + "\n)", overrides: map[string]model.ColumnType{}}
	for name, text := range q.Reading.Columns {
		if r.overrides[name], err = model.ParseColumnType(text); err != nil {
			return nil, fault.Permanentf("columns: %w", err)
		}
	}
	if q.SQL == "" {
		i, err := sources.FindTable(tables, q.Table)
		if err != nil {
			return nil, err
		}
		r.table, r.from = tables[i].Name, sqltext.Name(tables[i].Name)
	}
	if q.Where != "" {
		r.from = "(select * from " + r.from + " where (" + q.Where + "\n))"
	}
	declared, err := queryColumnTypes(ctx, tx, r.from)
	if err != nil {
		return nil, err
	}
	for _, column := range declared {
		t, err := r.resolveType(ctx, tx, column)
		if err != nil {
			return nil, err
		}
		r.allColumns = append(r.allColumns, parts.Column{Name: column.Name(), Type: t})
	}
	for name := range r.overrides {
		if _, err := r.allColumns.Require(name); err != nil {
			return nil, fault.Permanentf("columns: %w", err)
		}
	}
	r.schema, err = q.Project(r.allColumns)
	return r, err
}

// resolveType returns the type of column from `columns:`, its declaration or its values.
func (r *relation) resolveType(ctx context.Context, tx *sql.Tx, column *sql.ColumnType) (parts.Type, error) {
	if t, ok := r.overrides[column.Name()]; ok {
		if parts.Kind(t.Kind) == parts.Decimal && t.Precision == 0 {
			return parts.Type{}, fault.Permanentf(`columns: %q needs a precision and a scale, as in "decimal(12,2)"`, column.Name())
		}
		return parts.Type{Kind: parts.Kind(t.Kind), Precision: t.Precision, Scale: t.Scale}, nil
	}
	if t, isDeclared := parseDeclaredType(column.DatabaseTypeName()); isDeclared {
		return t, nil
	}
	return inferType(ctx, tx, r.from, column.Name())
}

func queryColumnTypes(ctx context.Context, tx *sql.Tx, from string) ([]*sql.ColumnType, error) {
	rows, err := tx.QueryContext(ctx, "select * from "+from+" limit 0")
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	return rows.ColumnTypes()
}

func (r *relation) columnKind(name string) parts.Kind {
	column, _ := r.allColumns.Find(name)
	return column.Type.Kind
}

// operandSQL returns the expression that filters compare for the column called name.
func (r *relation) operandSQL(name string) string {
	_, isOverridden := r.overrides[name]
	switch kind := r.columnKind(name); {
	case kind.IsDateOrTimestamp():
		return timestampSQL(name, r.overrides[name])
	case kind == parts.UUID:
		return "lower(replace(" + sqltext.Name(name) + ", '-', ''))"
	case kind == parts.Text:
		return "cast(" + sqltext.Name(name) + " as text) collate binary"
	case kind == parts.Bool:
		return "(lower(" + sqltext.Name(name) + ") in ('1', 't', 'true'))"
	case isOverridden: // the numbers may be stored as text
		return "cast(" + sqltext.Name(name) + " as numeric)"
	}
	return sqltext.Name(name)
}

func (r *relation) literalSQL(name, value string) string {
	switch kind := r.columnKind(name); {
	case kind.IsDateOrTimestamp() && sources.CompareToYearRange(value) != 0:
		return map[int]string{-1: "''", 1: "'~'"}[sources.CompareToYearRange(value)] // these sort before and after every timestamp
	case kind.IsDateOrTimestamp():
		if timestamp, ok := model.ParseISOTimestamp(value); ok {
			return sqltext.String(timestamp.Format(sortableLayout))
		}
		return "null"
	case kind == parts.UUID:
		return sqltext.String(strings.ToLower(strings.ReplaceAll(value, "-", "")))
	case kind == parts.Float64 && (strings.HasSuffix(value, "Infinity") || value == "NaN"):
		return strings.NewReplacer("Infinity", "9e999", "NaN", "'NaN'").Replace(value) // text sorts after every number
	case kind == parts.Text:
		return sqltext.String(value)
	case kind == parts.Binary:
		return "x" + sqltext.String(strings.TrimPrefix(value, `\x`))
	case kind == parts.Bool:
		return "(lower(" + sqltext.String(value) + ") in ('1', 't', 'true'))"
	}
	return "cast(" + sqltext.String(value) + " as numeric)"
}

// fromSQL returns the text after FROM that selects the query's rows.
func (r *relation) fromSQL() string {
	rows := r.from + " where " + r.query.Filter.DialectSQL(parts.Dialect{Column: r.operandSQL, Value: r.literalSQL, Collated: collatedSQL})
	keys := r.query.Keys
	if keys == nil {
		return rows
	}
	if len(keys.Tuples) == 0 {
		return rows + " and false"
	}
	tuple := func(item func(i int, name string) string) string {
		items := make([]string, len(keys.Columns))
		for i, name := range keys.Columns {
			items[i] = item(i, name)
		}
		return "(" + strings.Join(items, ", ") + ")"
	}
	requested := make([]string, len(keys.Tuples))
	for j, values := range keys.Tuples {
		requested[j] = tuple(func(i int, name string) string { return r.literalSQL(name, values[i]) })
	}
	return rows + " and " + tuple(func(_ int, name string) string { return r.operandSQL(name) }) + " in (values " + strings.Join(requested, ", ") + ")"
}
