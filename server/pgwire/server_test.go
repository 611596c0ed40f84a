package pgwire_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/server/pgwire"
)

func TestUsersAuthenticateWithTheirOwnCredentials(t *testing.T) {
	s := newFixture(t, pgwire.Config{})
	for _, credentials := range [][2]string{{"larder", "wrong"}, {"larder", ""}, {"emea", token}, {"nobody", token}, {"nobody", ""}, {"unset", ""}, {"unset", "${LARDER_TEST_NEVER_SET}"}} {
		_, err := s.signIn(t, credentials[0], credentials[1], "")
		requireCode(t, "28P01", err)
	}
	robot, err := s.signIn(t, "robot", "robots-token", "options=-c%20timezone%3DAsia/Tokyo")
	require.NoError(t, err)
	require.Equal(t, "Asia/Tokyo", robot.PgConn().ParameterStatus("TimeZone"))

	emea, err := s.signIn(t, "emea", "päss word:@", "")
	require.NoError(t, err)
	require.Equal(t, []int{1, 3}, column[int](t, emea, "select id from customers where id = any($1) order by 1", []int{1, 2, 3}))
	_, err = emea.Exec(t.Context(), "select * from kinds")
	requireCode(t, "42501", err)
	_, err = emea.Exec(t.Context(), "set session authorization larder")
	requireCode(t, "55P02", err)

	withoutUsers, _, _ := strings.Cut(shopFile, "users:")
	s.apply(t, withoutUsers)
	_, err = emea.Exec(t.Context(), "select id from customers")
	requireCode(t, "42501", err)
}

func TestAuthenticationSupportsTLSChannelBinding(t *testing.T) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour)}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	leaf, err := x509.ParseCertificate(signed)
	require.NoError(t, err)
	s := newFixture(t, pgwire.Config{Certificate: &tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: key, Leaf: leaf}})

	for _, options := range []string{"sslmode=require&channel_binding=require", "sslmode=require&channel_binding=disable", "sslmode=disable&max_protocol_version=3.2"} {
		conn, err := s.signIn(t, "larder", token, options)
		require.NoError(t, err, options)
		require.Equal(t, []int{120}, column[int](t, conn, "select count(*) from orders"))
	}
}

func TestCancelStopsQueryWithoutClosingConnection(t *testing.T) {
	conn := newFixture(t, pgwire.Config{}).connect(t)
	ended := make(chan error, 1)
	go func() { ended <- conn.PgConn().Exec(t.Context(), endlessQuery).Close() }()
	require.Eventually(t, func() bool { // a cancel request that arrives before the query is ignored
		return conn.PgConn().CancelRequest(t.Context()) == nil && len(ended) == 1
	}, testTimeout, 20*time.Millisecond)
	requireCode(t, "57014", <-ended)
	require.Equal(t, []int{1}, column[int](t, conn, "select 1"))

	_, err := conn.Exec(t.Context(), "set statement_timeout = '50ms'; "+endlessQuery)
	requireCode(t, "57014", err)
	require.Equal(t, []string{"0"}, column[string](t, conn, "show statement_timeout"))
}

func TestDisconnectCancelsQueryAndFreesConnectionSlot(t *testing.T) {
	s := newFixture(t, pgwire.Config{MaxConnections: 1})
	first := s.connect(t).PgConn()
	_, err := s.signIn(t, "larder", token, "")
	requireCode(t, "53300", err)

	first.Frontend().Send(simpleQueries(endlessQuery)[0])
	require.NoError(t, first.Frontend().Flush())
	require.NoError(t, first.Conn().Close())
	require.Eventually(t, func() bool {
		_, err := s.signIn(t, "larder", token, "")
		return err == nil
	}, testTimeout, 50*time.Millisecond)
}

func TestInvalidInputReturnsSQLState(t *testing.T) {
	s := newFixture(t, pgwire.Config{})
	conn := s.connect(t)
	_, err := conn.Exec(t.Context(), "select 'é'; select nothing")
	var failure *pgconn.PgError
	require.ErrorAs(t, err, &failure)
	require.EqualValues(t, 20, failure.Position)

	for sql, code := range map[string]string{
		"delete from orders": "25006", "set datestyle = german": "22023", "set search_path = shop": "22023", "set larder.life = on": "42704",
		"select '" + strings.Repeat("x", 1<<20) + "'": "54000",
	} {
		_, err = conn.Exec(t.Context(), sql)
		requireCode(t, code, err)
	}
	for oid, value := range map[uint32][]byte{23: {1}, 1700: {0, 9, 0}, 1007: {0, 0, 0, 1}, 3802: {}, 869: {2}} {
		requireCode(t, "22P03", conn.PgConn().ExecParams(t.Context(), "select $1", [][]byte{value}, []uint32{oid}, []int16{1}, nil).Read().Err)
	}

	_, err = conn.PgConn().Conn().Write([]byte{'Q', 0x10, 0, 0, 0})
	require.NoError(t, err)
	_, err = conn.PgConn().ReceiveMessage(t.Context())
	requireCode(t, "54000", err)
}

func TestPreparedStatementDetectsChangedColumns(t *testing.T) {
	s := newFixture(t, pgwire.Config{})
	conn := s.connect(t)
	_, err := conn.Prepare(t.Context(), "open", "select * from open_orders")
	require.NoError(t, err)
	s.apply(t, strings.Replace(shopFile, "select id, total", "select total, id", 1))
	_, err = conn.Exec(t.Context(), "open")
	requireCode(t, "0A000", err)
}

func TestShutdownNotifiesClients(t *testing.T) {
	s := newFixture(t, pgwire.Config{})
	conn := s.connect(t)
	s.stop()
	_, err := conn.PgConn().ReceiveMessage(t.Context())
	requireCode(t, "57P01", err)
}
