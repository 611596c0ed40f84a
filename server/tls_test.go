package server

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTLSIsOptionalOnLoopback(t *testing.T) {
	tlsServer := httptest.NewTLSServer(nil) // provides a certificate and a client that trusts it
	defer tlsServer.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") })}
	go func() { _ = server.Serve(tlsListener{listener, tlsServer.TLS}) }()
	defer func() { require.NoError(t, server.Close()) }()

	for _, scheme := range []string{"http", "https"} {
		response, err := tlsServer.Client().Get(scheme + "://" + listener.Addr().String())
		require.NoError(t, err)
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.Equal(t, "hello", string(body))
	}
}
