package e2e

import (
	"fmt"
	"io/fs"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/server/httpapi"
	"github.com/larder-cache/larder/testenv"
)

const statementsShop = `
	create table orders as select id, date '2026-01-01' + id / 10 as ordered_on, (array['EMEA', 'APAC'])[id % 2 + 1] as region, id as total
		from generate_series(1, 500) id;
	alter table orders add primary key (id);
	create table customers as select id, 'name ' || id as name from generate_series(1, 20) id;
	create table "Odd ""One""" as select 1 as n;
	create table payroll as select 1 as id;
	create table zero as select 0 as n`

const statementsFile = `
sources:
  shop: {url: %q}
mappings:
  orders:
    source: shop
    table: orders
    cache: {refresh: partitions, partition: [{column: ordered_on, by: month}, {column: region, by: value}]}
  payroll: {source: shop, table: payroll, cache: {}}
  broken: {source: shop, sql: select 1 / n as n from zero, cache: {retry: none}}
jobs:
  nightly: {refresh: [orders]}
  Doomed: {refresh: [broken]}
roles:
  analyst: {read: {orders: {}, shop.customers: {}}}
  loader: {operate: [orders]}
users:
  ada: {role: analyst, password: ada-password}
  bob: {role: analyst, password: bob-password}
  loader: {role: loader, password: loader-password}
`

func TestStatements(t *testing.T) {
	t.Parallel()
	shop := testenv.Postgres(t)
	shop.Exec(t, statementsShop)
	s := startStack(t, fmt.Sprintf(statementsFile, shop.URL))
	for _, step := range []struct {
		name string
		run  func(*testing.T, *stack, *testenv.Database)
	}{
		{"caching from psql", checkCacheStatements}, {"running from psql", checkRunStatements}, {"statistics", checkStatisticsByUser},
		{"parameters and scripts", checkParametersAndScripts}, {"validation errors", checkStatementErrors}, {"permissions", checkStatementPermissions},
		{"cancelling", checkLoadCancellation}, {"failed sign-ins", checkSignInRateLimit},
	} {
		t.Run(step.name, func(t *testing.T) { step.run(t, s, shop) })
	}
}

func checkCacheStatements(t *testing.T, s *stack, shop *testenv.Database) {
	psql := func(statement string) []record { return runPsql(t, s.Server.Postgres, statement) }
	const all = `select * from %sorders order by id`

	loaded := psql(`OFFSITE CACHE TABLE shop.orders TO Memory WITH (expireInSec "3600");   -- "-1": never expires`)
	assert.Equal(t, []string{"shop.orders succeeded memory 500"}, selectColumns(loaded, "dataset", "status", "tier", "rows_written"))
	require.NotNil(t, s.cacheStatus(t, "shop.orders").UncacheAt)
	assert.WithinDuration(t, time.Now().Add(time.Hour), *s.cacheStatus(t, "shop.orders").UncacheAt, waitTimeout)

	psql(`OFFSITE CACHE TABLE shop.orders TO Memory WITH (deltaColumn "ordered_on", deltaCycle "Daily");`)
	assert.Contains(t, selectColumns(psql(`SHOW CACHE TABLES;`), "dataset", "refresh", "schedule", "uncache_at", "made_by"), "shop.orders partitions daily  sql")
	shop.Exec(t, `insert into orders values (501, '2026-02-20', 'EMEA', 1), (502, '2026-02-25', 'APAC', 2)`)
	assert.Equal(t, []string{"3"}, selectColumns(psql(`refresh cache shop.orders`), "rows_read"), "the newest cached day and what follows")
	assert.Equal(t, shop.Rows(t, fmt.Sprintf(all, "")), s.queryRows(t, fmt.Sprintf(all, "shop.")))

	psql(`UNCACHE TABLE shop.orders`) // A move would leave the files of an older version to be counted.
	psql(`OFFSITE CACHE TABLE shop.orders TO File WITH (expireInSec "-1", partCount "100");`)
	status, files := s.cacheStatus(t, "shop.orders"), 0
	require.Equal(t, model.Lake, status.Tier)
	assert.Nil(t, status.UncacheAt)
	require.NoError(t, filepath.WalkDir(strings.TrimPrefix(*status.Location, "file://"), func(path string, _ fs.DirEntry, err error) error {
		if filepath.Ext(path) == ".parquet" {
			files++
		}
		return err
	}))
	assert.Equal(t, 100, files)
	assert.Equal(t, shop.Rows(t, fmt.Sprintf(all, "")), s.queryRows(t, fmt.Sprintf(all, "shop.")))

	assert.Equal(t, []string{"drop succeeded"}, selectColumns(psql(`OFFSITE UNCACHE TABLE shop.orders;`), "operation", "status"))
	assert.Empty(t, psql(`OFFSITE CACHE PROGRESS;                       -- loads under way`))
	assert.NotContains(t, selectColumns(psql(`SHOW CACHE TABLES;`), "dataset"), "shop.orders")
}

