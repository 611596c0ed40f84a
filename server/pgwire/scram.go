package pgwire

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/maypok86/otter/v2"
	"github.com/xdg-go/scram"

	"github.com/larder-cache/larder/internal/token"
	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/server/auth"
)

const (
	mechanism      = "SCRAM-SHA-256"
	boundMechanism = "SCRAM-SHA-256-PLUS"
	iterations     = 4096
)

// verifierCache caches the keys derived from each salt and password, since derivation takes a
// millisecond.
type verifierCache = *otter.Cache[[2]string, scram.StoredCredentials]

func newVerifierCache() verifierCache {
	return otter.Must(&otter.Options[[2]string, scram.StoredCredentials]{MaximumSize: 10_000})
}

// dummyPassword is used for every name that has no password. Such a name goes through the same
// exchange, so that an unauthenticated client cannot enumerate users.
var dummyPassword = rand.Text()

func (srv *Server) getVerifier(name, password string) (scram.StoredCredentials, error) {
	if password == "" {
		password = dummyPassword
	}
	salt := token.Derive(srv.salt, name)[:16]
	if cached, ok := srv.verifiers.GetIfPresent([2]string{salt, password}); ok {
		return cached, nil
	}
	client, err := scram.SHA256.NewClient("", password, "")
	if err != nil { // clients use the raw password if it cannot be normalized
		if client, err = scram.SHA256.NewClientUnprepped("", password, ""); err != nil {
			return scram.StoredCredentials{}, err
		}
	}
	derived, err := client.GetStoredCredentialsWithError(scram.KeyFactors{Salt: salt, Iters: iterations})
	if err == nil {
		srv.verifiers.Set([2]string{salt, password}, derived)
	}
	return derived, err
}

// channelBinding binds the exchange to the server's certificate, if its signature algorithm allows
// that.
func (s *session) channelBinding() scram.ChannelBinding {
	if !s.isEncrypted() || s.server.Certificate.Leaf == nil {
		return scram.ChannelBinding{}
	}
	binding, _ := scram.NewTLSServerEndpointBinding(&tls.ConnectionState{PeerCertificates: []*x509.Certificate{s.server.Certificate.Leaf}})
	return binding
}

func (s *session) authenticate(ctx context.Context, name string) error {
	user, password := s.server.Users.LookupPassword(ctx, name)
	server, err := scram.SHA256.NewServer(func(string) (scram.StoredCredentials, error) { return s.server.getVerifier(name, password) })
	if err != nil {
		return err
	}
	binding, offered := s.channelBinding(), []string{mechanism}
	if binding.IsSupported() {
		offered = []string{boundMechanism, mechanism}
	}
	exchange := server.NewConversationWithChannelBinding(binding)
	// The library's errors may quote the client's input.
	authErr := pg.Errorf(invalidPassword, "password authentication failed for user %q", name)

	first, err := exchangeAuthMessage[*pgproto3.SASLInitialResponse](s.messageConn, &pgproto3.AuthenticationSASL{AuthMechanisms: offered}, pgproto3.AuthTypeSASL)
	if err != nil {
		return err
	}
	challenge, err := exchange.Step(string(first.Data))
	if err != nil || !slices.Contains(offered, first.AuthMechanism) {
		return authErr
	}
	proof, err := exchangeAuthMessage[*pgproto3.SASLResponse](s.messageConn, &pgproto3.AuthenticationSASLContinue{Data: []byte(challenge)}, pgproto3.AuthTypeSASLContinue)
	if err != nil {
		return err
	}
	signature, err := exchange.Step(string(proof.Data))
	err = s.server.Users.AuthenticateProof(s.conn.RemoteAddr().String(), name, err == nil && exchange.Valid() && password != "")
	if errors.Is(err, auth.ErrThrottled) {
		return pg.Errorf(invalidAuthorization, "%v", err)
	} else if err != nil {
		return authErr
	}
	s.send(&pgproto3.AuthenticationSASLFinal{Data: []byte(signature)})
	s.principal = auth.PrincipalOf(user)
	return nil
}

func exchangeAuthMessage[Response pgproto3.FrontendMessage](c *messageConn, request pgproto3.BackendMessage, authType uint32) (response Response, err error) {
	c.send(request)
	if err := c.flush(); err != nil {
		return response, err
	}
	if err := c.in.SetAuthType(authType); err != nil {
		return response, err
	}
	message, err := c.receive()
	response, ok := message.(Response)
	if err == nil && !ok {
		err = pg.Errorf(pg.ProtocolViolation, "expected a SASL response")
	}
	return response, err
}
