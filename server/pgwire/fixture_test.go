package pgwire_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/backends"
	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/coordinator"
	"github.com/larder-cache/larder/model/config"
	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/server/auth"
	"github.com/larder-cache/larder/server/pgwire"
	"github.com/larder-cache/larder/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const (
	token        = "the-owners-token"
	testTimeout  = 2 * time.Minute
	endlessQuery = "select count(*) from generate_series(1, 4000000000000) n where md5(n::text) = 'x'"
)

const shopFile = `
sources:
  shop: {url: %q}
mappings:
  customers: {source: shop, table: customers}
  orders: {source: shop, table: orders}
  kinds: {source: shop, table: kinds}
  Order Lines: {source: shop, table: Order Lines}
concepts:
  buyer:
    key: [id]
    properties: [id, name]
    mappings: {customers: {}}
    relationships:
      orders: {to: orders, join: {id: customer_id}}
views:
  open_orders: {sql: "select id, total from orders where status = 'open'"}
roles:
  regional:
    read:
      customers: {where: "region = user_attribute('region')", hide: [credit]}
      orders: {}
users:
  emea: {role: regional, attributes: {region: EMEA}, password: "päss word:@"}
  robot: {role: regional, token: robots-token}
  unset: {role: regional, password: "${LARDER_TEST_NEVER_SET}"}
`

// A fixture is a frontend over a PostgreSQL source database that has the same tables.
type fixture struct {
	source   *testenv.Database
	backends *backends.Backends
	address  string
	stop     func()
}

func newFixture(t *testing.T, config pgwire.Config) *fixture {
	t.Parallel()
	return startFixture(t, config)
}

func startFixture(t testing.TB, config pgwire.Config) *fixture {
	s, dir := &fixture{source: testenv.Postgres(t)}, t.TempDir()
	schema, err := os.ReadFile("../../query/testdata/shop.sql")
	require.NoError(t, err)
	s.source.Exec(t, string(schema))

	catalogStore, err := catalog.Open(t.Context(), dir)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, catalogStore.Close()) })
	s.backends, err = backends.Open(t.Context(), catalogStore, dir)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.backends.Close()) })
	s.apply(t, shopFile)

	config.Coordinator = coordinator.New(coordinator.Config{Backends: s.backends, Router: query.New(s.backends)})
	config.Users = auth.New(catalogStore, token)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { pgwire.New(config).Serve(ctx, listener) })
	s.address, s.stop = listener.Addr().String(), func() {
		cancel()
		serving.Wait()
	}
	t.Cleanup(s.stop)
	return s
}

func (s *fixture) apply(t testing.TB, file string) {
	defs, err := config.Parse(filepath.Join(t.TempDir(), "larder.yaml"), fmt.Appendf(nil, file, s.source.URL), query.Inputs)
	require.NoError(t, err)
	require.NoError(t, s.backends.Catalog.Definitions.SetFile(t.Context(), defs))
}

func (s *fixture) url(options string) string {
	return "postgres://larder:" + token + "@" + s.address + "/larder?" + options
}

func (s *fixture) signIn(t *testing.T, user, password, options string) (*pgx.Conn, error) {
	config, err := pgx.ParseConfig(s.url(options))
	require.NoError(t, err)
	config.User, config.Password = user, password
	conn, err := pgx.ConnectConfig(t.Context(), config)
	if err == nil {
		t.Cleanup(func() { _ = conn.Close(context.Background()) })
	}
	return conn, err
}

func (s *fixture) connect(t *testing.T) *pgx.Conn {
	conn, err := s.signIn(t, "larder", token, "")
	require.NoError(t, err)
	return conn
}

func column[T any](t *testing.T, conn *pgx.Conn, sql string, args ...any) []T {
	t.Helper()
	rows, _ := conn.Query(t.Context(), sql, args...)
	values, err := pgx.CollectRows(rows, pgx.RowTo[T])
	require.NoError(t, err, sql)
	return values
}

func requireCode(t *testing.T, code string, err error) {
	t.Helper()
	var failure *pgconn.PgError
	require.ErrorAs(t, err, &failure)
	require.Equal(t, code, failure.Code, failure.Message)
}
