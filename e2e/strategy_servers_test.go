package e2e

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/testenv"
)

// A historyServer is a dedicated database with a table t, and the operations of a history in its
// SQL dialect.
type historyServer struct {
	url, addr string
	exec      func(sql string)
	// begin runs sql in a transaction that stays open.
	begin func(sql string) (commit func() error)
	// rows returns a query's rows in larder's text format.
	rows func(sql string) [][]string

	steps int    // steps per history, unless LARDER_TEST_SEEDS is set
	now   string // SQL expression for a row's update timestamp
	widen string // ALTER TABLE clause that changes n to bigint
}

var historyServers = map[string]func(*testing.T) historyServer{
	"PostgreSQL": func(t *testing.T) historyServer { return postgresHistory(t, (*testenv.Server).NewDatabase, 70) },
	"en_US":      func(t *testing.T) historyServer { return postgresHistory(t, (*testenv.Server).NewGlibcDatabase, 20) },
	"ICU":        func(t *testing.T) historyServer { return postgresHistory(t, (*testenv.Server).NewICUDatabase, 20) },
	"MariaDB":    mariaDBHistory,
}

func postgresHistory(t *testing.T, createDatabase func(*testenv.Server, testing.TB) *testenv.Database, stepCount int) historyServer {
	db := createDatabase(testenv.DedicatedPostgres(t, "autovacuum=off"), t)
	db.Exec(t, `create table t (id int primary key, day date, n int, price numeric, deleted bool, at timestamptz);
		insert into t select i, current_date - i, i, trim_scale(i / 4.0), false, now() from generate_series(1, 80) i`)
	return historyServer{
		url: db.URL, addr: db.Server.Addr(), steps: stepCount, now: "now()", widen: "alter n type bigint using n + 1",
		exec: func(sql string) { db.Exec(t, sql) },
		rows: func(sql string) [][]string { return db.Rows(t, "set timezone = 'UTC'; "+sql) },
		begin: func(sql string) func() error {
			tx := (&cacheSet{t: t, db: db}).beginTx(sql)
			return func() error { return tx.Commit(t.Context()) }
		},
	}
}

var paddedTimestamp = regexp.MustCompile(`:\d\d\.\d{6}$`)

func mariaDBHistory(t *testing.T) historyServer {
	db := testenv.DedicatedMariaDB(t).NewDatabase(t)
	db.Exec(t, `create table t (id bigint unsigned primary key, day date, n int, price decimal(20,7), deleted bool, at timestamp(6) null);
		insert into t select seq, current_date - interval seq day, seq, seq / 4, false, now(6) from seq_1_to_80`)
	return historyServer{
		url: db.URL, addr: db.Server.Addr(), steps: 40, now: "now(6)", widen: "modify n bigint",
		exec: func(sql string) { db.Exec(t, sql) },
		rows: func(sql string) [][]string {
			rows := db.Rows(t, sql)
			for _, row := range rows {
				for i, value := range row {
					if paddedTimestamp.MatchString(value) {
						row[i] = strings.TrimSuffix(strings.TrimRight(value, "0"), ".") + "+00"
					}
				}
			}
			return rows
		},
		begin: func(sql string) func() error {
			tx, err := db.DB.BeginTx(t.Context(), nil)
			require.NoError(t, err)
			_, err = tx.Exec(sql)
			require.NoError(t, err)
			return tx.Commit
		},
	}
}
