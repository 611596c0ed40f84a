package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/coordinator/definitions"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/testenv"
	"github.com/larder-cache/larder/workflows"
)

// newOrdersAndUsers creates a database with the tables orders and users, and returns it with a
// `sources` section that names it shop.
func newOrdersAndUsers(t *testing.T) (*testenv.Database, string) {
	t.Helper()
	db := testenv.Postgres(t)
	db.Exec(t, `
		create table orders (id int primary key, status text, updated_at timestamp);
		insert into orders select i, (array['open', 'paid'])[i % 2 + 1], '2026-01-01' from generate_series(1, 10) i;
		create table users (id int, name text, ssn text);
		insert into users values (1, 'Ada', '123')`)
	return db, "sources:\n  shop: {url: '" + db.URL + "'}\n"
}

func toStrings[T interface{ String() string }](items []T) []string {
	var lines []string
	for _, item := range items {
		lines = append(lines, item.String())
	}
	return lines
}

func (s *stack) applyWith(t *testing.T, yaml string, options definitions.ApplyOptions) definitions.Plan {
	t.Helper()
	plan, err := s.Coordinator.Definitions.Apply(t.Context(), authz.Owner(), s.file(yaml), options)
	require.NoError(t, err)
	for _, job := range plan.Jobs {
		requireSucceeded(t, job)
	}
	return plan
}

func (s *stack) cacheNames(t *testing.T) []string {
	t.Helper()
	caches, err := s.Coordinator.Status.ListCaches(t.Context(), authz.Owner())
	require.NoError(t, err)
	var names []string
	for _, cache := range caches {
		names = append(names, cache.Dataset)
	}
	return names
}

func TestEmptyFileRemovesNothing(t *testing.T) {
	t.Parallel()
	_, shop := newOrdersAndUsers(t)
	s := startStack(t, shop+"mappings: {orders: {source: shop, table: orders, cache: {}}}")
	for _, text := range []string{"", "\n", "# to do\n", "---\n", "\ufeff"} {
		_, err := s.Coordinator.Definitions.Apply(t.Context(), authz.Owner(), s.file(text), definitions.ApplyOptions{Prune: true})
		require.ErrorContains(t, err, "the file is empty")
	}
	require.Equal(t, []string{"orders"}, s.cacheNames(t))
	s.applyWith(t, "{}", definitions.ApplyOptions{})
	require.Empty(t, s.cacheNames(t))
}

