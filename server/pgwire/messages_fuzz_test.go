package pgwire_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"log"
	"net"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	wire "github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/server/pgwire"
)

// A panicLog retains the log records of panics, from which the frontend recovers.
type panicLog struct{ records sync.Map }

func (l *panicLog) Write(record []byte) (int, error) {
	if bytes.Contains(record, []byte("panic")) {
		l.records.Store(string(record), true)
	}
	return len(record), nil
}

func encodeMessages(f *testing.F, messages ...wire.FrontendMessage) (stream []byte) {
	for _, message := range messages {
		var err error
		stream, err = message.Encode(stream)
		require.NoError(f, err)
	}
	return stream
}

// dialFrontend returns a connection on which the startup is either complete or not yet begun.
func (s *fixture) dialFrontend(t *testing.T, authenticated bool) *net.TCPConn {
	if !authenticated {
		conn, err := net.Dial("tcp", s.address)
		require.NoError(t, err)
		return conn.(*net.TCPConn)
	}
	conn, err := s.signIn(t, "emea", "päss word:@", "sslmode=disable&statement_timeout=10s")
	require.NoError(t, err)
	hijacked, err := conn.PgConn().Hijack()
	require.NoError(t, err)
	return hijacked.Conn.(*net.TCPConn)
}

// FuzzMessages sends bytes to the frontend and then closes the sending side. The frontend must
// respond with well-formed messages and close the connection, without a panic.
func FuzzMessages(f *testing.F) {
	startup := &wire.StartupMessage{ProtocolVersion: wire.ProtocolVersion30, Parameters: map[string]string{"user": "emea"}}
	f.Add(false, encodeMessages(f, &wire.SSLRequest{}, startup,
		&wire.SASLInitialResponse{AuthMechanism: "SCRAM-SHA-256", Data: []byte("n,,n=,r=nonce")}, &wire.SASLResponse{Data: []byte("c=biws,r=nonce,p=AA==")}))
	f.Add(false, encodeMessages(f, &wire.CancelRequest{ProcessID: 1, SecretKey: []byte("1234")}))
	f.Add(true, encodeMessages(f, simpleQueries("begin; declare c cursor for select 1; savepoint a", "fetch 1 c; close c", "set timezone = 'UTC'; show all", "")...))
	f.Add(true, encodeMessages(f,
		&wire.Parse{Name: "s", Query: "select $1::int, $2", ParameterOIDs: []uint32{23, 25}}, &wire.Describe{ObjectType: 'S', Name: "s"},
		&wire.Bind{
			DestinationPortal: "p", PreparedStatement: "s", ParameterFormatCodes: []int16{1, 0},
			Parameters: [][]byte{{0, 0, 0, 7}, nil}, ResultFormatCodes: []int16{1},
		},
		&wire.Describe{ObjectType: 'P', Name: "p"}, &wire.Execute{Portal: "p", MaxRows: 1}, &wire.Flush{}, &wire.Execute{Portal: "p"},
		&wire.Close{ObjectType: 'S', Name: "s"}, &wire.Sync{}))
	f.Add(true, encodeMessages(f, &wire.FunctionCall{Arguments: [][]byte{{1}}, ArgFormatCodes: []uint16{1}}, &wire.CopyData{}, &wire.CopyFail{}, &wire.Terminate{}))
	f.Add(true, []byte("B\x00\x00\x00\x10\x00\x00\x00\x00\x00\x01\xff\xff\xff\xfe\x00\x00")) // a negative parameter length
	f.Add(true, []byte("Q\x7f\xff\xff\xff"))

	s, panics := startFixture(f, pgwire.Config{}), &panicLog{}
	log.SetOutput(panics) // The default slog handler writes to it.
	f.Cleanup(func() { log.SetOutput(os.Stderr) })
	f.Fuzz(func(t *testing.T, authenticated bool, stream []byte) {
		conn := s.dialFrontend(t, authenticated)
		defer func() { _ = conn.Close() }()
		require.NoError(t, conn.SetDeadline(time.Now().Add(testTimeout)))
		_, _ = conn.Write(stream[:min(len(stream), 4096)]) // The frontend may close the connection first.
		_ = conn.CloseWrite()
		response, err := io.ReadAll(conn)
		for record := range panics.records.Range {
			panics.records.Clear()
			t.Fatal(record)
		}
		if errors.Is(err, syscall.ECONNRESET) {
			return // Closing with unread input resets the connection, which may discard the response.
		}
		require.NoError(t, err)
		if !authenticated {
			response = bytes.TrimLeft(response, "N") // declined requests for encryption
		}
		requireWellFormed(t, response)
	})
}

func requireWellFormed(t *testing.T, response []byte) {
	client := wire.NewFrontend(bytes.NewReader(response), io.Discard)
	for offset := 0; offset < len(response); offset += 1 + int(binary.BigEndian.Uint32(response[offset+1:])) {
		message, err := client.Receive()
		require.NoError(t, err)
		if failure, ok := message.(*wire.ErrorResponse); ok {
			require.NotEqual(t, pg.Internal, failure.Code, failure.Message)
		}
	}
}
