package e2e

import (
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/coordinator/definitions"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/testenv"
)

const policyFile = `
sources:
  shop: {url: %[1]q}
  vault: {url: %[1]q, cache: none}
mappings:
  salaries: {source: shop, table: payroll, cache: none}
  sales: {source: shop, table: orders, type: fact}
`

func TestThirdScanUnderAPolicyStartsTheCaching(t *testing.T) {
	t.Parallel()
	shop := testenv.Postgres(t)
	shop.Exec(t, statementsShop)
	file := fmt.Sprintf(policyFile, shop.URL)
	s := startStack(t, file)
	psql := func(statement string) []record { return runPsql(t, s.Server.Postgres, statement) }
	scan := func(times int, tables ...string) {
		for range times {
			for _, table := range tables {
				s.queryRows(t, "select count(*) from "+table)
			}
		}
	}
	// Draining processes every scan so far, so a cache that is missing afterwards is not merely
	// delayed.
	drainAndListCaches := func() []string {
		require.NoError(t, s.Coordinator.Drain(t.Context()))
		return s.cacheNames(t)
	}

	scan(5, "shop.customers")
	psql(`UPDATE CACHE POLICY TABLE TYPE DIMENSION STORAGE FILE BASELINE SCAN 3;  -- or FACT, MEMORY`)
	scan(2, "shop.customers")
	scan(4, "sales", "shop.orders", "salaries", "shop.payroll", "vault.customers")
	require.Empty(t, drainAndListCaches())

	s.restart(t)
	assert.Equal(t, []string{"dimension lake 3 every 1h 2h"}, selectColumns(psql(`SHOW CACHE POLICY;`), "table_type", "storage", "baseline_scan", "schedule", "max_staleness"))
	psql(`select * from shop.customers`)
	require.Eventually(t, func() bool { return len(s.cacheNames(t)) == 1 && s.cacheStatus(t, "shop.customers").Version > 0 }, waitTimeout, pollInterval)
	s.applyWith(t, file+"  more: {source: shop, table: zero}\n", definitions.ApplyOptions{Prune: true})
	status := s.cacheStatus(t, "shop.customers")
	assert.Equal(t, []any{model.Lake, model.ByPolicy, model.Schedule("every 1h"), int64(20)}, []any{status.Tier, status.CreatedBy, status.Schedule, status.Rows})

	psql(`UNCACHE TABLE shop.customers`)
	scan(4, "shop.customers")
	require.Empty(t, drainAndListCaches())

	assert.Len(t, psql(`DELETE CACHE POLICY TABLE TYPE DIMENSION;`), 1)
	psql(`update cache policy table type fact storage memory baseline scan 2 with (schedule "every 5m")`)
	assert.Equal(t, []string{"fact 10m"}, selectColumns(psql(`SHOW CACHE POLICY;`), "table_type", "max_staleness"))
	scan(3, "sales", "more")
	require.Equal(t, []string{"sales"}, drainAndListCaches())
	require.Eventually(t, func() bool { return s.cacheStatus(t, "sales").Rows == 500 }, waitTimeout, pollInterval)
}

func TestPolicyWorksWithNoServer(t *testing.T) {
	t.Parallel()
	p := newProject(t, "sources: {shop: {url: 'sqlite:shop.db'}}")
	shop, err := sql.Open("sqlite", filepath.Join(p.Dir, "shop.db"))
	require.NoError(t, err)
	_, err = shop.ExecContext(t.Context(), `create table customers (id integer primary key); insert into customers values (1), (2)`)
	require.NoError(t, errors.Join(err, shop.Close()))
	assert.Equal(t, [][]string{{"2"}}, p.queryRows(t, `UPDATE CACHE POLICY TABLE TYPE DIMENSION STORAGE MEMORY BASELINE SCAN 2; select count(*) from shop.customers`))
	p.queryRows(t, `table shop.customers`)
	caches := p.queryRows(t, `SHOW CACHE TABLES`)
	require.Len(t, caches, 1)
	assert.Equal(t, []string{"shop.customers", "memory"}, caches[0][:2])
}

func TestPlanNotesAGlobOfARoleThatMatchesNothing(t *testing.T) {
	t.Parallel()
	shop := testenv.Postgres(t)
	shop.Exec(t, statementsShop)
	s := startStack(t, "")
	plan, err := s.Coordinator.Definitions.Plan(t.Context(), authz.Owner(), s.file(fmt.Sprintf(policyFile, shop.URL)+`roles:
  r:
    read: {"sal*": {}, "sael*": {}, "shop.cust*": {}, "shop.kust*": {}, "shpo.*": {}}
    operate: ["*", "vault.*", "x*y*z"]
`))
	require.NoError(t, err)
	var notes []string
	for _, note := range plan.Notes {
		notes = append(notes, note.Message)
	}
	assert.Equal(t, []string{
		`"sael*" matches no dataset; did you mean "sal*"?`, `"shop.kust*" matches no dataset; did you mean "shop.cust*"?`,
		`"shpo.*" matches no dataset; did you mean "shop.*"?`, `"x*y*z" matches no dataset`,
	}, notes)
}