func TestPlanChecksTheFileAgainstItsSource(t *testing.T) {
	_, shop := newOrdersAndUsers(t)
	s := startStack(t, "")

	t.Run("validation errors are reported together and nothing is applied", func(t *testing.T) {
		_, err := s.Coordinator.Definitions.Apply(t.Context(), authz.Owner(), s.file(shop+`mappings:
  a: {source: shop, table: orders, cache: {refresh: cdc, watermark: update_at}}
  b: {source: shop, table: users, cache: {refresh: cdc, watermark: name}}
  c: {source: shop, table: orders, cache: {partition: {column: status, by: day}}}
  d: {source: shop, table: ordrs}
  fine: {source: shop, table: orders, cache: {}}
views:
  v: select staus from fine
  over: select * from v
`), definitions.ApplyOptions{})
		require.ErrorAs(t, err, &apierror.Usage{})
		lines := strings.Split(err.Error(), "\n")
		require.Len(t, lines, 6, err)
		assert.Regexp(t, `^larder.yaml:10: views.v.sql: .*"staus"`, lines[5])
		assert.Equal(t, `larder.yaml:4: mappings.a.cache.watermark: no column "update_at"; did you mean "updated_at"?`, lines[0])
		assert.Contains(t, lines[1], `larder.yaml:5: mappings.b.cache.refresh: cdc needs a key`)
		assert.Contains(t, lines[2], `larder.yaml:5: mappings.b.cache.watermark: column "name" is text`)
		assert.Contains(t, lines[3], `larder.yaml:6: mappings.c.cache.partition[0].column: column "status" is text`)
		assert.Regexp(t, `^larder.yaml:7: mappings.d.table: .*did you mean "orders"`, lines[4])
		assert.Empty(t, s.cacheNames(t))
	})

	t.Run("performance and freshness problems are only notes", func(t *testing.T) {
		plan, err := s.Coordinator.Definitions.Plan(t.Context(), authz.Owner(), s.file(shop+`mappings:
  a: {source: shop, table: orders, cache: {refresh: cdc, watermark: updated_at}}
  b:
    source: shop
    sql: select o.* from orders o join users u using (id) where status = 'open'
    key: id
    cache: {refresh: cdc, watermark: updated_at, timezone: UTC, schedule: hourly}
`))
		require.NoError(t, err)
		notes := toStrings(plan.Notes)
		require.Len(t, notes, 4, notes)
		assert.Contains(t, notes[0], "larder.yaml:4: mappings.a.cache: nothing refreshes it")
		assert.Contains(t, notes[1], `mappings.a.cache.timezone: column "updated_at" has no time zone`)
		assert.Contains(t, notes[2], `mappings.a.cache.watermark: no index starts with column "updated_at"`)
		assert.Regexp(t, `^larder.yaml:7: mappings.b.sql: .*validate`, notes[3])
		assert.Contains(t, toStrings(plan.Changes), "add cache a: in memory, refresh cdc")
		assert.Empty(t, s.cacheNames(t))
	})

	t.Run("a missing table fails an explicit apply but not a command's implicit one", func(t *testing.T) {
		file := shop + "mappings: {a: {source: shop, table: later, cache: {}}, b: {source: shop, table: users, cache: {}}}"
		_, err := s.Coordinator.Definitions.Apply(t.Context(), authz.Owner(), s.file(file), definitions.ApplyOptions{})
		require.ErrorContains(t, err, "larder.yaml:3: mappings.a.table")
		assert.False(t, errors.As(err, &apierror.Usage{}))
		s.applyWith(t, file, definitions.ApplyOptions{IfChanged: true})
		s.refresh(t, "b")

		_, err = s.Coordinator.Definitions.Apply(t.Context(), authz.Owner(), s.file(strings.Replace(file, "users", "missing", 1)), definitions.ApplyOptions{IfChanged: true})
		require.ErrorContains(t, err, "mappings.b.table")
		assert.False(t, s.cacheStatus(t, "b").Stale)
	})

	t.Run("an unreachable source does not block apply", func(t *testing.T) {
		plan := s.apply(t, "sources: {down: '${LARDER_TEST_UNSET}'}\nmappings: {c: {source: down, table: t, cache: {schedule: daily}}}")
		assert.Contains(t, strings.Join(toStrings(plan.Notes), "\n"), "sources.down: its tables were not checked: source down: LARDER_TEST_UNSET is not set")
		assert.Contains(t, s.cacheNames(t), "c")
	})
}

