package postgres_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/testenv"
)

func TestOnlyAnOutageOpensTheBreaker(t *testing.T) {
	db, _ := setUpSource(t, "create table t as select 1 as id")
	proxy := testenv.Proxy(t, db.Server.Addr())
	url := strings.Replace(db.URL, db.Server.Addr(), proxy.Addr, 1)
	opensBreaker := func(url string, q sources.Query, expected string) bool {
		source, breaker := openSource(t, url, 1), sources.NewBreaker("shop")
		source.SetBreaker(breaker)
		for range 5 {
			_, _, err := sources.ReadAll(t.Context(), source, q, t.TempDir())
			require.ErrorContains(t, err, expected)
		}
		return breaker.Check() != nil
	}
	require.False(t, opensBreaker(url, sources.Query{SQL: "select nonsense from t"}, "nonsense"))
	require.False(t, opensBreaker(strings.Replace(url, "://", "://nobody", 1), sources.Query{Table: "t"}, "nobody"))

	db.Exec(t, `create function short_lock_timeout() returns int language sql set lock_timeout = '1ms' as 'select id from t'`)
	migration := openSession(t, db)
	migration("begin; lock table t")
	require.False(t, opensBreaker(url, sources.Query{SQL: "select short_lock_timeout()"}, "lock"))
	migration("rollback")

	proxy.SetOutage(true)
	require.True(t, opensBreaker(url, sources.Query{Table: "t"}, "cannot reach PostgreSQL"))
}

func TestIdleSharedSnapshotReleasesTheLastConnection(t *testing.T) {
	db, _ := setUpSource(t, "create table t as select 1 as id")
	source := openSource(t, db.URL, 1)
	source.SetPinnedIdleTimeout(0)
	shared, err := source.OpenSharedSnapshot(t.Context(), []sources.Query{{Table: "t"}})
	require.NoError(t, err)
	defer shared.Close()
	require.Equal(t, [][]string{{"1"}}, readRows(t, source, sources.Query{Table: "t", AsOf: shared.ID}))

	require.Equal(t, [][]string{{"1"}}, readRows(t, source, sources.Query{Table: "t"}))
	<-shared.Lost
}
