package testenv_test

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestDataSurvivesRestartAndReplicatesToStandby(t *testing.T) {
	server := testenv.DedicatedPostgres(t)
	db := server.NewDatabase(t)
	db.Exec(t, "create table t as select 1 a, null b, '' c")
	server.Stop(t)
	server.Start(t)
	standby := server.Standby(t).Database(db.Name)
	require.Equal(t, [][]string{{"1", testenv.Null, "", "t"}}, standby.Rows(t, "select *, pg_is_in_recovery() from t"))
}

func TestProxyCutsOnceAfterByteCount(t *testing.T) {
	db := testenv.Postgres(t)
	proxy := testenv.Proxy(t, db.Server.Addr())
	read := func() error {
		conn, err := pgx.Connect(t.Context(), strings.Replace(db.URL, db.Server.Addr(), proxy.Addr, 1))
		require.NoError(t, err)
		_, err = conn.Exec(t.Context(), "select repeat('x', 100000)")
		return err
	}
	proxy.CutAfter(50_000)
	require.Error(t, read())
	require.NoError(t, read())
}

func TestFreePortsAreUniqueAndBelowEphemeralRange(t *testing.T) {
	setting, err := os.ReadFile("/proc/sys/net/ipv4/ip_local_port_range")
	require.NoError(t, err)
	firstEphemeralPort, err := strconv.Atoi(strings.Fields(string(setting))[0])
	require.NoError(t, err)
	seen := map[int]bool{}
	for range 500 { // enough for random selection alone to produce a duplicate
		port, err := testenv.FreePort()
		require.NoError(t, err)
		require.Less(t, port, firstEphemeralPort)
		require.False(t, seen[port], port)
		seen[port] = true
	}
}

func TestDatabasesSortByTheirLocale(t *testing.T) {
	const query = `select string_agg(s, ',' order by s), current_setting('timezone') from unnest(array['Zoe', '_x', 'bob']) s`
	require.Equal(t, [][]string{{"Zoe,_x,bob", "UTC"}}, testenv.Postgres(t).Rows(t, query))
	require.Equal(t, [][]string{{"bob,_x,Zoe", testenv.GlibcDatabaseZone}}, testenv.GlibcPostgres(t).Rows(t, query))
	require.Equal(t, [][]string{{"_x,bob,Zoe", "UTC"}}, testenv.ICUPostgres(t).Rows(t, query))
}
