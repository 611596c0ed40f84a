package pgwire

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/larder-cache/larder/query/pg"
)

// handleStartup processes a new connection up to its first ReadyForQuery.
func (s *session) handleStartup(ctx context.Context) error {
	s.setReadDeadline(time.Now().Add(authTimeout))
	startup, err := s.negotiate(ctx)
	if err != nil {
		return err
	}
	peer, _ := s.conn.RemoteAddr().(*net.TCPAddr)
	if s.server.Certificate != nil && !s.isEncrypted() && (peer == nil || !peer.IP.IsLoopback()) {
		return pg.Errorf(invalidAuthorization, "this server needs TLS; connect with sslmode=require or verify-full")
	}
	var extensions []string
	for _, name := range slices.Sorted(maps.Keys(startup.Parameters)) {
		if strings.HasPrefix(name, "_pq_.") {
			extensions = append(extensions, name)
			delete(startup.Parameters, name)
		}
	}
	if startup.ProtocolVersion != pgproto3.ProtocolVersion30 || extensions != nil {
		s.send(&pgproto3.NegotiateProtocolVersion{NewestMinorProtocol: pgproto3.ProtocolVersion30, UnrecognizedOptions: extensions})
	}
	name := startup.Parameters["user"]
	if err := s.authenticate(ctx, name); err != nil {
		return err
	}
	if s.initial, err = parseInitialSettings(name, startup.Parameters); err != nil {
		return err
	}
	if err := s.server.registerSession(s); err != nil {
		return err
	}
	s.state = settingsState{s.initial, s.initial}
	s.send(&pgproto3.AuthenticationOk{})
	s.send(&pgproto3.BackendKeyData{ProcessID: s.id, SecretKey: s.key[:]})
	s.in.SetMaxBodyLen(MaxMessage)
	s.setReadDeadline(time.Time{})
	return s.sendReadyForQuery()
}

func (s *session) isEncrypted() bool {
	_, ok := s.conn.(*tls.Conn)
	return ok
}

// negotiate handles the requests that may precede the startup message.
func (s *session) negotiate(ctx context.Context) (*pgproto3.StartupMessage, error) {
	for range 3 {
		message, err := s.in.ReceiveStartupMessage()
		if err != nil {
			return nil, toProtocolError(err)
		}
		switch message := message.(type) {
		case *pgproto3.StartupMessage:
			return message, nil
		case *pgproto3.CancelRequest:
			s.server.cancelQuery(message)
			return nil, io.EOF
		case *pgproto3.SSLRequest:
			if s.server.Certificate != nil && !s.isEncrypted() {
				if err := s.upgradeToTLS(ctx); err != nil {
					return nil, err
				}
				continue
			}
		}
		s.out = append(s.out, 'N')
		if err := s.flush(); err != nil {
			return nil, err
		}
	}
	return nil, pg.Errorf(pg.ProtocolViolation, "expected a startup message")
}

// upgradeToTLS replaces the messageConn, so that buffered plaintext is never treated as encrypted.
func (s *session) upgradeToTLS(ctx context.Context) error {
	s.out = append(s.out, 'S')
	if err := s.flush(); err != nil {
		return err
	}
	conn := tls.Server(s.conn, &tls.Config{Certificates: []tls.Certificate{*s.server.Certificate}, NextProtos: []string{"postgresql"}})
	if err := conn.HandshakeContext(ctx); err != nil {
		return errors.Join(io.EOF, err)
	}
	s.messageConn = newMessageConn(conn)
	return nil
}

// parseInitialSettings returns the settings of a startup message, including the -c NAME=VALUE
// entries of its options.
func parseInitialSettings(user string, parameters map[string]string) (settingValues, error) {
	requested := map[string]string{}
	const space = "\x00"
	for _, word := range strings.Fields(strings.NewReplacer(`\\`, `\`, `\ `, space).Replace(parameters["options"])) {
		if word = strings.TrimPrefix(strings.TrimPrefix(word, "-c"), "--"); word != "" {
			name, value, _ := strings.Cut(strings.ReplaceAll(word, space, " "), "=")
			requested[strings.ReplaceAll(name, "-", "_")] = value
		}
	}
	maps.Copy(requested, parameters)
	initial := settingValues{"session_authorization": user}
	for name, value := range requested {
		if name == "user" || name == "database" || name == "options" {
			continue
		}
		var err error
		if initial, err = initial.with(strings.ToLower(name), value); err != nil {
			return nil, err
		}
	}
	return initial, nil
}