func checkRunStatements(t *testing.T, s *stack, shop *testenv.Database) {
	psql := func(statement string) []record { return runPsql(t, s.Server.Postgres, statement) }
	assert.Equal(t, []string{"502"}, selectColumns(psql(`REFRESH CACHE orders FULL;`), "rows_read"))
	expected := shop.Rows(t, `select count(*) from orders where ordered_on < '2026-02-01' and region = 'EMEA'`)[0]
	assert.Equal(t, expected, selectColumns(psql(`REFRESH CACHE orders FROM '2026-01-01' TO '2026-02-01' PARTITION region = 'EMEA';`), "rows_read"))
	requireSucceeded(t, s.await(t, psql(`REFRESH CACHE orders NOWAIT;`)[0]["job_id"]))
	shop.Exec(t, `delete from orders where id = 1`)
	assert.Equal(t, []string{"validate 1"}, selectColumns(psql(`VALIDATE CACHE orders;`), "operation", "rows_deleted"))
	assert.Equal(t, []string{"orders succeeded"}, selectColumns(psql(`RUN JOB nightly;`), "dataset", "status"))
	id := psql(`RUN JOB nightly NOWAIT;`)[0]["job_id"]
	requireSucceeded(t, s.await(t, id))
	assert.Equal(t, []string{"Doomed  ", "nightly " + id + " succeeded"}, selectColumns(psql(`SHOW JOBS;`), "job", "last_id", "last_status"))
	assert.Len(t, psql(`CLEAR RESULT CACHE;`), 1)
	for _, setting := range []string{"larder.result_cache", "larder.projections", "larder.live"} {
		assert.Equal(t, []string{"off"}, selectColumns(psql("SET "+setting+" = off; -- this connection only\nSHOW "+setting), setting))
	}

	failure := s.connectAs(t, "").requireError(t, `run job doomed`)
	assert.Equal(t, "38000", failure.Code)
	assert.Regexp(t, `^job \S+ failed: refresh broken: .*division by zero`, failure.Message)
}

func checkStatisticsByUser(t *testing.T, s *stack, _ *testenv.Database) {
	psql := func(statement string) []record { return runPsql(t, s.Server.Postgres, statement) }
	psql(`DELETE QUERY STATISTICS;`)
	assert.Empty(t, psql(`SHOW QUERY STATISTICS;`))
	ada, bob := s.connectAs(t, "ada"), s.connectAs(t, "bob")
	for _, secret := range []string{"'hunter2'", "'hunter2'", "$$swordfish$$ /* hunter2 */"} {
		ada.query(t, `select count(*) from orders o join shop.customers c using (id) where name <> `+secret)
	}
	bob.query(t, `select id as bobs from orders where id in (7, 8, 9)`)
	s.queryRows(t, `table payroll`)

	own := ada.query(t, `SHOW QUERY STATISTICS`)
	assert.Equal(t, []string{"select count(*) from orders o join shop.customers c using (id) where name <> ? 3 t t"},
		selectColumns(own, "text", "count", "is_join", "is_aggregation"))
	assert.Equal(t, []string{"select id as bobs from orders where id in (?) 1 f f"},
		selectColumns(bob.query(t, `show query statistics`), "text", "count", "is_join", "is_aggregation"))
	assert.ElementsMatch(t, []string{"ada", "bob", "larder"}, selectColumns(psql(`SHOW QUERY STATISTICS;`), "user"))

	byHash := `SHOW QUERY TABLE STATISTICS '` + own[0]["hash"] + `';`
	assert.Equal(t, []string{"orders dimension 3", "shop.customers dimension 3"}, selectColumns(psql(byHash), "table", "type", "times_used"))
	assert.Equal(t, "42704", bob.requireError(t, byHash).Code)
	assert.Equal(t, []string{"orders 4", "shop.customers 3", "payroll 1"}, selectColumns(psql(`SHOW QUERY TABLE STATISTICS TYPE ALL;`), "table", "times_used"))
	assert.Equal(t, []string{"orders", "shop.customers"}, selectColumns(bob.query(t, `SHOW QUERY TABLE STATISTICS TYPE DIMENSION`), "table"))
	assert.Empty(t, psql(`SHOW QUERY TABLE STATISTICS TYPE FACT;`))
}

