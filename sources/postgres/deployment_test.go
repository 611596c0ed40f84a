package postgres_test

import (
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/testenv"
)

// startLoadBalancer returns a URL whose connections go to each of databases in turn.
func startLoadBalancer(t *testing.T, databases ...*testenv.Database) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	var connectionCount atomic.Int64
	relay := func(from, to net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if server, err := net.Dial("tcp", databases[int(connectionCount.Add(1)-1)%len(databases)].Server.Addr()); err == nil {
				go relay(client, server)
				go relay(server, client)
			}
		}
	}()
	return strings.Replace(databases[0].URL, databases[0].Server.Addr(), listener.Addr().String(), 1)
}

func waitForReplay(t *testing.T, primary, standby *testenv.Database) {
	t.Helper()
	waitUntil(t, standby, "pg_last_wal_replay_lsn() >= '"+primary.Rows(t, "select pg_current_wal_lsn()")[0][0]+"'")
}

func pauseReplay(t *testing.T, standby *testenv.Database) {
	t.Helper()
	standby.Exec(t, "select pg_wal_replay_pause()")
	waitUntil(t, standby, "pg_get_wal_replay_pause_state() = 'paused'")
}

func TestOneAddressInFrontOfTwoStandbys(t *testing.T) {
	t.Parallel()
	db := testenv.DedicatedPostgres(t).NewDatabase(t)
	db.Exec(t, accounts)
	current, lagging := db.Server.Standby(t).Database(db.Name), db.Server.Standby(t).Database(db.Name)
	pauseReplay(t, lagging)
	db.Exec(t, "update t set balance = 7")
	waitForReplay(t, db, current)
	expected := db.Rows(t, "table t")

	source := openSource(t, startLoadBalancer(t, current, lagging), 4)
	q := sources.Query{Table: "t", Progress: sources.NewProgressMark(0)}
	snapshot := splitQuery(t, source, q, 8)
	require.Len(t, snapshot.Chunks, 8)
	requireSameRows(t, expected, readSnapshotRows(t, source, snapshot))
	_, err := readChunks(t, openSource(t, lagging.URL, 1), snapshot)
	require.ErrorIs(t, err, sources.ErrSnapshotUnreachable)
	snapshot.Close()

	requireSameRows(t, expected, readRows(t, openSource(t, startLoadBalancer(t, lagging, current), 1), q))
	_, err = openSource(t, lagging.URL, 1).Split(t.Context(), q, 1)
	require.ErrorContains(t, err, "the standby has not yet replayed")
	require.False(t, fault.IsPermanent(err))
}

func TestOnlyHeapTablesAreSplitByPageRanges(t *testing.T) {
	db, source := setUpSource(t, accounts+`; create access method other type table handler heap_tableam_handler;
		create table parted (like t) partition by range (id); create table low partition of parted for values from (0) to (2500);
		create table high partition of parted default using other; insert into parted table t; create table custom using other as table t`)
	for _, table := range []string{"custom", "parted"} {
		snapshot := splitQuery(t, source, sources.Query{Table: table}, 4)
		require.Len(t, snapshot.Chunks, 1, table)
		requireSameRows(t, db.Rows(t, "table t"), readSnapshotRows(t, source, snapshot))
		d, err := source.Describe(t.Context(), sources.Query{Table: table})
		require.NoError(t, err)
		require.Positive(t, d.Bytes)
	}
}

func TestCreateIndexDoesNotRestartALoad(t *testing.T) {
	db, source := setUpSource(t, accounts)
	snapshot := splitQuery(t, source, tableT, 4)
	db.Exec(t, "create index on t (balance); alter index t_pkey rename to renamed")
	requireSameRows(t, db.Rows(t, "table t"), readSnapshotRows(t, openSource(t, db.URL, 4), snapshot))
}

// To the server, a relay that forwards nothing is a frozen process.
func TestFrozenProcessDoesNotBlockAMigration(t *testing.T) {
	t.Parallel()
	for name, isInChunk := range map[string]bool{"between chunks": false, "in a chunk": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := testenv.Postgres(t)
			db.Exec(t, accounts)
			proxy := testenv.Proxy(t, db.Server.Addr())
			source := openSource(t, strings.Replace(db.URL, db.Server.Addr(), proxy.Addr, 1), 1)
			snapshot := splitQuery(t, source, sources.Query{SQL: "select repeat('x', 100000) as body from t"}, 1)
			if isInChunk {
				proxy.SetRateLimit(1 << 20)
				target := parts.Target{Dir: t.TempDir(), Schema: snapshot.Schema}
				go func() { _, _ = source.Read(t.Context(), snapshot.Chunks[0], target) }()
				waitUntil(t, db, "exists (select from "+larderSessions+" and wait_event = 'ClientWrite')")
			}
			proxy.SetDelay(time.Hour)
			defer proxy.Close()
			db.Exec(t, "set lock_timeout = '60s'; alter table t add note text")
		})
	}
}