func TestApplyRebuildsMovesAndPrunesOnlyOnRequest(t *testing.T) {
	db, shop := newOrdersAndUsers(t)
	file := func(keys string) string {
		return shop + "mappings: {orders: {source: shop, table: orders, " + keys + "}}\nviews: {n: {sql: select count(*) from orders, cache: {}}}"
	}
	s := startStack(t, file("cache: memory"))
	s.refresh(t, "orders")
	assert.Empty(t, s.apply(t, "# only a comment\n"+file("cache: memory")).Changes)

	const open = `where: "status = 'open'", `
	plan := s.applyWith(t, file(open+"cache: memory"), definitions.ApplyOptions{})
	assert.Equal(t, []string{
		"change mapping orders: where", "rebuild cache orders: its definition changed", "rebuild cache n: its definition changed",
	}, toStrings(plan.Changes))
	assert.EqualValues(t, 5, s.cacheStatus(t, "orders").Rows)

	db.Exec(t, `delete from orders where id = 2`)
	plan = s.applyWith(t, file(open+"cache: lake"), definitions.ApplyOptions{})
	assert.Contains(t, toStrings(plan.Changes), "move cache orders: from memory to lake (iceberg)")
	assert.Equal(t, [][]string{{"5"}}, s.queryRows(t, `select count(*) from orders`), "a move reads no source")

	plan = s.applyWith(t, file(open+"cache: {tier: lake, part_count: 2}"), definitions.ApplyOptions{})
	assert.Contains(t, toStrings(plan.Changes), "move cache orders: its part_count changed")
	assert.Equal(t, [][]string{{"5"}}, s.queryRows(t, `select count(*) from orders`), "a move reads no source")

	plan = s.applyWith(t, file(open+"cache: {tier: lake, partition: {column: status, by: value}}"), definitions.ApplyOptions{})
	assert.Contains(t, toStrings(plan.Changes), "rebuild cache orders: its strategy or layout changed")
	assert.Equal(t, [][]string{{"4"}}, s.queryRows(t, `select * from n`))

	location := *s.cacheStatus(t, "orders").Location
	plan = s.applyWith(t, shop, definitions.ApplyOptions{})
	assert.Empty(t, plan.Jobs)
	assert.Contains(t, s.cacheStatus(t, "orders").Notes[0], "no longer declared")
	assert.DirExists(t, location)

	s.applyWith(t, shop, definitions.ApplyOptions{Prune: true})
	assert.Empty(t, s.cacheNames(t))
	assert.NoDirExists(t, location)
}

func TestPruneReachesADatabaseThatTheFileNoLongerNames(t *testing.T) {
	db, shop := newOrdersAndUsers(t)
	s := startStack(t, shop+"mappings: {orders: {source: shop, table: orders, cache: database}}")
	s.refresh(t, "orders")
	table := *s.cacheStatus(t, "orders").Location
	exists := func() string { return db.Rows(t, `select to_regclass($$`+table+`$$) is not null`)[0][0] }
	s.apply(t, "jobs: {}")
	s.restart(t)
	assert.Equal(t, "t", exists())
	s.applyWith(t, "jobs: {}", definitions.ApplyOptions{Prune: true})
	assert.Equal(t, "f", exists())
}

func TestANewPasswordIsUsedAndRebuildsNothing(t *testing.T) {
	_, shop := newOrdersAndUsers(t)
	file := func(password string) string {
		separator := map[bool]string{true: "&", false: "?"}[strings.Contains(shop, "?")]
		return strings.Replace(shop, "'}", separator+"sslpassword="+password+"'}", 1) + "mappings: {orders: {source: shop, table: orders, cache: {}}}"
	}
	s := startStack(t, file("hunter2"))
	s.refresh(t, "orders")
	differs, err := s.Coordinator.Definitions.FileDiffers(t.Context(), authz.Owner(), s.file(file("hunter3")))
	require.NoError(t, err)
	assert.True(t, differs)
	assert.Equal(t, []string{"change source shop: password"}, toStrings(s.apply(t, file("hunter3")).Changes))
	s.refresh(t, "orders")

	var filesWithPassword []string
	s.stop(t)
	defer s.start(t)
	require.NoError(t, filepath.WalkDir(s.Dir, func(path string, entry os.DirEntry, err error) error {
		if text, _ := os.ReadFile(path); strings.Contains(string(text), "hunter") {
			filesWithPassword = append(filesWithPassword, entry.Name())
		}
		return err
	}))
	assert.Equal(t, []string{"passwords.json"}, filesWithPassword)
}

