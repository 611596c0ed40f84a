package postgres

import (
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/larder-cache/larder/sources"
)

const tablesQuery = `
	select n.nspname, c.relname, pg_table_is_visible(c.oid), c.relkind = 'v',
		greatest(c.reltuples::bigint, case when c.reltuples <= 0 then pg_stat_get_live_tuples(c.oid) end), c.relpages::bigint * current_setting('block_size')::bigint
	from pg_class c join pg_namespace n on n.oid = c.relnamespace
	where c.relkind in ('r', 'p', 'v', 'm', 'f') and `

const userTablesCondition = `not c.relispartition and n.nspname !~ '^(pg_|(information_schema|larder)$)'
	and has_schema_privilege(n.oid, 'usage') and has_any_column_privilege(c.oid, 'select') order by 1, 2`

// Tables lists the tables and views that the user may read.
func (s *Source) Tables(ctx context.Context) (tables []sources.Table, err error) {
	err = s.withConn(ctx, "", func(ctx context.Context, conn *pgx.Conn) (err error) {
		tables, err = listTables(ctx, conn, userTablesCondition)
		return err
	})
	return tables, err
}

func listTables(ctx context.Context, conn *pgx.Conn, condition string, args ...any) ([]sources.Table, error) {
	rows, _ := conn.Query(ctx, tablesQuery+condition, args...) // CollectRows returns the error.
	return pgx.CollectRows(rows, pgx.RowToStructByPos[sources.Table])
}

// findTable lists all tables only if none matches rawName exactly.
func findTable(ctx context.Context, conn *pgx.Conn, rawName string) (sources.Table, error) {
	_, name := sources.SplitName(rawName)
	tables, err := listTables(ctx, conn, "c.relname in ($1, $2)", name, rawName)
	if err != nil {
		return sources.Table{}, err
	}
	i, err := sources.FindTable(tables, rawName)
	if err != nil {
		if tables, err = listTables(ctx, conn, userTablesCondition); err != nil {
			return sources.Table{}, err
		}
		if i, err = sources.FindTable(tables, rawName); err != nil {
			return sources.Table{}, err
		}
	}
	return tables[i], nil
}

// storageStats describes the on-disk storage of a table with its partitions and children.
type storageStats struct {
	pages              []int64 // the page count of each relation
	bytes              int64
	rows               int64
	isLocal            bool // no relation is a view or a foreign table
	supportsPageRanges bool // every relation is a heap, which scans ctid ranges
	canSelectCTID      bool // ctid is readable, which column-level grants do not allow
}

func (r *relation) queryStorageStats(ctx context.Context, conn *pgx.Conn) (s storageStats, err error) {
	err = conn.QueryRow(ctx, `
		with recursive tree(oid) as (select $1::text::regclass::oid union select inhrelid from pg_inherits, tree where inhparent = tree.oid)
		select array_agg(pg_relation_size(oid) / current_setting('block_size')::bigint), sum(pg_table_size(oid))::bigint,
			sum(case when relkind = 'p' then 0 when reltuples > 0 then reltuples else pg_relation_size(oid) / 100 end)::bigint,
			bool_and(relkind in ('r', 'p', 'm')),
			bool_and(relkind = 'p' or relam = (select oid from pg_am where amname = 'heap')) and current_setting('server_version_num')::int >= 140000,
			has_table_privilege($1::text, 'select')
		from pg_class where oid = any(array(table tree))`, r.from).Scan(&s.pages, &s.bytes, &s.rows, &s.isLocal, &s.supportsPageRanges, &s.canSelectCTID)
	return s, err
}

// Describe returns the columns of q, and for a table its key, indexes and size.
func (s *Source) Describe(ctx context.Context, q sources.Query) (sources.Description, error) {
	d := sources.Description{Rows: -1, Bytes: -1}
	q.Reading.RowSecurity = q.Reading.RowSecurity || q.AsOf == "" // Policies do not change the description.
	err := s.withRelation(ctx, q, func(ctx context.Context, conn *pgx.Conn, r *relation) (err error) {
		d.Schema = r.schema
		if d.Collations, err = r.describeCollations(ctx, conn); err != nil {
			return err
		}
		for _, c := range r.schema {
			if strings.HasSuffix("."+c.Type.Native, ".citext") || r.columns[c.Name].isNondeterministic() {
				d.CaseInsensitive = append(d.CaseInsensitive, c.Name)
			}
		}
		if !r.isTable {
			return nil
		}
		stored, err := r.queryStorageStats(ctx, conn)
		if err != nil {
			return err
		}
		if stored.isLocal {
			d.Rows, d.Bytes = stored.rows, stored.bytes
		}
		// A parent's primary key is not enforced across the tables that inherit from it.
		return conn.QueryRow(ctx, `
			select array(select attname::text from pg_index, unnest(indkey) with ordinality as k(attnum, n), pg_attribute a
					where indrelid = c.oid and indisprimary and n <= indnkeyatts and attrelid = c.oid and a.attnum = k.attnum
						and (c.relkind = 'p' or not exists (select from pg_inherits where inhparent = c.oid)) order by n),
				array(select distinct attname::text from pg_index, pg_attribute
					where indrelid = c.oid and indisvalid and attrelid = c.oid and attnum = indkey[0])
			from pg_class c where c.oid = $1::text::regclass`, r.from).Scan(&d.Key, &d.Indexed)
	})
	if len(d.Key) == 0 || slices.ContainsFunc(d.Key, func(name string) bool { return !slices.Contains(d.Schema.Names(), name) }) {
		d.Key = nil
	}
	return d, err
}
