package mysql

import (
	"context"
	"slices"
	"strings"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
)

// A relation is a query's table or SQL, with its `where`.
type relation struct {
	table   *table // nil for SQL
	from    string
	where   string
	columns []column
	key     []string
	indexed []string
	zone    string // the time zone in which it is read; "" means UTC
	mariadb bool
}

func (s *Source) resolveRelation(ctx context.Context, c *session, q sources.Query) (*relation, error) {
	// The newlines terminate any trailing comment in the user's SQL.
	r := &relation{from: "(" + q.Statement() + "\n) as " + quoteName("query"), where: "true", mariadb: c.mariadb}
	if strings.TrimSpace(q.Where) != "" {
		r.where = "(" + q.Where + "\n)"
	}
	if q.SQL != "" {
		if err := r.describeSQL(ctx, c); err != nil {
			return nil, err
		}
		return r, r.useSourceZone(ctx, c)
	}
	var err error
	if r.table, err = s.findTable(ctx, c, q.Table); err != nil {
		return nil, err
	}
	r.from = quoteName(r.table.Schema, r.table.Name)
	if err := r.describeTable(ctx, c); err != nil || !r.table.View && r.where == "true" {
		return r, err
	}
	return r, r.useSourceZone(ctx, c)
}

func (s *Source) findTable(ctx context.Context, c *session, rawName string) (*table, error) {
	schema, bare := sources.SplitName(rawName)
	if schema == "" {
		schema = s.database
	}
	exact, err := s.listTables(ctx, c, "table_schema = "+textLiteral(schema)+" and table_name = "+textLiteral(bare))
	if err != nil {
		return nil, err
	}
	if len(exact) == 1 {
		return &exact[0], nil
	}
	if schema == "" {
		return nil, fault.Permanentf("%w %q, and the URL names no database; add one, or write database.table", sources.ErrNoTable, rawName)
	}
	candidates, err := s.listTables(ctx, c, "lower(table_schema) in (lower("+textLiteral(schema)+"), lower("+textLiteral(s.database)+"))")
	if err != nil {
		return nil, err
	}
	listed := make([]sources.Table, len(candidates))
	for i, t := range candidates {
		listed[i] = t.Table
	}
	i, err := sources.FindTable(listed, rawName)
	if err != nil {
		return nil, err
	}
	return &candidates[i], nil
}

func (t *table) schemaCondition() string {
	return "table_schema = " + textLiteral(t.Schema) + " and table_name = " + textLiteral(t.Name)
}

// describeTable names each column, since * omits invisible columns and is rejected for a user with
// grants on only some columns.
func (r *relation) describeTable(ctx context.Context, c *session) error {
	declared, err := c.queryRows(ctx, "select column_name, data_type, collation_name, column_type from information_schema.columns where "+
		r.table.schemaCondition()+" and privileges like '%select%' order by ordinal_position")
	if err != nil {
		return err
	}
	list := []string{"*"} // so that the server's error explains the missing columns
	if len(declared) > 0 {
		list = nil
	}
	for _, row := range declared {
		list = append(list, quoteName(row[0]))
	}
	if err := r.prepare(ctx, c, strings.Join(list, ", ")); err != nil {
		return err
	}
	for i, row := range declared {
		if r.columns[i].declared = row[1]; r.columns[i].isString() {
			r.columns[i].collation, r.columns[i].labels = row[2], parseLabels(row[3])
		}
		if row[1] == "uuid" || strings.HasPrefix(row[1], "inet") {
			r.columns[i].collation = "ascii_bin" // these types have no collation, and their index accepts any text
		}
	}
	indexes, err := c.queryRows(ctx, "select index_name, seq_in_index, column_name from information_schema.statistics where "+
		r.table.schemaCondition()+" and index_type = 'BTREE' order by index_name, seq_in_index")
	for _, row := range indexes {
		if row[0] == "PRIMARY" {
			r.key = append(r.key, row[2])
		}
		if row[1] == "1" && row[2] != "" && !slices.Contains(r.indexed, row[2]) {
			r.indexed = append(r.indexed, row[2])
		}
	}
	return err
}

