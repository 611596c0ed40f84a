package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/larder-cache/larder/sources"
)

// foreignKeysQuery omits the constraints that partitions inherit.
const foreignKeysQuery = `
	select k.conname, n.nspname, c.relname, a.attname, tn.nspname, tc.relname, ta.attname
	from pg_constraint k cross join unnest(k.conkey, k.confkey) with ordinality as pair(own, other, ordinal)
		join pg_class c on c.oid = k.conrelid join pg_namespace n on n.oid = c.relnamespace
		join pg_class tc on tc.oid = k.confrelid join pg_namespace tn on tn.oid = tc.relnamespace
		join pg_attribute a on a.attrelid = c.oid and a.attnum = pair.own
		join pg_attribute ta on ta.attrelid = tc.oid and ta.attnum = pair.other
	where k.contype = 'f' and k.conparentid = 0 order by 2, 3, 1, pair.ordinal`

// ListForeignKeys returns the columns of every foreign key.
func (s *Source) ListForeignKeys(ctx context.Context) (foreignKeys []sources.ForeignKeyColumn, err error) {
	err = s.withConn(ctx, "", func(ctx context.Context, conn *pgx.Conn) (err error) {
		rows, _ := conn.Query(ctx, foreignKeysQuery) // CollectRows returns the error.
		foreignKeys, err = pgx.CollectRows(rows, pgx.RowToStructByPos[sources.ForeignKeyColumn])
		return err
	})
	return foreignKeys, err
}