func TestAWholeDatabaseFollowsItsTables(t *testing.T) {
	db, _ := newOrdersAndUsers(t)
	db.Exec(t, `
		create table tmp_load (id int);
		create schema audit;
		create table audit."Log Lines" (at date) partition by range (at);
		create table audit.log_rest partition of audit."Log Lines" default;
		insert into audit."Log Lines" values ('2026-01-01')`)
	file := "sources:\n  shop:\n    url: " + db.URL + "\n    cache: {tier: database, exclude: tmp_*, tables: {users: {tier: memory, exclude_columns: ssn}}}\n"
	s := startStack(t, "")
	_, err := s.Coordinator.Definitions.Apply(t.Context(), authz.Owner(), s.file(strings.Replace(file, "users", "user", 1)), definitions.ApplyOptions{})
	require.EqualError(t, err, `larder.yaml:4: sources.shop.cache.tables.user: no table "user"; did you mean "users"?`)
	_, err = s.Coordinator.Definitions.Apply(t.Context(), authz.Owner(), s.file(strings.Replace(file, "ssn", "snn", 1)), definitions.ApplyOptions{})
	require.ErrorContains(t, err, `did you mean "ssn"?`)

	s.apply(t, file)
	refreshAll := func() model.JobRun {
		return requireSucceeded(t, s.await(t, s.submit(t, workflows.JobRequest{All: true}).ID))
	}
	refreshAll()
	assert.Equal(t, []string{"shop.orders", "shop.users", "shop_audit.Log Lines"}, s.cacheNames(t))
	assert.Equal(t, [][]string{{"1", "Ada"}}, s.queryRows(t, `select * from shop.users`))
	assert.Equal(t, [][]string{{"2026-01-01"}}, s.queryRows(t, `select * from shop_audit."Log Lines"`))

	db.Exec(t, `drop table users; create table later as select 7 as id`)
	assert.Len(t, refreshAll().Runs, 3)
	assert.EqualValues(t, 1, s.cacheStatus(t, "shop.later").Rows)
	assert.Contains(t, s.cacheStatus(t, "shop.users").Notes[0], "dropped from its source")
	s.applyWith(t, file, definitions.ApplyOptions{Prune: true})
	assert.Equal(t, []string{"shop.later", "shop.orders", "shop_audit.Log Lines"}, s.cacheNames(t))

	plan, err := s.Coordinator.Definitions.Plan(t.Context(), authz.Owner(), s.file(strings.Replace(file, db.URL, "${LARDER_TEST_UNSET}", 1)))
	require.NoError(t, err)
	assert.NotContains(t, strings.Join(toStrings(plan.Notes), "\n"), "--prune", "the tables of an unreachable source do not count as dropped")
}

func TestAnotherInstallationsLakeIsRejectedUntilAdopted(t *testing.T) {
	_, shop := newOrdersAndUsers(t)
	file := shop + "storage: {lake: " + t.TempDir() + "}\nmappings: {orders: {source: shop, table: orders, cache: lake}}"
	startStack(t, file).refresh(t, "orders")
	s := startStack(t, file)
	assert.Contains(t, s.requireFailure(t, model.Work{Dataset: "orders", Operation: model.Refresh}), "--adopt")
	s.applyWith(t, file, definitions.ApplyOptions{Adopt: true})
	s.refresh(t, "orders")
	assert.EqualValues(t, 10, s.cacheStatus(t, "orders").Rows)
}

func TestAnotherNameForTheSameStorageLosesNothing(t *testing.T) {
	db, shop := newOrdersAndUsers(t)
	file := shop + "mappings: {a: {source: shop, table: orders, cache: database}, b: {source: shop, table: orders, cache: lake}}\n"
	s := startStack(t, file)
	s.refresh(t, "a")
	s.refresh(t, "b")
	db.Exec(t, `truncate public.orders`)
	renamed := strings.NewReplacer("shop: ", "store: ", "source: shop", "source: store").Replace(file)
	s.apply(t, renamed+"storage: {lake: .larder/lake}")
	assert.Equal(t, [][]string{{"10", "10"}}, s.queryRows(t, `select (select count(*) from a), (select count(*) from b)`))
}
