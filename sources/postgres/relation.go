package postgres

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
)

// A relation is a query whose table and columns have been resolved.
type relation struct {
	query      sources.Query
	from       string
	isTable    bool              // false for SQL
	columns    map[string]column // all columns, by name
	allColumns parts.Schema
	schema     parts.Schema // the columns that the query selects

	overrides []override
	// usesSourceSettings is set if the rows may depend on the overridden settings.
	usesSourceSettings bool
	appliesPolicies    bool // whether row_security is on
}

// tierSchema holds the database tier's tables, whose money is always that of the C locale.
const tierSchema = "larder"

// resolveRelation also prepares the transaction for the relation's queries.
func resolveRelation(ctx context.Context, conn *pgx.Conn, q sources.Query) (_ *relation, err error) {
	r := &relation{query: q, from: "(" + q.Statement() + "\n) as mapping", isTable: q.SQL == "", overrides: stateOf(conn).overrides}
	var table sources.Table
	if r.isTable {
		if table, err = findTable(ctx, conn, q.Table); err != nil {
			return nil, err
		}
		r.from = sqltext.Name(table.Schema, table.Name)
	}
	hasExpressions := !r.isTable || table.View || q.Where != ""
	r.usesSourceSettings, r.appliesPolicies = hasExpressions || q.Reading.RowSecurity, q.Reading.RowSecurity
	fields, err := r.describeFields(ctx, conn)
	if isRowSecurityError(err) {
		r.usesSourceSettings, r.appliesPolicies = true, true
		if _, err := conn.Exec(ctx, "rollback to describing; release describing"); err != nil {
			return nil, err
		}
		if fields, err = r.describeFields(ctx, conn); err == nil {
			err = r.checkPoliciesHideNothing(ctx, conn, !hasExpressions)
		}
	}
	if err != nil {
		return nil, err
	}
	if r.columns, r.allColumns, err = describeColumns(ctx, conn, fields); err != nil {
		return nil, err
	}
	if table.Schema != tierSchema {
		if err := r.resolveMoney(ctx, conn); err != nil {
			return nil, err
		}
	}
	if err := r.resolveCollations(ctx, conn, fields); err != nil {
		return nil, err
	}
	return r.withQuery(q)
}

// describeFields applies the relation's settings and parses its query, in one round trip. Parsing it
// separately also prevents a second statement in the SQL that COPY runs. After an error, the
// savepoint "describing" remains.
func (r *relation) describeFields(ctx context.Context, conn *pgx.Conn) (fields []pgconn.FieldDescription, err error) {
	pipeline := conn.PgConn().StartPipeline(ctx)
	pipeline.SendQueryParams("savepoint describing", nil, nil, nil, nil)
	pipeline.SendQueryParams(r.settingsSQL(), nil, nil, nil, nil)
	pipeline.SendPrepare("", "select * from "+r.from+r.unparenthesizedWhere(), nil)
	pipeline.SendQueryParams("release describing", nil, nil, nil, nil)
	for err = pipeline.Sync(); err == nil; {
		result, resultErr := pipeline.GetResults()
		switch result := result.(type) {
		case *pgconn.ResultReader:
			if resultErr == nil {
				_, resultErr = result.Close()
			}
		case *pgconn.StatementDescription:
			if resultErr == nil {
				fields = result.Fields
			}
		case *pgconn.PipelineSync:
			return fields, cmp.Or(resultErr, pipeline.Close())
		}
		err = resultErr
	}
	return nil, cmp.Or(err, pipeline.Close())
}

// A relationKey is the part of a query that determines its relation.
type relationKey struct {
	table, sql, where string
	rowSecurity       bool
}

func newRelationKey(q sources.Query) relationKey {
	return relationKey{q.Table, q.SQL, q.Where, q.Reading.RowSecurity}
}

// withQuery returns a copy of r for q, which must have the same relationKey.
func (r *relation) withQuery(q sources.Query) (_ *relation, err error) {
	next := *r
	next.query = q
	if next.schema, err = q.Project(r.allColumns); err != nil {
		return nil, err
	}
	return &next, parts.CheckNames(next.schema.Names())
}

