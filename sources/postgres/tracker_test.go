package postgres_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/testenv"
)

var tableT = sources.Query{Table: "t"}

func queryPosition(t *testing.T, source sources.Tracker) sources.Position {
	t.Helper()
	p, err := source.Position(t.Context(), tableT)
	require.NoError(t, err)
	return p
}

// The test uses a dedicated server, since all databases of a server share transaction ids.
func TestOpenTransactionsAreSeenWithNoPrivilege(t *testing.T) {
	server := testenv.DedicatedPostgres(t)
	db := server.NewDatabase(t)
	db.Exec(t, "create table t (id int)")
	url := createReader(t, db, "select on t")
	source, other := openSource(t, url, 2), openSession(t, db)

	for name, steps := range map[string][]string{
		"a writer":                        {"begin; insert into t values (1)", "commit"},
		"one that has not written yet":    {"begin", "insert into t values (1)", "commit"},
		"a prepared one":                  {"begin; insert into t values (1); prepare transaction 'p'", "commit prepared 'p'"},
		"one that is prepared afterwards": {"begin", "insert into t values (1); prepare transaction 'p'", "commit prepared 'p'"},
	} {
		other(steps[0])
		earlier := queryPosition(t, source).Open
		for _, step := range steps[1:] {
			now := queryPosition(t, source).Open
			require.True(t, !earlier.EndedBy(now) || len(earlier.Active) > 0 && now.Prepared, "%s, before %s", name, step)
			other(step)
		}
		require.True(t, earlier.EndedBy(queryPosition(t, source).Open), name)
	}

	t.Run("ignores its own reads and other databases' transactions", func(t *testing.T) {
		splitQuery(t, source, tableT, 1)
		openSession(t, server.NewDatabase(t))("begin; select 1")
		earlier := queryPosition(t, source).Open
		require.True(t, earlier.EndedBy(queryPosition(t, source).Open))
		require.Equal(t, earlier.Next, queryPosition(t, source).Open.Next, "Position must not consume a transaction id")
	})

	t.Run("on a standby", func(t *testing.T) {
		standby := server.Standby(t).Database(db.Name)
		follower := openSource(t, standby.URL, 4)
		other("begin; insert into t values (1)")
		db.Exec(t, "insert into t select generate_series(1, 5000)")
		waitForReplay(t, db, standby)
		requireSameRows(t, db.Rows(t, "table t"), readRows(t, follower, tableT))
		earlier := queryPosition(t, follower)
		require.False(t, earlier.Open.EndedBy(queryPosition(t, follower).Open))
		other("commit")
		waitForReplay(t, db, standby)
		require.True(t, earlier.Open.EndedBy(queryPosition(t, follower).Open))

		primary := queryPosition(t, source)
		require.Equal(t, []string{primary.Database, primary.Generation}, []string{earlier.Database, earlier.Generation})
		standby.Exec(t, "select pg_promote()")
		require.NotEqual(t, earlier.Generation, queryPosition(t, follower).Generation, "a promoted standby may lack the last commits")
	})
}

func TestGenerationChangesWhenRowsMayHaveWithNoNewWatermark(t *testing.T) {
	const create = "create table t (id int, v int)"
	db, source := setUpSource(t, create)
	for _, change := range []string{
		"truncate t", "alter table t alter v type int using v + 1", "alter table t drop v, add v int default 5", "drop table t; " + create,
	} {
		before := queryPosition(t, source)
		db.Exec(t, "insert into t values (1, 1); create index on t (id); analyze t")
		require.Equal(t, before.Generation, queryPosition(t, source).Generation)
		db.Exec(t, change)
		require.NotEqual(t, before.Generation, queryPosition(t, source).Generation, change)
		require.Equal(t, before.Database, queryPosition(t, source).Database)
	}
	_, another := setUpSource(t, create)
	require.NotEqual(t, queryPosition(t, source).Database, queryPosition(t, another).Database)
}

func TestDistinctValuesUseFilterFormat(t *testing.T) {
	_, source := setUpSource(t, `create table t as select * from (values
		(true, 'a'::char(3), timestamptz '2026-03-29 21:59:59+00'), (false, 'b'::char(3), '2026-03-29 22:00+00'), (null, null, null)) v(flag, code, at)`)
	for p, expected := range map[model.Partition][]string{
		{Column: "flag", By: model.ByValue}: {"false", "true"},
		{Column: "code", By: model.ByValue}: {"a  ", "b  "},
		{Column: "at", By: model.ByDay}:     {"2026-03-28 23:00:00+00", "2026-03-29 22:00:00+00"},
	} {
		actual, err := source.Distinct(t.Context(), tableT, p, "Europe/Paris", 10)
		require.NoError(t, err)
		require.Equal(t, expected, actual)
	}
}
