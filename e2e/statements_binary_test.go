package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/testenv"
)

func TestEveryStatementWorksFromPsqlOnTheRealServer(t *testing.T) {
	t.Parallel()
	shop := testenv.Postgres(t)
	shop.Exec(t, statementsShop)
	serverProcess, server := newProject(t, fmt.Sprintf(statementsFile, shop.URL)).serve(t)
	psql := func(statement, columns string) string {
		return strings.Join(selectColumns(runPsql(t, server.Postgres, statement), strings.Fields(columns)...), ", ")
	}
	const scan = "select count(*) from shop.customers;"
	// Each step is a statement, some columns of its result, and their expected values.
	runSteps := func(steps ...[3]string) {
		for _, step := range steps {
			require.Equal(t, step[2], psql(step[0], step[1]), step[0])
		}
	}
	runSteps([][3]string{
		{`OFFSITE CACHE TABLE shop.orders TO Memory WITH (expireInSec "3600");`, "tier rows_written", "memory 500"},
		{`OFFSITE CACHE TABLE shop.orders TO Memory WITH (deltaColumn "ordered_on", deltaCycle "Daily");`, "status", "succeeded"},
		{`OFFSITE CACHE TABLE shop.orders TO File WITH (expireInSec "-1", partCount "100");`, "tier status", "lake succeeded"},
		{`EXPLAIN select * from shop.orders, shop.zero;`, "dataset from", "shop.orders lake, shop.zero live"},
		{"SET larder.live = on;\nexplain (table shop.orders);", "from", "live"},
		{`OFFSITE UNCACHE TABLE shop.orders;`, "operation status", "drop succeeded"},
		{`OFFSITE CACHE PROGRESS;`, "dataset", ""},
		{`SHOW CACHE TABLES;`, "dataset", "broken, orders, payroll"},

		{`REFRESH CACHE orders FULL;`, "rows_read", "500"},
		{`REFRESH CACHE orders FROM '2026-01-01' TO '2026-02-01' PARTITION region = 'EMEA';`, "rows_read", "154"},
		{`VALIDATE CACHE orders;`, "operation rows_deleted", "validate 0"},
		{`RUN JOB nightly;`, "dataset status", "orders succeeded"},
		{`SHOW JOBS;`, "job last_status", "Doomed , nightly succeeded"},
		{`select sum(total) from orders;`, "sum", "125250"},
		{`EXPLAIN select sum(total) from orders;`, "from", "result"},
		{"SET larder.result_cache = off;\nEXPLAIN select sum(total) from orders;", "from", "memory"},
		{`CLEAR RESULT CACHE;`, "cleared", "1"},
		{`EXPLAIN select sum(total) from orders;`, "from", "memory"},

		{`DELETE QUERY STATISTICS;`, "deleted", "1"},
		{`UPDATE CACHE POLICY TABLE TYPE DIMENSION STORAGE FILE BASELINE SCAN 3;`, "storage", "lake"},
		{`SHOW CACHE POLICY;`, "table_type baseline_scan", "dimension 3"},
		{scan, "count", "20"},
		{scan, "count", "20"},
		{`SHOW QUERY STATISTICS;`, "count is_join is_aggregation", "2 f t"},
		{`SHOW QUERY TABLE STATISTICS TYPE ALL;`, "table type times_used", "shop.customers dimension 2"},
	}...)
	runSteps([][3]string{
		{"SHOW QUERY TABLE STATISTICS '" + psql(`SHOW QUERY STATISTICS;`, "hash") + "';", "table times_used", "shop.customers 2"},
		{`SHOW CACHE TABLES;`, "dataset", "broken, orders, payroll"},
		{scan, "count", "20"},
	}...)
	serverProcess.waitUntil(t, func() bool { return psql("EXPLAIN table shop.customers;", "from") == "lake" })
	assert.Equal(t, "dimension", psql(`DELETE CACHE POLICY TABLE TYPE DIMENSION;`, "table_type"))

	driver := connectWire(t, server.Postgres, "")
	assert.Equal(t, []string{"orders memory"}, selectColumns(driver.query(t, "EXPLAIN select * from orders where id = $1", 7), "dataset", "from"))
	assert.EqualValues(t, len("explain select n"), driver.requireError(t, "explain select nope from orders").Position)
	assert.Contains(t, driver.requireError(t, "explain refresh cache orders").Message, "only a query can be explained")
}

func TestClearingResultsReachesEveryServerOfAFleet(t *testing.T) {
	t.Parallel()
	s := startServices(t)
	const yaml = `
sources: {db: {url: "${SHOP_URL}"}}
mappings: {fixed: {source: db, table: orders, mutability: immutable}}`
	first, second := newMember(t, yaml, s.fleetEnv), newMember(t, yaml, s.fleetEnv)
	hasCount := func(expected string) bool {
		return slices.Equal([]string{expected}, second.api.queryRows(t, "select count(*) from fixed")[0])
	}
	require.True(t, hasCount("2"))
	s.shop.Exec(t, "insert into orders values (3)")
	require.True(t, hasCount("2"), "the result is cached")
	first.api.queryRows(t, "CLEAR RESULT CACHE")
	second.process.waitUntil(t, func() bool { return hasCount("3") })

	second.process.stop(t, syscall.SIGTERM)
	s.shop.Exec(t, "insert into orders values (4)")
	first.api.queryRows(t, "CLEAR RESULT CACHE")
	second.start(t)
	assert.True(t, hasCount("4"), "the results cached on disk are not used")
}
