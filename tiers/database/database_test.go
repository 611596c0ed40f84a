package database_test

import (
	"context"
	"net/url"
	"strings"
	"testing"
	"uuid"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/sources/postgres"
	"github.com/larder-cache/larder/testenv"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/tiers/database"
	"github.com/larder-cache/larder/tiers/tiertest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestSuite(t *testing.T) {
	t.Parallel()
	tiertest.Run(t, func(t *testing.T, e tiertest.Env) func() (tiers.Tier, error) {
		return newOpener(openSource(t, testenv.Postgres(t).URL, 3), e, "ours")
	})
}

func openSource(t *testing.T, url string, connections int) *postgres.Source {
	source, err := postgres.Open(url, connections)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, source.Close()) })
	return source
}

func newOpener(source sources.Source, e tiertest.Env, installation string) func() (tiers.Tier, error) {
	return func() (tiers.Tier, error) {
		return database.New(database.Config{Source: source, Installation: installation, Serving: e.Serving, Files: e.Files}), nil
	}
}

// A postgresFixture is a database with an orders table, and a tier in it that has one connection.
type postgresFixture struct {
	colocatedFixture
	db *testenv.Database
}

// A colocatedFixture is a tier in the same database as the source that it caches.
type colocatedFixture struct {
	*tiertest.Fixture
	source sqlSource
}

type sqlSource interface {
	sources.Source
	SQL(context.Context, sources.Query) (string, error)
}

func newColocatedFixture(t *testing.T, source sqlSource, installation string) colocatedFixture {
	return colocatedFixture{source: source, Fixture: tiertest.New(t, func(_ *testing.T, e tiertest.Env) func() (tiers.Tier, error) {
		return newOpener(source, e, installation)
	})}
}

func newPostgresFixture(t *testing.T) *postgresFixture {
	db := testenv.Postgres(t)
	db.Exec(t, "create table orders (id integer primary key, note text); insert into orders values (1, 'a'), (2, 'b')")
	return (&postgresFixture{db: db}).connectAs(t, db.URL, "ours")
}

// connectAs opens the same database with another URL or as another installation.
func (s *postgresFixture) connectAs(t *testing.T, url, installation string) *postgresFixture {
	return &postgresFixture{newColocatedFixture(t, openSource(t, url, 1), installation), s.db}
}

// newUser creates a role with no privileges, and returns its name and URL.
func (s *postgresFixture) newUser() (name, address string) {
	name = "user_" + strings.ReplaceAll(uuid.New().String(), "-", "")
	s.db.Exec(s, "create role "+name+" login password 'for-tests'")
	parsed, err := url.Parse(s.db.URL)
	require.NoError(s, err)
	parsed.User = url.UserPassword(name, "for-tests")
	return name, parsed.String()
}

// selectChange returns a change whose rows come from a query in the database.
func (s colocatedFixture) selectChange(c *tiertest.Cache, remove tiers.Selection, q sources.Query) tiers.Change {
	s.Helper()
	described, err := s.source.Describe(s.Context(), q)
	require.NoError(s, err)
	query, err := s.source.SQL(s.Context(), q)
	require.NoError(s, err)
	return tiers.Change{Run: uuid.New().String(), Base: c.Claim(), Schema: described.Schema, Remove: remove, Add: tiers.Rows{Select: query}}
}

// partsChange returns a change whose rows are transferred as parts.
func (s colocatedFixture) partsChange(c *tiertest.Cache, remove tiers.Selection, q sources.Query) tiers.Change {
	s.Helper()
	schema, read, err := sources.ReadAll(s.Context(), s.source, q, s.TempDir())
	require.NoError(s, err)
	return tiers.Change{Run: uuid.New().String(), Base: c.Claim(), Schema: schema, Remove: remove, Add: tiers.Rows{Parts: read}}
}

var orders = sources.Query{Table: "orders"}

func (s colocatedFixture) refresh(c *tiertest.Cache) tiers.Head {
	s.Helper()
	return c.Commit(s.selectChange(c, tiertest.All, orders))
}

