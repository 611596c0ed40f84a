package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/larder-cache/larder/testenv"
)

// The source has groups of four rows, spread over different chunks, files and days. A transaction
// updates whole groups and leaves the total amount at zero, so rows from two snapshots are
// detectable. Every fifth group is older than any window and never changes. Rows of group -1 are
// inserted and deleted.
const (
	groupCount = 1000
	schemaSQL  = `
create table accounts (
	id int primary key, grp int, region int, day date, generation bigint, amount bigint, updated_at timestamptz, padding text);
insert into accounts select r * 1000 + g, g, r, current_date - r - case when g % 5 = 0 then 30 else 0 end, 0, 0, now(), ''
	from generate_series(0, 3) r, generate_series(0, 999) g;
create index on accounts (grp);
-- Large enough to be read in chunks of one snapshot, by several workers.
create table wide (like accounts including all);
alter table wide alter padding set storage plain;
insert into wide select id, grp, region, day, 0, 0, now(), repeat(md5(id::text), 140) from accounts;
analyze`
)

// A cache describes one cache under test.
type cache struct {
	name, table string
	// settings holds its keys in larder.yaml. If empty, it is cached and moved by API request.
	settings string
	// snapshot is true if all rows come from one source snapshot, not only those of each group.
	snapshot bool
	// resumable is true if an interrupted load reuses its chunks and repairs them row by row.
	resumable bool
	// retainsDeleted is true if only a validate removes rows deleted from the source.
	retainsDeleted bool
	// validated and backfilled select the operations requested in addition to refreshes.
	validated, backfilled bool
}

const view = "memory_view"

func allCaches() []cache {
	const cdc = "refresh: cdc, watermark: updated_at, lookback: 1s, validate: none"
	const regions = "split: {column: region, values: [0, 1, 2]}"
	const days = "partition: {column: day, by: day}"
	caches := []cache{
		{name: "moving", table: "accounts", snapshot: true},
		{name: "iceberg_wide", table: "wide", settings: "tier: lake", snapshot: true},
		{name: "memory_wide", table: "wide", settings: "tier: memory", snapshot: true},
		{name: "memory_timed", table: "accounts", settings: "tier: memory, schedule: every 5s, " + cdc, snapshot: true, retainsDeleted: true},
		{name: "delta_resumed", table: "accounts", settings: "tier: lake, format: delta, " + regions + ", " + cdc, resumable: true, retainsDeleted: true},
		{name: view, table: "accounts", settings: "tier: memory", snapshot: true},
	}
	for _, tier := range [][2]string{
		{"memory", "memory"}, {"ssd", "ssd"}, {"iceberg", "lake"}, {"delta", "lake, format: delta"}, {"database", "database"},
	} {
		for _, c := range []cache{
			{name: "full", settings: "refresh: full", snapshot: true},
			{name: "split", settings: regions, snapshot: true},
			{name: "partitions", settings: "refresh: partitions, window: 7d, " + days, snapshot: true, backfilled: true},
			{name: "cdc", settings: cdc, snapshot: true, retainsDeleted: true},
			// A validate fetches the differing rows in a later snapshot than the comparison.
			{name: "validated", settings: cdc, retainsDeleted: true, validated: true},
		} {
			c.name, c.table, c.settings = tier[0]+"_"+c.name, "accounts", "tier: "+tier[1]+", "+c.settings
			caches = append(caches, c)
		}
	}
	return caches
}

// The source is never read live, so every result comes from a cache.
const sources = "sources:\n  shop: {url: \"${SOURCE_URL}\", live: false}\n"

func buildDefinitions(caches []cache) string {
	var mappings, views strings.Builder
	for _, c := range caches {
		settings := fmt.Sprintf("cache: {%s, retry: {count: 2, interval: 1s}}", c.settings)
		switch {
		case c.name == view:
			fmt.Fprintf(&views, "  %s: {sql: select * from delta_full, %s}\n", c.name, settings)
		case c.settings == "":
			fmt.Fprintf(&mappings, "  %s: {source: shop, table: %s}\n", c.name, c.table)
		default:
			fmt.Fprintf(&mappings, "  %s: {source: shop, table: %s, %s}\n", c.name, c.table, settings)
		}
	}
	return sources + "mappings:\n" + mappings.String() + "views:\n" + views.String()
}

// runWriter changes the source until ctx is done. Some transactions stay open past the lookback.
func (t *chaosRun) runWriter(ctx context.Context, r *rand.Rand) {
	var slowSession session
	defer slowSession.close()
	var fastSession session
	defer fastSession.close()
	// The two sessions update disjoint groups, so neither blocks the other.
	transfer := func(parity int) string {
		pickGroup := func() int { return r.IntN(groupCount/10)*10 + 1 + 2*r.IntN(2) + parity }
		from, to := pickGroup(), pickGroup()
		update := fmt.Sprintf(`set generation = generation + 1, updated_at = now(),
			amount = amount + %d * ((grp = %d)::int - (grp = %d)::int) where grp in (%[2]d, %[3]d);`, 1+r.IntN(100), to, from)
		return "update accounts " + update + "update wide " + update
	}
	for iteration := 0; sleepContext(ctx, 50*time.Millisecond); iteration++ {
		deletedID := 100_000 + r.IntN(50)
		change := fmt.Sprintf(`delete from accounts where id = %d; insert into accounts
			values (%d, -1, 3, current_date, 0, 0, now(), '') on conflict do nothing;`, deletedID, 100_000+r.IntN(50))
		if _, err := fastSession.query(ctx, t.Source.URL("postgres"), transfer(0)+change); err == nil {
			t.writes.Add(1)
		}
		switch iteration % 100 {
		case 0:
			_, _ = slowSession.query(ctx, t.Source.URL("postgres"), "begin;"+transfer(1)) // The source may be down.
		case 50:
			_, _ = slowSession.query(ctx, t.Source.URL("postgres"), "commit")
		}
	}
}

// A session is a connection that reconnects after any error.
type session struct{ conn *pgconn.PgConn }

// query returns the last statement's rows as text.
func (s *session) query(ctx context.Context, url, sql string) (rows [][]string, err error) {
	if s.conn == nil {
		if s.conn, err = pgconn.Connect(ctx, url); err != nil {
			return nil, err
		}
	}
	results, err := s.conn.Exec(ctx, sql).ReadAll()
	if err != nil {
		s.close()
		return nil, err
	}
	for _, values := range results[len(results)-1].Rows {
		row := make([]string, len(values))
		for i, value := range values {
			row[i] = string(value)
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func (s *session) close() {
	if s.conn != nil {
		_ = s.conn.Close(context.Background()) // The connection may be broken.
		s.conn = nil
	}
}

func queryURL(ctx context.Context, url, sql string) ([][]string, error) {
	ctx, cancel := context.WithTimeout(ctx, recoveryTimeout)
	defer cancel()
	var s session
	defer s.close()
	return s.query(ctx, url, sql)
}

func queryServer(ctx context.Context, server *testenv.Server, sql string) ([][]string, error) {
	return queryURL(ctx, server.URL("postgres"), sql)
}
