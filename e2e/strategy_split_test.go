package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/testenv"
)

func TestSplitLoadsReadEveryRowOnce(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.Exec(t, `create table t (at timestamptz, region text);
		insert into t select timestamptz '2024-01-01Z' + i * interval '100 hours', (array['EMEA', 'APAC', 'US', null])[1 + i % 4] from generate_series(0, 40) i;
		insert into t values (null, 'EMEA'), ('1900-01-01Z', 'EMEA'), ('2500-01-01Z', 'US')`)
	c := newCacheSet(t, db, db.URL, allTiers)
	for _, split := range []string{
		"{column: at, by: month}",
		"{column: at, by: month, from: 2024-02-15, to: 2024-05-01}",
		"{column: at, by: year, values: [2024, 2024-06]}",
		"{column: region, by: value}",
		"{column: region, values: [EMEA, APAC, EMEA]}",
	} {
		c.define("table: t", "timezone: Asia/Kathmandu, split: "+split)
		c.requireRowCounts(c.runAndCompare(model.Work{Full: true}), 44, 0)
	}
}

func TestTenThousandChunksFitOneRun(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.Exec(t, "create table t (day date primary key); insert into t select date '1990-01-01' + i * 100 from generate_series(0, 99) i")
	c := cacheInMemory(t, db, db.URL, "split: {column: day, by: day, from: 1990-01-01, to: 2017-05-19}")
	c.requireRowCounts(c.refreshAndCompare(), 100, 0)
}

// gatedViewSQL creates a view of the table real whose April rows block on a lock that the test
// holds.
const gatedViewSQL = `create table real (id int primary key, day date, at bigint, v text);
	insert into real select i, date '2024-01-01' + i, 1, 'first' from generate_series(0, 149) i;
	create function payload(day date, v text) returns text stable language plpgsql as $$ begin
		if extract(month from day) = 4 then perform pg_advisory_xact_lock_shared(4); end if;
		return v;
	end $$;
	create view t as select id, day, at, payload(day, v) as v from real;`

func TestKilledSplitLoadResumesFromCompletedChunks(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.Exec(t, gatedViewSQL)
	proxy := testenv.Proxy(t, db.Server.Addr())
	db.Exec(t, "update real set v = repeat('x', 20000) where day < '2024-04-01'")
	p := newProject(t, fmt.Sprintf(`
sources: {db: {url: %q, live: false, max_connections: 1}}
mappings:
  t: {source: db, table: t, key: [id], cache: {refresh: cdc, watermark: at, split: {column: day, by: month, from: 2024-01-01, to: 2024-06-01}}}
`, strings.Replace(db.URL, db.Server.Addr(), proxy.Addr, 1)))
	gate := db.Connect(t)
	_, err := gate.Exec(t.Context(), "select pg_advisory_lock(4)")
	require.NoError(t, err)

	server, _ := p.serve(t)
	job := parseJSON[model.JobRun](t, p.mustRun(t, "refresh", "t", "--no-wait", "--json"))
	server.waitUntil(t, func() bool {
		return len(db.Rows(t, "select from pg_stat_activity where datname = current_database() and wait_event = 'advisory'")) > 0
	})
	server.stop(t, syscall.SIGKILL)
	finishedChunks := proxy.SentBytes()
	require.Greater(t, finishedChunks, int64(91*20000))

	db.Exec(t, `update real set day = '2024-01-15' where id = 140; -- from an unread chunk to a finished one
		update real set day = '2024-05-15', v = 'moved' where id = 3; -- and the other way
		update real set v = 'stamped', at = 2 where id = 4;
		delete from real where id = 5;
		insert into real values (500, '2024-02-02', 2, 'new')`)
	require.NoError(t, gate.Close(t.Context()))
	run := parseJSON[model.JobRun](t, p.mustRun(t, "wait", job.ID, "--json")).Runs[0]
	require.Contains(t, run.Note, "resumed from the chunks")
	require.Less(t, proxy.SentBytes()-finishedChunks, finishedChunks/10, "no finished chunk was read again")
	require.Equal(t, db.Rows(t, "select * from real order by id"), p.queryRows(t, "select * from t order by id"))
}

func TestSplitLoadThatCannotBeRepairedRestarts(t *testing.T) {
	t.Parallel()
	t.Run("without a key", func(t *testing.T) { checkLoadRestarts(t, "table: t") })
	t.Run("without a watermark", func(t *testing.T) { checkLoadRestarts(t, "table: t, key: [id]") })
}

func checkLoadRestarts(t *testing.T, mapping string) {
	db := testenv.Postgres(t)
	db.Exec(t, gatedViewSQL)
	c := newCacheSet(t, db, db.URL, map[string]string{"in_memory": allTiers["in_memory"]})
	c.define(mapping, "split: {column: day, by: month, from: 2024-01-01, to: 2024-06-01}, retry: {count: 3, interval: 10ms}")
	gate := c.beginTx("select pg_advisory_xact_lock(4)")
	job := c.startJob(model.Work{})
	const waiting = "from pg_stat_activity where datname = current_database() and wait_event = 'advisory'"
	require.Eventually(t, func() bool { return len(db.Rows(t, "select "+waiting)) > 0 }, waitTimeout, pollInterval)
	c.exec("update real set day = '2024-01-15' where id = 100; update real set day = '2024-04-15' where id = 3; update real set v = 'second'")
	c.exec("select pg_terminate_backend(pid) " + waiting)
	require.NoError(t, gate.Rollback(t.Context()))
	require.Empty(t, requireSucceeded(t, c.await(t, job)).Runs[0].Note)
	c.requireRows(c.sourceRows())
}
