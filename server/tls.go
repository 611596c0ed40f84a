package server

import (
	"bufio"
	"crypto/tls"
	"net"
	"sync"
)

// A tlsListener requires TLS for all non-loopback peers. TLS is optional for local commands, since
// the certificate is rarely valid for 127.0.0.1.
type tlsListener struct {
	net.Listener
	config *tls.Config
}

func (l tlsListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	if peer, ok := conn.RemoteAddr().(*net.TCPAddr); !ok || !peer.IP.IsLoopback() {
		return tls.Server(conn, l.config), nil
	}
	return optionalTLSConn{conn, sync.OnceValue(func() net.Conn {
		const handshake = 0x16
		peeked := peekedConn{conn, bufio.NewReader(conn)}
		if first, err := peeked.reader.Peek(1); err == nil && first[0] == handshake {
			return tls.Server(peeked, l.config)
		}
		return peeked
	})}, nil
}

// An optionalTLSConn uses TLS if its first byte begins a TLS handshake.
type optionalTLSConn struct {
	net.Conn
	resolveConn func() net.Conn
}

func (c optionalTLSConn) Read(p []byte) (int, error)  { return c.resolveConn().Read(p) }
func (c optionalTLSConn) Write(p []byte) (int, error) { return c.resolveConn().Write(p) }

type peekedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c peekedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }
