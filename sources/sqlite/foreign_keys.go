package sqlite

import (
	"context"
	"database/sql"

	"github.com/larder-cache/larder/sources"
)

// foreignKeysQuery looks up the referenced table and columns: a declaration may spell them in any
// case, or omit the columns of a primary key.
const foreignKeysQuery = `
	select k.id, own.name, k."from", other.name, c.name
	from sqlite_schema own join pragma_foreign_key_list(own.name) k
		join sqlite_schema other on other.type = 'table' and other.name = k."table" collate nocase
		join pragma_table_info(other.name) c on iif(k."to" is null, c.pk = k.seq + 1, c.name = k."to" collate nocase)
	where own.type = 'table' order by own.name, k.id, k.seq`

// ListForeignKeys returns the columns of every foreign key.
func (s *Source) ListForeignKeys(ctx context.Context) (foreignKeys []sources.ForeignKeyColumn, err error) {
	err = s.withTransaction(ctx, "", func(tx *sql.Tx) error {
		rows, err := tx.QueryContext(ctx, foreignKeysQuery)
		if err != nil {
			return err
		}
		defer func() { _ = rows.Close() }()
		for rows.Next() {
			l := sources.ForeignKeyColumn{Schema: "main", ToSchema: "main"}
			if err := rows.Scan(&l.Key, &l.Table, &l.Column, &l.ToTable, &l.ToColumn); err != nil {
				return err
			}
			foreignKeys = append(foreignKeys, l)
		}
		return rows.Err()
	})
	return foreignKeys, err
}
