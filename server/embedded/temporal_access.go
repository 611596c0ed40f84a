package embedded

import (
	"context"
	"crypto/tls"
	"io"
	"net"

	"go.temporal.io/server/common/authorization"

	"github.com/larder-cache/larder/internal/token"
)

// A tokenAuthorizer allows calls to Temporal's frontend from this process and from callers with the
// token.
type tokenAuthorizer struct{ token string }

func (g tokenAuthorizer) GetClaims(caller *authorization.AuthInfo) (*authorization.Claims, error) {
	if authorization.PeerCert(caller.TLSConnection) != nil || token.MatchesBearer(caller.AuthToken, g.token) {
		return &authorization.Claims{System: authorization.RoleAdmin}, nil
	}
	return &authorization.Claims{}, nil
}

func (tokenAuthorizer) Authorize(_ context.Context, claims *authorization.Claims, _ *authorization.CallTarget) (authorization.Result, error) {
	if claims != nil && claims.System == authorization.RoleAdmin {
		return authorization.Result{Decision: authorization.DecisionAllow}, nil
	}
	return authorization.Result{
		Decision: authorization.DecisionDeny,
		Reason:   `send the token in server.json as "authorization: Bearer <token>"`,
	}, nil
}

// proxyToFrontend lets programs without TLS reach the frontend. It presents no client certificate,
// so tokenAuthorizer requires the token on each of their calls.
func proxyToFrontend(listener net.Listener, frontend string, tlsConfig *tls.Config) {
	for {
		clientConn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer func() { _ = clientConn.Close() }()
			frontendConn, err := tls.Dial("tcp", frontend, tlsConfig)
			if err != nil {
				return
			}
			go func() {
				_, _ = io.Copy(frontendConn, clientConn)
				_ = frontendConn.Close()
			}()
			_, _ = io.Copy(clientConn, frontendConn)
		}()
	}
}
