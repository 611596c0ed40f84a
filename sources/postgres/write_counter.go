package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/larder-cache/larder/sources"
)

// writeCountsQuery sums the statistics of a table and its descendants, which any user can read. The
// epoch is empty on a standby, and for views and foreign tables, whose writes are counted elsewhere.
const writeCountsQuery = `with recursive tree(oid) as (
		select to_regclass($1)::oid union select inhrelid from pg_inherits join tree on inhparent = tree.oid)
	select case when bool_and(relkind in ('r', 'p')) and not pg_is_in_recovery() and current_setting('track_counts')::bool
			then concat_ws('/', extract(epoch from pg_postmaster_start_time()), sum(oid::bigint + relfilenode::bigint),
				(select extract(epoch from stats_reset) from pg_stat_database where datname = current_database()))
			else '' end,
		coalesce(sum(pg_stat_get_tuples_inserted(oid) + pg_stat_get_tuples_updated(oid)), 0)::bigint,
		coalesce(sum(pg_stat_get_tuples_updated(oid)), 0)::bigint,
		coalesce(sum(pg_stat_get_tuples_deleted(oid)), 0)::bigint
	from tree join pg_class using (oid)`

// CountWrites returns the cumulative statistics of q's table.
func (s *Source) CountWrites(ctx context.Context, q sources.Query) (counts sources.WriteCounts, err error) {
	if q.SQL != "" {
		return counts, nil
	}
	err = s.withRelation(ctx, q, func(ctx context.Context, conn *pgx.Conn, r *relation) error {
		return conn.QueryRow(ctx, writeCountsQuery, r.from).Scan(&counts.Epoch, &counts.Writes, &counts.Updates, &counts.Deletes)
	})
	if counts.Epoch == "" {
		counts = sources.WriteCounts{}
	}
	return counts, err
}