func (r *relation) describeSQL(ctx context.Context, c *session) error {
	if err := r.prepare(ctx, c, "*"); err != nil {
		return err
	}
	var collationExprs []string
	var texts []*column
	for i, column := range r.columns {
		if column.isString() {
			collationExprs, texts = append(collationExprs, "collation("+quoteName(column.Name)+")"), append(texts, &r.columns[i])
		}
	}
	if len(collationExprs) == 0 {
		return nil
	}
	// The join returns one row of NULLs, which retain their columns' collations.
	collations, err := c.queryRow(ctx, "select "+strings.Join(collationExprs, ", ")+" from (select 1) as one left join (select * from "+r.from+" limit 0) as empty_rows on true")
	for i, collation := range collations {
		if collation != "binary" {
			texts[i].collation = collation
		}
	}
	return err
}

func (r *relation) prepare(ctx context.Context, c *session, list string) error {
	fields, err := c.describeFields(ctx, "select "+list+" from "+r.from+" where "+r.where)
	for _, field := range fields {
		r.columns = append(r.columns, newColumn(field))
	}
	return err
}

func (r *relation) schema() parts.Schema {
	schema := make(parts.Schema, len(r.columns))
	for i, c := range r.columns {
		schema[i] = c.Column
	}
	return schema
}

func (r *relation) findColumn(name string) (column, error) {
	if i := slices.IndexFunc(r.columns, func(c column) bool { return c.Name == name }); i >= 0 {
		return r.columns[i], nil
	}
	_, err := r.schema().Require(name)
	return column{}, fault.Permanent(err)
}

func (r *relation) findColumns(names []string) ([]column, error) {
	picked := make([]column, len(names))
	for i, name := range names {
		var err error
		if picked[i], err = r.findColumn(name); err != nil {
			return nil, err
		}
	}
	return picked, nil
}

func (r *relation) describe(q sources.Query) (sources.Description, error) {
	schema, err := q.Project(r.schema())
	if err != nil {
		return sources.Description{}, err
	}
	d := sources.Description{Schema: schema, Indexed: r.indexed, Rows: -1, Bytes: -1}
	if r.table != nil {
		d.Rows, d.Bytes = r.table.Rows, r.table.Bytes
	}
	if len(schema.Select(r.key)) == len(r.key) {
		d.Key = r.key
	}
	for _, c := range r.columns {
		if _, isSelected := schema.Find(c.Name); isSelected {
			d.Collations.Set(c.Name, c.describeCollation())
		}
		if c.isCaseInsensitive() {
			d.CaseInsensitive = append(d.CaseInsensitive, c.Name)
		}
	}
	return d, nil
}

// keysPerStatement is below the 1,000 values at which MariaDB converts a list to a join, and far
// below max_allowed_packet.
const keysPerStatement = 900

// fromClauses returns the FROM and WHERE clauses that together select each row of q exactly once.
func (r *relation) fromClauses(q sources.Query) ([]string, error) {
	filter, err := r.conditionSQL(q.Filter)
	if err != nil {
		return nil, err
	}
	all := " from " + r.from + " where " + r.where + " and (" + filter + ")"
	if q.Keys == nil {
		return []string{all}, nil
	}
	key, err := r.findColumns(q.Keys.Columns)
	if err != nil {
		return nil, err
	}
	tuples := slices.CompactFunc(slices.SortedFunc(slices.Values(q.Keys.Tuples), slices.Compare), slices.Equal)
	var selections []string
	for batch := range slices.Chunk(tuples, keysPerStatement) {
		keyed, err := r.inCondition(key, batch)
		if err != nil {
			return nil, err
		}
		selections = append(selections, all+" and "+keyed)
	}
	return selections, nil
}