// unparenthesizedWhere embeds the mapping's filter without parentheses, so a filter with an
// unbalanced closing parenthesis is a syntax error.
func (r *relation) unparenthesizedWhere() string {
	if r.query.Where == "" {
		return ""
	}
	return " where case when " + r.query.Where + "\n then true end"
}

func (r *relation) mappingFilter() []string {
	if r.query.Where == "" {
		return nil
	}
	return []string{"(" + r.query.Where + "\n)"}
}

func where(conditions []string) string {
	if len(conditions) == 0 {
		return ""
	}
	return " where " + strings.Join(conditions, " and ")
}

// fromSQL returns the text after FROM that selects the query's rows, restricted by conditions.
func (r *relation) fromSQL(conditions ...string) string {
	conditions = append(r.mappingFilter(), conditions...)
	if filter := r.query.Filter; !filter.IsZero() {
		conditions = append(conditions, filter.DialectSQL(parts.Dialect{
			Column:   func(name string) string { return "(" + r.column(name).compareExpr() + ")" },
			Value:    func(_, value string) string { return sqltext.String(value) },
			Collated: func(name string) string { return r.column(name).equivalenceExpr() },
		}))
	}
	if r.query.Keys != nil {
		conditions = append(conditions, r.keyCondition(*r.query.Keys))
	}
	return r.from + where(conditions)
}

// keyCondition compares in the columns' own types, so that their index is used, and also as text
// where those types ignore differences, as citext does. Subqueries hide the number of keys from the
// planner, which would choose a table scan for thousands of them.
func (r *relation) keyCondition(keys sources.Keys) string {
	var stored, requested, lists, names []string
	for i, name := range keys.Columns {
		c, values := r.column(name), make([]string, len(keys.Tuples))
		for j, tuple := range keys.Tuples {
			values[j] = tuple[i]
		}
		names = append(names, fmt.Sprint("k", i))
		lists = append(lists, "(select array["+sqltext.Strings(values)+"]::text[])")
		stored, requested = append(stored, c.valueExpr()), append(requested, names[i]+"::"+c.cast)
		if c.compareExpr() != c.valueExpr() {
			stored, requested = append(stored, c.compareExpr()), append(requested, names[i])
		}
	}
	list := func(items []string) string { return strings.Join(items, ", ") }
	return fmt.Sprintf("(%s) in (select %s from unnest(%s) as requested(%s))", list(stored), list(requested), list(lists), list(names))
}

// selectSQL returns the complete SELECT, with the expression columnExpr for each column.
func (r *relation) selectSQL(columnExpr func(column) string, conditions ...string) string {
	list := make([]string, len(r.schema))
	for i, c := range r.schema {
		list[i] = columnExpr(r.column(c.Name))
	}
	statement := "select " + strings.Join(list, ", ") + " from " + r.fromSQL(conditions...)
	if r.query.Limit > 0 {
		statement += fmt.Sprint(" limit ", r.query.Limit)
	}
	return statement
}

func (r *relation) nativeSelectSQL() string {
	return r.selectSQL(func(c column) string {
		// The database tier stores these types as text.
		if len(c.overrides) > 0 && (c.isOpaque() || strings.Contains(c.cast, "multirange")) {
			return c.outputExpr() + " as " + sqltext.Name(c.Name)
		}
		return c.valueExpr()
	})
}

// SQL returns q as a SELECT with PostgreSQL's own types, for execution inside the database
// with RunWithSourceSettings.
func (s *Source) SQL(ctx context.Context, q sources.Query) (statement string, err error) {
	err = s.withRelation(ctx, q, func(_ context.Context, _ *pgx.Conn, r *relation) error {
		withSourceSettings := *r
		withSourceSettings.usesSourceSettings = true
		statement = withSourceSettings.nativeSelectSQL()
		return nil
	})
	return statement, err
}

// Names quotes a list of columns.
func (s *Source) Names(columns []string) string { return sqltext.Names(columns) }
