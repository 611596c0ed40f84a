package spark

import (
	"context"
	"regexp"
	"strings"

	"github.com/larder-cache/larder/sources"
)

// catalogQueries lists the tables and keys of one kind of database, only in the schema that the URL
// selects.
type catalogQueries struct {
	tables string // schema, name and a type that contains VIEW for a view
	keys   string // table, column and its position
}

func buildStandardQueries(currentSchema string) catalogQueries {
	return catalogQueries{
		tables: "select table_schema, table_name, table_type from information_schema.tables where table_schema = " + currentSchema,
		keys: "select k.table_name, k.column_name, k.ordinal_position from information_schema.key_column_usage k " +
			"join information_schema.table_constraints c on c.table_schema = k.table_schema and c.table_name = k.table_name " +
			"and c.constraint_name = k.constraint_name where c.constraint_type = 'PRIMARY KEY' and k.table_schema = " + currentSchema,
	}
}

// queriesBySubprotocol is keyed by the word that follows jdbc: in a URL.
var queriesBySubprotocol = map[string]catalogQueries{
	"postgresql": buildStandardQueries("current_schema()"),
	"mysql":      buildStandardQueries("database()"),
	"sqlserver":  buildStandardQueries("schema_name()"),
	"snowflake":  {tables: buildStandardQueries("current_schema()").tables},
	"oracle": {
		tables: "select user as owner_name, object_name, object_type from user_objects where object_type in ('TABLE', 'VIEW')",
		keys: "select k.table_name, k.column_name, k.position from user_cons_columns k " +
			"join user_constraints c on c.constraint_name = k.constraint_name where c.constraint_type = 'P'",
	},
}

// queryCatalog returns the three columns of query, sorted by the expression order.
func (d *database) queryCatalog(ctx context.Context, c *session, query, order string) ([][]string, error) {
	if query == "" {
		return nil, nil
	}
	r, err := d.createView(ctx, c, "larder_listed", map[string]string{"dbtable": "(" + query + ") larder_listed"})
	if err != nil {
		return nil, err
	}
	return c.queryStrings(ctx, "select cast(a as string), cast(b as string), cast(c as string) from ("+r.rows+") as listed(a, b, c) order by "+order, 3)
}

func (d *database) listTables(ctx context.Context, c *session) ([]sources.Table, error) {
	rows, err := d.queryCatalog(ctx, c, d.catalogQueries.tables, "listed.b")
	var tables []sources.Table
	for _, row := range rows {
		if row[2] != "SEQUENCE" {
			tables = append(tables, sources.Table{Schema: row[0], Name: row[1], Default: true, View: strings.Contains(row[2], "VIEW"), Rows: -1, Bytes: -1})
		}
	}
	return tables, err
}

// PrimaryKeys lists the keys of a JDBC source's tables. Describe does not report them, since ranges
// that are read at different times may return a key twice.
func (s *Source) PrimaryKeys(ctx context.Context) (map[string][]string, error) {
	keys := map[string][]string{}
	if s.jdbc == nil {
		return keys, nil
	}
	return keys, s.withSession(ctx, 1, func(c *session) error {
		rows, err := s.jdbc.queryCatalog(ctx, c, s.jdbc.catalogQueries.keys, "cast(listed.c as int)")
		for _, row := range rows {
			keys[row[0]] = append(keys[row[0]], row[1])
		}
		return err
	})
}

var needsNoQuotes = regexp.MustCompile(`^[a-z_][a-z0-9_]*(\.[a-z_][a-z0-9_]*)*$`)

// resolveTableName quotes rawName if it is a listed table, and otherwise returns it unchanged.
func (d *database) resolveTableName(ctx context.Context, c *session, rawName string) (string, error) {
	if needsNoQuotes.MatchString(rawName) {
		return rawName, nil
	}
	tables, err := d.listTables(ctx, c)
	if err != nil {
		return "", err
	}
	if i, err := sources.FindTable(tables, rawName); err == nil {
		return d.quote(tables[i].Name), nil
	}
	return rawName, nil
}
