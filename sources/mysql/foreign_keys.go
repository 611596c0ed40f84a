package mysql

import (
	"context"

	"github.com/larder-cache/larder/sources"
)

// ListForeignKeys returns the columns of the foreign keys in the URL's database, or in all
// databases if it names none.
func (s *Source) ListForeignKeys(ctx context.Context) ([]sources.ForeignKeyColumn, error) {
	where := "referenced_table_name is not null"
	if s.database != "" {
		where += " and table_schema = " + textLiteral(s.database)
	}
	return withSession(ctx, s.pool, func(c *session) (foreignKeys []sources.ForeignKeyColumn, err error) {
		rows, err := c.queryRows(ctx, `select constraint_name, table_schema, table_name, column_name,
				referenced_table_schema, referenced_table_name, referenced_column_name
			from information_schema.key_column_usage where `+where+` order by 2, 3, 1, ordinal_position`)
		for _, r := range rows {
			foreignKeys = append(foreignKeys, sources.ForeignKeyColumn{Key: r[0], Schema: r[1], Table: r[2], Column: r[3], ToSchema: r[4], ToTable: r[5], ToColumn: r[6]})
		}
		return foreignKeys, err
	})
}
