package sqlite

import (
	"context"
	"database/sql"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
)

// Tables lists the file's tables and views.
func (s *Source) Tables(ctx context.Context) (tables []sources.Table, err error) {
	err = s.withTransaction(ctx, "", func(tx *sql.Tx) error {
		tables, err = listTables(ctx, tx)
		return err
	})
	return tables, err
}

func listTables(ctx context.Context, tx *sql.Tx) ([]sources.Table, error) {
	found, err := queryStrings(ctx, tx, `select type || ' ' || name from sqlite_schema where type in ('table', 'view') and name not glob 'sqlite_*' order by name`)
	tables := make([]sources.Table, len(found))
	for i, text := range found {
		kind, name, _ := strings.Cut(text, " ")
		tables[i] = sources.Table{Schema: "main", Name: name, Default: true, View: kind == "view"}
	}
	return tables, err
}

// Describe returns the columns of q, and for a table its key and indexes.
func (s *Source) Describe(ctx context.Context, q sources.Query) (sources.Description, error) {
	d := sources.Description{Rows: -1, Bytes: -1}
	err := s.withRelation(ctx, "", q, func(tx *sql.Tx, r *relation) (err error) {
		if d.Collations, err = r.describeCollations(ctx, tx); err != nil {
			return err
		}
		d.CaseInsensitive = slices.Sorted(maps.Keys(d.Collations.Columns))
		if d.Schema = r.schema; r.table == "" {
			return nil
		}
		if d.Key, err = queryStrings(ctx, tx, "select name from pragma_table_info(?) where pk > 0 order by pk", r.table); err != nil {
			return err
		}
		if d.Indexed, err = queryStrings(ctx, tx, `select c.name from pragma_index_list(?1) i, pragma_index_info(i.name) c where c.seqno = 0
			union select name from pragma_table_info(?1) where pk = 1`, r.table); err != nil || len(d.Key) == 0 {
			return err
		}
		// SQLite allows NULL in a primary key, which then does not identify rows.
		nulls, err := queryStrings(ctx, tx, "select 1 from "+r.from+" where "+strings.Join(quoteNames(d.Key), " is null or ")+" is null limit 1")
		if len(nulls) > 0 || len(r.schema.Select(d.Key)) < len(d.Key) {
			d.Key = nil
		}
		return err
	})
	return d, err
}

func quoteNames(names []string) []string {
	names = slices.Clone(names)
	for i, name := range names {
		names[i] = sqltext.Name(name)
	}
	return names
}

var sizedDecimal = regexp.MustCompile(`^(?:DECIMAL|NUMERIC) *\( *(\d+) *(?:, *(\d+) *)?\)`)

// parseDeclaredType reports false if declared does not determine the type, which must then be
// inferred.
func parseDeclaredType(declared string) (parts.Type, bool) {
	declared = strings.ToUpper(declared)
	if size := sizedDecimal.FindStringSubmatch(declared); size != nil {
		precision, _ := strconv.Atoi(size[1])
		scale, _ := strconv.Atoi(size[2]) // A missing scale is 0.
		return parts.Type{Kind: parts.Decimal, Precision: precision, Scale: scale}, 0 < precision && scale <= precision && precision <= parts.MaxPrecision
	}
	for _, rule := range []struct {
		keyword string
		kind    parts.Kind
	}{
		{"BOOL", parts.Bool}, {"TIMESTAMPTZ", parts.TimestampTZ}, {"WITH TIME ZONE", parts.TimestampTZ},
		{"TIMESTAMP", parts.Timestamp}, {"DATETIME", parts.Timestamp}, {"DATE", parts.Date},
		{"INT", parts.Int64}, {"CHAR", parts.Text}, {"CLOB", parts.Text}, {"TEXT", parts.Text}, {"BLOB", parts.Binary},
		{"REAL", parts.Float64}, {"FLOA", parts.Float64}, {"DOUBLE", parts.Float64},
	} {
		if strings.Contains(declared, rule.keyword) {
			return parts.Type{Kind: rule.kind}, true
		}
	}
	return parts.Type{}, false
}

// inferType returns the narrowest type that holds all values of the column called name.
func inferType(ctx context.Context, tx *sql.Tx, from, name string) (parts.Type, error) {
	classes, err := queryStrings(ctx, tx, "select distinct typeof("+sqltext.Name(name)+") as class from "+from+" where class <> 'null' order by 1")
	kind, ok := map[string]parts.Kind{
		"integer": parts.Int64, "real": parts.Float64, "integer real": parts.Float64, "blob": parts.Binary,
	}[strings.Join(classes, " ")]
	if !ok {
		kind = parts.Text
	}
	return parts.Type{Kind: kind}, err
}