func TestInDatabaseRefreshTransfersNoRows(t *testing.T) {
	direct := newPostgresFixture(t)
	direct.db.Exec(t, "insert into orders select i, repeat(md5(i::text), 4) from generate_series(3, 60000) i")
	address, err := url.Parse(direct.db.URL)
	require.NoError(t, err)
	proxy := testenv.Proxy(t, address.Host)
	address.Host = proxy.Addr
	s := direct.connectAs(t, address.String(), "ours")
	c := s.Cache("orders", "id")
	for range 2 {
		head := s.refresh(c)
		require.EqualValues(t, 60000, head.Rows)
		require.NotZero(t, head.MaintenanceAt)
		require.Zero(t, c.Maintain().MaintenanceAt)
	}
	require.Less(t, proxy.SentBytes(), int64(100_000))
	require.Equal(t, s.db.Rows(t, "select sum(hashtext(o::text)) from orders o"), s.db.Rows(t, "select sum(hashtext(o::text)) from larder.orders o"))
	require.Equal(t, tiertest.ParseRows("1"), s.db.Rows(t, "select count(*) from pg_indexes where schemaname = 'larder' and tablename = 'orders'"))

	require.Len(t, c.Select(tiers.Scan{Filter: parts.In("id", "7", "8")}), 2)
	require.Len(t, c.Select(tiers.Scan{Columns: []string{"id"}}), 60000)
	require.Less(t, proxy.SentBytes(), int64(1_500_000), "the notes alone are 7 MB")
}

func TestQueryIsEvaluatedBeforeRowsAreRemoved(t *testing.T) {
	s := newPostgresFixture(t)
	c := s.Cache("orders", "id")
	selfQuery := sources.Query{SQL: "select id + 1 as id, note from " + s.refresh(c).Location + " -- its own"}
	c.Commit(s.selectChange(c, tiertest.All, selfQuery))
	c.RequireRows("2,a 3,b")
	head := c.Commit(s.selectChange(c, tiertest.Where(parts.In("note", "a", "b")), selfQuery))
	require.Equal(t, []int64{2, 1}, []int64{head.Written, head.Deleted})
	c.RequireRows("3,a 4,b")
}

func TestDuplicateKeyInAQueryIsRejected(t *testing.T) {
	s := newPostgresFixture(t)
	c := s.Cache("orders", "id")
	for _, remove := range []tiers.Selection{tiertest.All, tiertest.All, tiertest.None} {
		_, err := c.TryCommit(s.selectChange(c, remove, sources.Query{SQL: "select 7 as id, note from orders"}))
		require.ErrorContains(t, err, "key (id) = (7) occurs more than once")
		s.refresh(c)
	}
	require.Empty(t, s.db.Rows(t, `select from pg_class where relname like '\_scratch%'`))
}

func TestOlderSnapshotSeesItsRowsAfterAFullRefresh(t *testing.T) {
	s := newPostgresFixture(t)
	c := s.Cache("orders", "id")
	s.refresh(c)
	reader := s.db.Connect(t)
	_, err := reader.Exec(t.Context(), "begin isolation level repeatable read; select 1")
	require.NoError(t, err)
	c.Apply(tiertest.All, "3,c")
	s.refresh(c)
	c.Apply(tiertest.All, "4,d")
	var notes string
	require.NoError(t, reader.QueryRow(t.Context(), "select string_agg(note, '' order by id) from larder.orders").Scan(&notes))
	require.Equal(t, "ab", notes)
}

func TestExternallyDroppedTableIsReloaded(t *testing.T) {
	s := newPostgresFixture(t)
	c := s.Cache("orders", "id")
	s.refresh(c)
	staleChange := c.Change(tiertest.None, tiertest.ParseRows("3,c"))
	s.db.Exec(t, "drop table larder.orders")
	require.False(t, c.Head().Loaded())
	_, err := c.TryCommit(staleChange)
	require.ErrorIs(t, err, tiers.ErrConflict)
	s.refresh(c)
	c.RequireRows("1,a 2,b")
}

func TestBrokenConnectionLeavesTheOldVersion(t *testing.T) {
	s := newPostgresFixture(t)
	c := s.Cache("orders", "id")
	s.refresh(c)
	_, err := c.TryCommit(s.selectChange(c, tiertest.All, sources.Query{SQL: "select * from orders where id = 1 or pg_terminate_backend(pg_backend_pid())"}))
	require.Error(t, err)
	require.False(t, fault.IsPermanent(err), err)
	c.RequireRows("1,a 2,b")
	require.EqualValues(t, 2, s.refresh(c).Version)
}
