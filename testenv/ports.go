package testenv

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

// The range ends below the ephemeral ports (32768 and up): an outgoing connection could take one of
// those before the server binds it, or while the server restarts.
const firstPort, portCount = 20_000, 12_000

// FreePort returns a loopback port that nothing listens on, and that no other call
// returns, in any process, while this one runs.
func FreePort() (port int, err error) {
	start := rand.IntN(portCount)
	for i := range portCount {
		port = firstPort + (start+i)%portCount
		if err = claimPort(port); err == nil {
			return port, nil
		}
	}
	return 0, fmt.Errorf("no port is free: %w", err)
}

// claimPort binds the UDP port of the same number as a lock that is released at process exit.
func claimPort(port int) error {
	address := net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
	lock, err := net.ListenPacket("udp", address)
	if err != nil {
		return err
	}
	AtExit(func() { _ = lock.Close() })
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	return listener.Close()
}

// FreePorts returns count results of FreePort as strings.
func FreePorts(count int) ([]string, error) {
	ports := make([]string, count)
	for i := range ports {
		port, err := FreePort()
		if err != nil {
			return nil, err
		}
		ports[i] = strconv.Itoa(port)
	}
	return ports, nil
}
