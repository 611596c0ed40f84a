package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"

	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/server/auth"
	"github.com/larder-cache/larder/server/console"
	"github.com/larder-cache/larder/server/embedded"
	"github.com/larder-cache/larder/server/httpapi"
	"github.com/larder-cache/larder/server/pgwire"
	"github.com/larder-cache/larder/server/pgwire/system"
)

// ListenConfig controls the addresses of the HTTP and PostgreSQL frontends. They always listen on
// loopback, where TLS is optional.
type ListenConfig struct {
	// Address is an additional IP address to listen on, or 0.0.0.0 for all interfaces.
	Address string
	// CertFile and KeyFile are the PEM files for TLS.
	CertFile, KeyFile string
	// Insecure allows a non-loopback Address without TLS.
	Insecure bool
}

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

func (e ListenConfig) validate() (address netip.Addr, certificate *tls.Certificate, err error) {
	if address = loopback; e.Address != "" {
		if address, err = netip.ParseAddr(e.Address); err != nil {
			return address, nil, fmt.Errorf("--listen: %q is not an IP address; use 0.0.0.0 for all", e.Address)
		}
	}
	switch {
	case (e.CertFile == "") != (e.KeyFile == ""):
		return address, nil, errors.New("--tls-cert and --tls-key must be set together")
	case e.CertFile != "":
		pair, err := tls.LoadX509KeyPair(e.CertFile, e.KeyFile)
		if err != nil {
			return address, nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		return address, &pair, nil
	case !address.IsLoopback() && !e.Insecure:
		return address, nil, fmt.Errorf("--listen %s would send rows and tokens unencrypted; pass --tls-cert and --tls-key, or --insecure behind a proxy that has TLS", address)
	}
	return address, nil, nil
}

// frontendListeners holds the listeners of the HTTP and PostgreSQL frontends. The first listener of
// each slice is reachable on loopback.
type frontendListeners struct {
	http, postgres []net.Listener
	certificate    *tls.Certificate
}

func (n *Node) listenFrontends(config Config) (frontends frontendListeners, err error) {
	address, certificate, err := config.Listen.validate()
	if err != nil {
		return frontends, apierror.Usage{Err: err}
	}
	frontends.certificate = certificate
	if frontends.http, err = n.listenOnAddresses(address, "http", config.Ports.HTTP); err == nil {
		frontends.postgres, err = n.listenOnAddresses(address, "postgres", config.Ports.Postgres)
	}
	return frontends, err
}

// listenOnAddresses opens port on loopback and on address.
func (n *Node) listenOnAddresses(address netip.Addr, name string, port int) (listeners []net.Listener, err error) {
	if !address.IsUnspecified() {
		loopbackListener, err := n.listen(name, port)
		if listeners = append(listeners, loopbackListener); err != nil || address == loopback {
			return listeners, err
		}
		port = listenerPort(loopbackListener)
	}
	externalListener, err := net.Listen("tcp", net.JoinHostPort(address.String(), strconv.Itoa(port)))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	n.onClose(withNilError(func() { _ = externalListener.Close() })) // its server may have closed it already
	return append(listeners, externalListener), nil
}

func listenerPort(listener net.Listener) int { return listener.Addr().(*net.TCPAddr).Port }

// startFrontends serves the frontends on the given listeners and returns their loopback URLs.
func (n *Node) startFrontends(ctx context.Context, frontends frontendListeners, token string) (httpURL, postgresURL, consoleURL string) {
	users := auth.New(n.Backends.Catalog, token)
	api := httpapi.New(n.Coordinator, users, n.checkReady)
	webConsole := console.New(console.Config{Coordinator: n.Coordinator, Users: users, TemporalCookie: embedded.UICookie(token)})
	n.runInBackground(context.WithoutCancel(ctx), webConsole.SampleHits)
	n.serveHTTP(frontends.http, frontends.certificate, webConsole.Middleware(api))
	postgresServer := pgwire.New(pgwire.Config{Coordinator: n.Coordinator, Users: users, Certificate: frontends.certificate})
	for _, listener := range frontends.postgres {
		n.runInBackground(context.WithoutCancel(ctx), func(ctx context.Context) { postgresServer.Serve(ctx, listener) })
	}

	postgres := url.URL{Scheme: "postgres", User: url.UserPassword(model.Owner, token), Host: loopbackAddress(frontends.postgres), Path: system.Database}
	if frontends.certificate == nil {
		postgres.RawQuery = "sslmode=disable"
	}
	httpURL = "http://" + loopbackAddress(frontends.http)
	return httpURL, postgres.String(), webConsole.SignInURL(httpURL)
}

func (n *Node) serveHTTP(listeners []net.Listener, certificate *tls.Certificate, handler http.Handler) {
	for _, listener := range listeners {
		if certificate != nil {
			listener = tlsListener{listener, &tls.Config{Certificates: []tls.Certificate{*certificate}}}
		}
		n.serve(listener, handler)
	}
}

// loopbackAddress returns a frontend's host:port on loopback.
func loopbackAddress(listeners []net.Listener) string {
	return netip.AddrPortFrom(loopback, uint16(listenerPort(listeners[0]))).String()
}
