package mysql_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/testenv"
)

func TestOnlyAnOutageOpensTheBreaker(t *testing.T) {
	db := testenv.MariaDB(t)
	proxy := testenv.Proxy(t, db.Server.Addr())
	url := strings.Replace(db.URL, db.Server.Addr(), proxy.Addr, 1)
	opensBreaker := func(url, expected string) bool {
		source, breaker := openSource(t, url, 1), sources.NewBreaker("shop")
		source.SetBreaker(breaker)
		for range 5 {
			_, err := source.Describe(t.Context(), sources.Query{SQL: "select nonsense"})
			require.ErrorContains(t, err, expected)
		}
		return breaker.Check() != nil
	}
	require.False(t, opensBreaker(url, "nonsense"))
	require.False(t, opensBreaker(strings.Replace(url, "://admin:", "://admin:wrong", 1), "Access denied"))
	proxy.SetOutage(true)
	require.True(t, opensBreaker(url, "connect to"))
}
