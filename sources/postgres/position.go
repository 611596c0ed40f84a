package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/larder-cache/larder/sources"
)

// An optionalExpr calls a function that a managed service may revoke or not implement.
type optionalExpr struct{ name, sql, fallback string }

const unknownSQL = "'" + sources.UnknownIdentity + "'"

// optionalExprs replace {name} in the position queries.
var optionalExprs = []optionalExpr{
	{"system_id", "(select system_identifier::text from pg_control_system())", unknownSQL},
	// The last checkpoint's timeline lags a promotion by minutes.
	{"current_timeline", "case when not pg_is_in_recovery() then ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::int::text end", "null"},
	{"checkpoint_timeline", "(select timeline_id::text from pg_control_checkpoint())", unknownSQL},
	{"has_prepared", "exists (select from pg_prepared_xact())", "exists (select from pg_locks where pid is null and locktype = 'transactionid')"},
	{"replayed_at", "pg_last_xact_replay_timestamp()", "now()"},
	{"received_at", "(select max(latest_end_time) from pg_stat_subscription where subid = srsubid)", "now()"},
}

// activeTransactionsQuery needs no privilege: every transaction locks its virtual id, which any
// user can see. It excludes other databases, autovacuum and larder itself. Resolving the relation
// has locked the tables behind any view.
const activeTransactionsQuery = `
	with recursive locks as (select * from pg_locks),
		tables(oid) as (select relation from locks where pid = pg_backend_pid() and locktype = 'relation'
			union select inhrelid from pg_inherits join tables on inhparent = tables.oid),
		subscribed as (select srsubid from pg_subscription_rel where srrelid in (table tables))
	select (extract(epoch from now()) * 1000000)::bigint,
		array(select virtualxid from locks l where locktype = 'virtualxid' and granted and not exists (
			select from pg_stat_activity a where a.pid = l.pid
				and (datname is distinct from current_database() or usesysid is null or application_name = 'larder'))),
		exists (table subscribed) or exists (select from pg_foreign_table where ftrelid in (table tables)),
		(extract(epoch from case when pg_is_in_recovery() then coalesce({replayed_at}, 'epoch')
			else (select min(coalesce({received_at}, 'epoch')) from subscribed) end) * 1000000)::bigint`

// writersQuery adds age() to the snapshot's xmax, which is only one past the last writer that has
// ended and so misses those that began after it. A partition's id has the transaction that attached
// it, since its rows may have changed while it was detached.
const writersQuery = `
	with recursive partitions(oid, id) as (
		select oid, oid::text from pg_class where oid = to_regclass($1) and relkind in ('r', 'p')
		union select c.oid, concat_ws('/', c.oid, c.relfilenode, i.xmin)
			from partitions p join pg_inherits i on i.inhparent = p.oid join pg_class c on c.oid = i.inhrelid)
	select pg_snapshot_xmin(s)::text::bigint, pg_snapshot_xmax(s)::text::bigint + age(pg_snapshot_xmax(s)::xid), {has_prepared},
		{system_id} || '/' || current_database(),
		concat_ws('/', (select oid from pg_database where datname = current_database()), coalesce({current_timeline}, {checkpoint_timeline}),
			(select concat_ws('/', oid, relfilenode, array(select attnum from pg_attribute where attrelid = c.oid and attname = any($2) order by 1))
				from pg_class c where c.oid = to_regclass($1) and relkind in ('r', 'p'))),
		array(select id from partitions order by oid)
	from pg_current_snapshot() s`

// Position returns the open transactions, and the identity of the database and the table.
func (s *Source) Position(ctx context.Context, q sources.Query) (p sources.Position, err error) {
	err = s.withRelation(ctx, q, func(ctx context.Context, conn *pgx.Conn, r *relation) error {
		if p, err = r.queryPosition(ctx, conn, s.unavailableExprs.Load()); !isUnavailable(err) {
			return err
		}
		unavailable, err := listUnavailableExprs(ctx, conn)
		if err != nil {
			return err
		}
		s.unavailableExprs.Store(&unavailable)
		p, err = r.queryPosition(ctx, conn, &unavailable)
		return err
	})
	return p, err
}

// queryPosition takes one round trip. After an error, the savepoint "positioning" remains.
func (r *relation) queryPosition(ctx context.Context, conn *pgx.Conn, unavailable *[]string) (sources.Position, error) {
	var replacements []string
	for _, expr := range optionalExprs {
		if unavailable != nil && slices.Contains(*unavailable, expr.name) {
			expr.sql = expr.fallback
		}
		replacements = append(replacements, "{"+expr.name+"}", expr.sql)
	}
	var table *string
	if r.isTable {
		table = &r.from
	}
	p := sources.Position{IsStandby: stateOf(conn).isStandby}
	var now int64
	var visibleThrough *int64
	replacer, batch := strings.NewReplacer(replacements...), &pgx.Batch{}
	batch.Queue("savepoint positioning")
	batch.Queue(replacer.Replace(activeTransactionsQuery)).QueryRow(func(row pgx.Row) error {
		return row.Scan(&now, &p.Open.Active, &p.HasRemoteWriters, &visibleThrough)
	})
	batch.Queue(replacer.Replace(writersQuery), table, r.schema.Names()).QueryRow(func(row pgx.Row) error {
		return row.Scan(&p.Open.Oldest, &p.Open.Next, &p.Open.Prepared, &p.Database, &p.Generation, &p.Partitions)
	})
	batch.Queue("release positioning")
	err := conn.SendBatch(ctx, batch).Close()
	if p.Now = time.UnixMicro(now); visibleThrough != nil {
		p.VisibleThrough = time.UnixMicro(min(*visibleThrough, now))
	}
	return p, err
}

// isUnavailable reports whether err is how a server rejects a function: as denied, unsupported,
// undefined or not configured.
func isUnavailable(err error) bool {
	serverErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.Contains([]string{"42501", "0A000", "42883", "55000", "XX000"}, serverErr.Code)
}

// listUnavailableExprs tries each of optionalExprs after queryPosition has failed.
func listUnavailableExprs(ctx context.Context, conn *pgx.Conn) (names []string, _ error) {
	for _, expr := range optionalExprs {
		if _, err := conn.Exec(ctx, "rollback to positioning; select "+expr.sql+" from (select 0::oid as srsubid) as subscribed"); isUnavailable(err) {
			names = append(names, expr.name)
		} else if err != nil {
			return nil, err
		}
	}
	_, err := conn.Exec(ctx, "rollback to positioning; release positioning")
	return names, err
}

// HasRowsInPartitions implements sources.PartitionProber.
func (s *Source) HasRowsInPartitions(ctx context.Context, q sources.Query, ids []string) (found bool, err error) {
	oids := make([]string, len(ids))
	for i, id := range ids {
		oids[i], _, _ = strings.Cut(id, "/")
	}
	err = s.withRelation(ctx, q, func(ctx context.Context, conn *pgx.Conn, r *relation) error {
		// A partition's constraint, unlike tableoid, prunes the others and needs no privilege.
		var condition string
		err := conn.QueryRow(ctx, `select string_agg('(' || coalesce(pg_get_partition_constraintdef(oid), 'tableoid = ' || oid) || ')', ' or ')
			from unnest($1::oid[]) as oid`, oids).Scan(&condition)
		if err != nil {
			return err
		}
		return conn.QueryRow(ctx, fmt.Sprintf("select exists (select from %s)", r.fromSQL("("+condition+")"))).Scan(&found)
	})
	return found, err
}
