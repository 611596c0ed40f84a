package pgwire_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/server/pgwire"
)

func TestCachedResultIsServedInEveryModeUnlessSessionDisablesIt(t *testing.T) {
	s := newFixture(t, pgwire.Config{})
	s.apply(t, "sources: {shop: {url: %q, result_ttl: 1h}}\n")
	conn := s.connect(t)
	const ids = "select id as short_description from shop.orders order by 1"
	expected := column[int64](t, conn, ids)
	require.Len(t, expected, 120)
	s.source.Exec(t, "delete from orders where id > 100")
	for _, mode := range []pgx.QueryExecMode{pgx.QueryExecModeSimpleProtocol, pgx.QueryExecModeExec, pgx.QueryExecModeCacheStatement} {
		assert.Equal(t, expected, column[int64](t, conn, ids, mode))
	}

	run := func(command string) {
		_, err := conn.Exec(t.Context(), command)
		require.NoError(t, err)
	}
	run("declare c cursor with hold for " + ids)
	assert.Equal(t, expected[:7], column[int64](t, conn, "fetch 7 from c", pgx.QueryExecModeSimpleProtocol))
	assert.Equal(t, expected[7:], column[int64](t, conn, "fetch all from c", pgx.QueryExecModeSimpleProtocol))

	for _, name := range []string{"one", "two"} {
		run("set application_name = " + name)
		assert.Equal(t, []string{name}, column[string](t, conn, "select current_setting('application_name') from shop.orders where id = 1"))
	}

	run("set larder.result_cache = off")
	assert.Equal(t, expected[:100], column[int64](t, conn, ids))
	run("reset larder.result_cache")
	assert.Equal(t, expected, column[int64](t, conn, ids))
	run("clear result cache")
	assert.Equal(t, expected[:100], column[int64](t, conn, ids))
}
