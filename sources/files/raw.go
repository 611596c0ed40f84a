package files

import (
	"fmt"
	"slices"
	"strings"

	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/model"
)

// allowedPrefix, followed by a column name, names the column that holds the formats which the JSON
// type of each value allows. It starts the name of every other internal column too.
const allowedPrefix = "\x01"

// A fileGroup is a sequence of adjacent files that one call of a DuckDB reader function reads.
type fileGroup []*file

func groupFiles(files []*file) []fileGroup {
	groupKey := func(f *file) string {
		return fmt.Sprintf("%#v %t %t %q %p %q", f.csv, f.normalizedPath != "", f.isArray, f.partitions, f.parquet, f.wideDecimalsPath)
	}
	var groups []fileGroup
	for i, f := range files {
		if i == 0 || groupKey(f) != groupKey(files[i-1]) {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], f)
	}
	return groups
}

func (g fileGroup) pathsSQL() string {
	paths := make([]string, len(g))
	for i, f := range g {
		if paths[i] = escapeGlob(f.path); f.normalizedPath != "" {
			paths[i] = escapeGlob(f.normalizedPath)
		}
	}
	return "[" + sqltext.Strings(paths) + "]"
}

// rawRowsSQL returns the union by name of the files' rows, with the values of CSV and JSON as text.
func (b *batch) rawRowsSQL(files []*file, objects jsonLayout) string {
	if len(files) == 0 {
		return "(" + b.delta.selectSQL(nil, "", nil) + ")"
	}
	var selects []string
	for _, g := range groupFiles(files) {
		var rows string
		switch b.format {
		case model.CSV:
			rows = g.csvSQL(b.options.Nulls)
		case model.JSONLines:
			rows = g.jsonSQL(objects, b.options.Nulls)
		default:
			rows = g.parquetSQL()
		}
		if rows = g.withPartitionValues(rows, objects.Keys); b.delta != nil {
			rows = b.delta.selectSQL(g, rows, b.options.Columns)
		}
		selects = append(selects, "("+rows+")")
	}
	// A balanced tree of unions limits the nesting depth for any number of groups.
	for len(selects) > 1 {
		var paired []string
		for pair := range slices.Chunk(selects, 2) {
			paired = append(paired, "("+strings.Join(pair, " union all by name ")+")")
		}
		selects = paired
	}
	return selects[0]
}

// csvSQL reads an unquoted empty field as NULL and a quoted one as empty text, as COPY does.
func (g fileGroup) csvSQL(nulls []string) string {
	d := *g[0].csv
	if g[0].normalizedPath != "" {
		d.delimiter, d.quote, d.escape, d.skip = ',', '"', '"', 1
	}
	mark := func(c byte) string { return sqltext.String(strings.Trim(string(c), "\x00")) }
	names := d.columnNames()
	columns, values, nonEmpty := make([]string, len(names)), make([]string, len(names)), make([]string, len(names))
	for i, name := range names {
		name = sqltext.Name(name)
		value := name
		if d.padded {
			value = fmt.Sprintf("case when %s = '' then '' else nullif(trim(%[1]s), '') end", name)
		}
		columns[i], values[i], nonEmpty[i] = name+": 'varchar'", orNull(value, nulls)+" as "+name, "nullif("+name+", '')"
	}
	if len(names) == 1 { // a line of "" is a value, not an empty row
		nonEmpty[0] = sqltext.Name(names[0])
	}
	return fmt.Sprintf("select %s from read_csv(%s, auto_detect = false, strict_mode = true, hive_partitioning = false, compression = 'none', "+
		"header = false, skip = %d, delim = %s, quote = %s, escape = %s, allow_quoted_nulls = false, max_line_size = %d, buffer_size = %d, columns = {%s}) "+
		"where coalesce(%s) is not null",
		strings.Join(values, ", "), g.pathsSQL(), d.skip, mark(d.delimiter), mark(d.quote), mark(d.escape),
		maxRowBytes, 2*maxRowBytes, strings.Join(columns, ", "), strings.Join(nonEmpty, ", "))
}

func orNull(value string, nulls []string) string {
	if len(nulls) == 0 {
		return value
	}
	return fmt.Sprintf("case when %s not in (%s) then %[1]s end", value, sqltext.Strings(nulls))
}