func checkParametersAndScripts(t *testing.T, s *stack, shop *testenv.Database) {
	owner := s.connectAs(t, "")
	expected := shop.Rows(t, `select count(*) from orders where ordered_on >= '2026-02-01' and region = 'APAC'`)[0]
	assert.Equal(t, expected, selectColumns(owner.query(t, `/* etl */ Refresh Cache PUBLIC.Orders from $1 partition REGION = $2`, "2026-02-01", "APAC"), "rows_read"))

	assert.Equal(t, expected, selectColumns(owner.query(t, `REFRESH CACHE orders FROM '2026-02-01'::date PARTITION region = 'APAC'`), "rows_read"))

	results, err := owner.PgConn().Exec(t.Context(), `cache table shop."Odd ""One""" with (schedule = 'every 5m', retry '{count: 1}'); -- a; b
		select n from shop."Odd ""One"""; uncache table "shop"."Odd ""One"""`).ReadAll()
	require.NoError(t, err)
	require.Len(t, results, 3)
	assert.Equal(t, `shop.Odd "One"`, string(results[2].Rows[0][1]))

	// Over HTTP a setting lasts for the rest of the request, and the last statement's result is
	// returned.
	shop.Exec(t, `update orders set total = -1 where id = 2`)
	const total = `select total from orders where id = 2`
	assert.Equal(t, [][]string{{"-1"}}, s.queryRows(t, `SET larder.live = on; `+total))
	assert.Equal(t, [][]string{{"2"}}, s.queryRows(t, total))
	const day = `select timestamptz '2026-01-31 20:00+00'::date::text from orders where id = 2`
	assert.Equal(t, [][]string{{"2026-02-01"}}, s.queryRows(t, `SET TIME ZONE 'Asia/Tokyo'; `+day))
	assert.Equal(t, [][]string{{"2026-01-31"}}, s.queryRows(t, `SET timezone = 'Asia/Tokyo'; SET timezone TO default; `+day))
	assert.Equal(t, [][]string{{"2026-01-31"}}, s.queryRows(t, day))
	_, err = s.query(t.Context(), httpapi.SQLRequest{SQL: `REFRESH CACHE orders FULL; REFRSH CACHE payroll`})
	require.ErrorContains(t, err, `did you mean "REFRESH"? (at character 28)`)
	assert.Equal(t, [][]string{{"2"}}, s.queryRows(t, total), "nothing runs if a statement has a syntax error")
	assert.Equal(t, [][]string{{"-1"}}, s.queryRows(t, `REFRESH CACHE orders FULL; `+total))
}

func checkStatementErrors(t *testing.T, s *stack, _ *testenv.Database) {
	owner := s.connectAs(t, "")
	for marked, expected := range map[string]string{
		`select 'é'; CACHE TABLE shop.orders TO ^Memroy`: `expected MEMORY, SSD, LAKE, FILE or DATABASE; did you mean "MEMORY"?`,
		`SHOW CACHE^`:                 `expected TABLES, POLICY or PROGRESS`,
		`CACHE TABLE ^shop.ordrs`:     `did you mean "shop.orders"?`,
		`CACHE TABLE ^orders TO File`: `the file declares the cache of orders`,
		`CACHE TABLE shop.orders TO Memory WITH (partCount ^"4")`:                                 `partCount: applies to the lake and ssd tiers`,
		`CACHE TABLE shop.orders WITH (deltaColumn ^"ordered_on", deltaCycle "Hourly")`:           `Hourly needs a timestamp`,
		`CACHE TABLE shop.orders WITH (deltaColumn ^"region", deltaCycle "Daily")`:                `use a date or a timestamp`,
		`CACHE TABLE shop.orders WITH (refresh "cdc", watermark ^"totl")`:                         `did you mean "total"?`,
		`UPDATE CACHE POLICY TABLE TYPE FACT STORAGE MEMORY BASELINE SCAN 3 WITH (format ^delta)`: `applies to the lake and ssd tiers`,
		`REFRESH CACHE ^ordrs`: `did you mean "orders"?`,
		`REFRESH CACHE ^orders FROM '2026-02-01' TO '2026-01-01'`: `TO 2026-01-01 must be later than FROM 2026-02-01`,
		`RUN JOB ^nightli`:              `did you mean "nightly"?`,
		`UNCACHE TABLE ^shop.customers`: `is not cached`,
	} {
		before, after, _ := strings.Cut(marked, "^")
		failure := owner.requireError(t, before+after)
		assert.Contains(t, failure.Message, expected, marked)
		assert.EqualValues(t, len([]rune(before))+1, failure.Position, marked)
	}
	assert.Equal(t, []string{"broken", "orders", "payroll"}, s.cacheNames(t))
	assert.Empty(t, owner.query(t, `SHOW CACHE POLICY`))
}

