// Package embedded runs the servers that larder needs inside its own process: Temporal with its UI,
// and NATS JetStream. Each listens only on loopback and rejects callers without the data
// directory's token.
package embedded

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"syscall"
)

const loopback = "127.0.0.1"

// Listen opens a loopback port for the named server. Port 0 picks a free one.
func Listen(server string, port int) (net.Listener, error) {
	listener, err := net.Listen("tcp", loopbackAddress(port))
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s: port %d is in use; free it, or pass --ports auto", server, port)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", server, err)
	}
	return listener, nil
}

func loopbackAddress(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }

// reservePort returns a free loopback port for a service that opens its own listener. The
// port is left in TIME_WAIT, so the kernel assigns it to no other socket in the meantime,
// while a listener that names it can still bind.
func reservePort() (int, error) {
	listener, err := net.Listen("tcp", loopbackAddress(0))
	if err != nil {
		return 0, err
	}
	defer func() { _ = listener.Close() }()
	client, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return 0, err
	}
	defer func() { _ = client.Close() }()
	accepted, err := listener.Accept()
	if err != nil {
		return 0, err
	}
	// The side that closes first enters TIME_WAIT.
	return listener.Addr().(*net.TCPAddr).Port, accepted.Close()
}
