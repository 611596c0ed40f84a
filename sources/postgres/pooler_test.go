package postgres_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/sources/postgres"
	"github.com/larder-cache/larder/testenv"
)

const sessionStateQuery = `select name, setting from pg_settings
	union all select 'prepared', name from pg_prepared_statements
	union all select 'backend', pg_backend_pid()::text order by 1, 2`

// The pooler has one server connection, which larder and the application therefore share.
func TestTransactionPoolerLeavesTheApplicationsSessionUnchanged(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.Exec(t, accounts+"; create schema app; create view app.v as table t; alter database "+db.Name+" set timezone = 'Asia/Tokyo'")
	pooled := db.PgBouncer(t, "pool_mode=transaction", "default_pool_size=1")
	before := pooled.Rows(t, sessionStateQuery)

	source := openSource(t, pooled.URL+"&options=-c%20search_path%3Dapp,public&statement_timeout=5min", 1)
	tables, err := source.Tables(t.Context())
	require.NoError(t, err)
	require.Len(t, tables, 2)
	for _, q := range []sources.Query{tableT, {Table: "v"}, {SQL: "table v"}} {
		requireSameRows(t, db.Rows(t, "table t"), readRows(t, source, q))
	}
	require.Equal(t, queryPosition(t, openSource(t, db.URL, 1)).Generation, queryPosition(t, source).Generation)

	require.Equal(t, before, pooled.Rows(t, sessionStateQuery))
	pooled.Exec(t, "insert into t values (0, 0)")

	// Chunks that the pooler queues behind their own snapshot fall back to its connection.
	requireSameRows(t, db.Rows(t, "table t"), readRows(t, openSource(t, pooled.URL, 4), tableT))
}

func TestChunksShareOneSnapshotThroughATransactionPooler(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.Exec(t, accounts)
	pooled := db.PgBouncer(t, "pool_mode=transaction", "server_round_robin=1")
	source, expected := openSource(t, pooled.URL, 4), db.Rows(t, "table t")
	snapshot := splitQuery(t, source, tableT, 4)
	pooled.Exec(t, "update t set balance = 0")
	for _, reader := range []sources.Source{source, openSource(t, pooled.URL, 4)} {
		requireSameRows(t, expected, readSnapshotRows(t, reader, snapshot))
	}
	pooled.Exec(t, "alter table t add note text")
	<-snapshot.Lost
}

func TestLibpqOptionsAreAccepted(t *testing.T) {
	db, _ := setUpSource(t, "")
	named := strings.Replace(db.URL, "127.0.0.1", "localhost", 1)
	source := openSource(t, named+"&hostaddr=127.0.0.1&keepalives=1&keepalives_idle=30&keepalives_interval=5&keepalives_count=3&gssencmode=disable"+
		"&sslcompression=0&ssl_min_protocol_version=TLSv1.2&fallback_application_name=x&load_balance_hosts=random&tcp_user_timeout=9000"+
		`&options=--work-mem%3D7MB%20-capp.name%3Da%5C%20'b%5C%5C`, 1)
	require.Equal(t, [][]string{{"7MB", `a 'b\`}}, readRows(t, source, sources.Query{SQL: "select current_setting('work_mem') a, current_setting('app.name') b"}))

	// The server listens only on 127.0.0.1.
	_, err := openSource(t, db.URL+"&hostaddr=::1", 1).Tables(t.Context())
	require.ErrorContains(t, err, "cannot reach PostgreSQL at ::1")

	for _, option := range []string{"gssencmode=require", "hostaddr=localhost", "keepalives=yes", "sslcrl=revoked.pem", "ssl_min_protocol_version=1"} {
		_, err := postgres.Open(db.URL+"&"+option, 1)
		name, _, _ := strings.Cut(option, "=")
		require.ErrorContains(t, err, "URL option "+name)
		require.True(t, fault.IsPermanent(err))
	}
}