func checkStatementPermissions(t *testing.T, s *stack, _ *testenv.Database) {
	ada, loader := s.connectAs(t, "ada"), s.connectAs(t, "loader")
	for _, statement := range []string{
		`CACHE TABLE shop.customers`, `CACHE TABLE shop.*`, `CACHE TABLE *s`, `UNCACHE TABLE *s`, `UNCACHE TABLE payroll`, `REFRESH CACHE payroll`, `REFRESH CACHE payrol`, `REFRESH CACHE *`,
		`VALIDATE CACHE payroll`, `RUN JOB doomed`, `UPDATE CACHE POLICY TABLE TYPE FACT STORAGE FILE BASELINE SCAN 1`,
		`DELETE CACHE POLICY TABLE TYPE FACT`, `DELETE QUERY STATISTICS`, `CLEAR RESULT CACHE`,
	} {
		assert.Equal(t, "42501", ada.requireError(t, statement).Code, statement)
		assert.Equal(t, "42501", loader.requireError(t, statement).Code, statement)
	}
	assert.Equal(t, "42501", ada.requireError(t, `RUN JOB nightly`).Code)
	assert.Equal(t, []string{"succeeded"}, selectColumns(loader.query(t, `RUN JOB nightly`), "status"))
	assert.Equal(t, []string{"orders"}, selectColumns(ada.query(t, `SHOW CACHE TABLES`), "dataset"))
	assert.Equal(t, []string{"nightly"}, selectColumns(loader.query(t, `SHOW JOBS`), "job"))
	assert.Empty(t, ada.query(t, `SHOW JOBS`))
}

func checkLoadCancellation(t *testing.T, s *stack, shop *testenv.Database) {
	shop.Exec(t, `create view endless as select 1 as n from pg_sleep(600)`)
	waiting, owner := s.connectAs(t, ""), s.connectAs(t, "")
	ended := make(chan error, 1)
	go func() {
		_, err := waiting.Exec(t.Context(), `CACHE TABLE shop.endless`)
		ended <- err
	}()
	require.Eventually(t, func() bool {
		return len(shop.Rows(t, `select from pg_stat_activity where wait_event = 'PgSleep' and datname = current_database()`)) > 0
	}, waitTimeout, pollInterval)
	progress := owner.query(t, `CACHE PROGRESS`)
	require.Equal(t, []string{"shop.endless running"}, selectColumns(progress, "dataset", "status"))
	assert.Empty(t, s.connectAs(t, "ada").query(t, `CACHE PROGRESS`))

	require.NoError(t, waiting.PgConn().CancelRequest(t.Context()))
	var failure *pgconn.PgError
	require.ErrorAs(t, <-ended, &failure)
	assert.Equal(t, "57014", failure.Code)
	assert.Len(t, waiting.query(t, `CACHE PROGRESS`), 1, "the load continues and the connection stays open")

	assert.Equal(t, []string{"succeeded"}, selectColumns(owner.query(t, `UNCACHE TABLE shop.endless`), "status"))
	load := s.await(t, progress[0]["run_id"])
	assert.Equal(t, model.Cancelled, load.Status)
	assert.Equal(t, "the dataset was uncached", errorText(load.Error))
	assert.Empty(t, owner.query(t, `CACHE PROGRESS`))
}

func checkSignInRateLimit(t *testing.T, s *stack, _ *testenv.Database) {
	config, err := pgconn.ParseConfig(s.Server.Postgres)
	require.NoError(t, err)
	config.User, config.Password = "bob", "mistyped"
	require.Eventually(t, func() bool {
		_, err := pgconn.ConnectConfig(t.Context(), config)
		return assert.Error(t, err) && strings.Contains(err.Error(), "too many failed sign-ins")
	}, waitTimeout, pollInterval)
	failedAttempts := 0
	require.Eventually(t, func() bool {
		failedAttempts++
		status, _, err := sendRequest(t, http.MethodGet, s.Server.HTTP+"/v1/caches", "", "Authorization", fmt.Sprint("Bearer mistyped", failedAttempts))
		return err == nil && status == http.StatusTooManyRequests
	}, waitTimeout, pollInterval)
	s.callAPI(t, http.StatusOK, http.MethodGet, "/v1/caches", "")
	assert.Len(t, s.connectAs(t, "ada").query(t, `select 1`), 1)
}
