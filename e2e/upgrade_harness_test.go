package e2e

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/server/embedded"
	"github.com/larder-cache/larder/testenv"
)

// upgradeRoot is fixed because lake metadata and stored definitions contain absolute paths.
const upgradeRoot = "/tmp/larder-upgrade-fixture"

// upgradeSource creates the source's table. A fixture depends on its OID and its rows.
const upgradeSource = `
create table orders (id int primary key, total numeric(10, 2), region text, ordered_on date, updated_at timestamptz);
insert into orders select id, id * 1.25, (array['EMEA', 'APAC', null])[1 + id % 3], date '2026-01-01' + id / 25,
	timestamptz '2026-01-01 00:00Z' + id * interval '1 hour' from generate_series(1, 100) id`

// upgradeSecondVersion is applied between the two refreshes that a fixture has.
const upgradeSecondVersion = `update orders set total = total + 1, updated_at = '2026-02-01 00:00Z' where id = 100`

var (
	upgradePlacements = map[string]string{
		"memory": "tier: memory", "ssd": "tier: ssd", "iceberg": "tier: lake", "delta": "tier: lake, format: delta", "database": "tier: database",
	}
	upgradeStrategies = map[string]string{
		"full":       "refresh: full",
		"partitions": "refresh: partitions, partition: {column: ordered_on, by: day}",
		"cdc":        "refresh: cdc, watermark: updated_at, validate: none",
	}
)

// upgradeDefinitions has a cache for each placement and strategy. A load of the mapping "blocked"
// waits while a session holds advisory lock 1.
func upgradeDefinitions() string {
	var mappings strings.Builder
	for placementName, placement := range upgradePlacements {
		for strategyName, strategy := range upgradeStrategies {
			fmt.Fprintf(&mappings, "  orders_%s_%s: {source: shop, table: orders, cache: {%s, %s}}\n", placementName, strategyName, placement, strategy)
		}
	}
	return `
storage: {lake: ` + upgradeRoot + `/lake}
sources:
  shop: {url: "${SHOP_URL}"}
mappings:
` + mappings.String() + `
  blocked: {source: shop, sql: "select id, total from orders where pg_advisory_xact_lock_shared(1) is not null", cache: {tier: lake}}
  scheduled: {source: shop, table: orders, cache: {schedule: yearly}}
views:
  revenue: {sql: "select region, sum(total) as total from orders_memory_cdc group by region", cache: {}}
  blocked_total: {sql: "select sum(total) as total from blocked", cache: {}}
cubes:
  sales: {from: orders_iceberg_cdc, dimensions: {region: region}, measures: {total: "sum(total)"}, cache: {}}
jobs:
  annual: {schedule: yearly, refresh: [scheduled]}
  suspended: {schedule: daily, refresh: [scheduled]}
roles:
  emea: {read: {orders_memory_full: {where: "region = 'EMEA'"}}}
users:
  analyst: {role: emea, token: "${ANALYST_TOKEN}"}
`
}

// An upgradeEnvironment is an installation in upgradeRoot, on one machine or as a fleet.
type upgradeEnvironment struct {
	*project
	shop *testenv.Database
	// catalogDB is empty unless the installation is a fleet.
	catalogDB    *testenv.Database
	analystToken string
	stopTemporal func()
}

// newUpgradeEnvironment starts a source without changes, and leaves upgradeRoot empty.
func newUpgradeEnvironment(t *testing.T) *upgradeEnvironment {
	lock := flock.New(upgradeRoot + ".lock")
	require.NoError(t, lock.Lock())
	t.Cleanup(func() {
		assert.NoError(t, os.RemoveAll(upgradeRoot))
		assert.NoError(t, lock.Unlock())
	})
	require.NoError(t, os.RemoveAll(upgradeRoot))
	require.NoError(t, os.Mkdir(upgradeRoot, 0o700))

	postgres := testenv.PostgresWithIdentity(t, 7_000_000_000_000_000_001, 100_000)
	require.NoError(t, postgres.Exec(`create database shop oid 50000`))
	e := &upgradeEnvironment{shop: postgres.Database("shop"), analystToken: rand.Text(), stopTemporal: func() {}}
	e.shop.Exec(t, upgradeSource)
	e.catalogDB = postgres.NewDatabase(t)
	e.project = &project{Dir: upgradeRoot, Env: []string{"SHOP_URL=" + e.shop.URL, "ANALYST_TOKEN=" + e.analystToken}}
	return e
}

// joinFleet starts the fleet's Temporal on the files in upgradeRoot.
func (e *upgradeEnvironment) joinFleet(t *testing.T) {
	dir, secret := filepath.Join(upgradeRoot, "temporal"), rand.Text()
	require.NoError(t, os.MkdirAll(dir, 0o700))
	temporal, err := embedded.StartTemporal(t.Context(), dir, secret, 0)
	require.NoError(t, err)
	e.stopTemporal = func() {
		e.stopTemporal = func() {}
		assert.NoError(t, temporal.Close())
	}
	t.Cleanup(func() { e.stopTemporal() })
	e.Env = append(append(e.Env, temporalEnv(t, temporal, secret)...),
		"LARDER_CATALOG="+e.catalogDB.URL, "LARDER_STAGING="+filepath.Join(upgradeRoot, "staging"))
}

// dumps maps the name of each dump in a fixture to the database that it is restored into.
func (e *upgradeEnvironment) dumps() map[string]*testenv.Database {
	return map[string]*testenv.Database{"database-tier.sql": e.shop, "catalog.sql": e.catalogDB}
}

// save writes upgradeRoot, and all that larder has stored in PostgreSQL, to archive.
func (e *upgradeEnvironment) save(t *testing.T, archive string) {
	e.stopTemporal()
	for name, database := range e.dumps() {
		runProgram(t, database.Server.Program("pg_dump"), "--exclude-schema=public", "--file", filepath.Join(upgradeRoot, name), database.URL)
	}
	runProgram(t, "tar", "--create", "--gzip", "--numeric-owner", "--file", archive, "--directory", upgradeRoot, ".")
}

func (e *upgradeEnvironment) restore(t *testing.T, archive string) {
	runProgram(t, "tar", "--extract", "--gzip", "--no-same-owner", "--file", archive, "--directory", upgradeRoot)
	e.shop.Exec(t, upgradeSecondVersion)
	for name, database := range e.dumps() {
		runProgram(t, database.Server.Program("psql"), "--set=ON_ERROR_STOP=1", "--file", filepath.Join(upgradeRoot, name), database.URL)
	}
	// A transaction id below the stored one would mean that the source was restored to an earlier time.
	e.shop.Exec(t, `do $$ begin while txid_current() < 20000 loop commit; end loop; end $$`)
}

func runProgram(t *testing.T, program string, args ...string) {
	t.Helper()
	output, err := exec.Command(program, args...).CombinedOutput()
	require.NoError(t, err, "%s: %s", program, output)
}
