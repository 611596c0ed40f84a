package testenv

import (
	"crypto/tls"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A Relay is a TCP proxy that can break, delay or throttle connections on demand.
type Relay struct {
	Addr string // address that clients use instead of the server's

	listener    net.Listener
	running     sync.WaitGroup
	delay, rate atomic.Int64

	mu            sync.Mutex
	openConns     map[net.Conn]bool
	outage        bool
	acceptedCount int
	targetAddr    string
	sentBytes     int64
	cutAt         int64 // value of sentBytes that triggers Cut; 0 disables it

	closed       chan struct{} // interrupts pending delays
	signalClosed func()
}

// Proxy relays connections to the server at addr until the test ends.
func Proxy(t testing.TB, addr string) *Relay {
	t.Helper()
	r, err := StartRelay(addr)
	require.NoError(t, err)
	t.Cleanup(r.Close)
	return r
}

// StartRelay relays connections to the server at addr until it is closed.
func StartRelay(addr string) (*Relay, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	return newRelay(listener, addr), nil
}

// TLSProxy is like Proxy, but terminates TLS in front of a plaintext server.
func TLSProxy(t testing.TB, addr string, config *tls.Config) *Relay {
	t.Helper()
	listener, err := tls.Listen("tcp", "127.0.0.1:0", config)
	require.NoError(t, err)
	r := newRelay(listener, addr)
	t.Cleanup(r.Close)
	return r
}

func newRelay(listener net.Listener, addr string) *Relay {
	r := &Relay{Addr: listener.Addr().String(), listener: listener, targetAddr: addr, openConns: map[net.Conn]bool{}, closed: make(chan struct{})}
	r.signalClosed = sync.OnceFunc(func() { close(r.closed) })
	r.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			r.running.Go(func() { r.relay(client) })
		}
	})
	return r
}

// Close breaks every connection and stops listening.
func (r *Relay) Close() {
	_ = r.listener.Close()
	r.SetOutage(true)
	r.signalClosed()
	r.running.Wait()
}

// SetDelay delays all traffic in both directions by delay. Zero disables it.
func (r *Relay) SetDelay(delay time.Duration) { r.delay.Store(int64(delay)) }

// SetRateLimit limits the server-to-client traffic of each connection to bytesPerSecond. Zero means
// no limit.
func (r *Relay) SetRateLimit(bytesPerSecond int64) { r.rate.Store(bytesPerSecond) }

// Cut closes all open connections. New connections are still accepted.
func (r *Relay) Cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for conn := range r.openConns {
		_ = conn.Close()
	}
}

// CutAfter calls Cut once, after the server has sent the given number of additional bytes.
func (r *Relay) CutAfter(bytes int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cutAt = r.sentBytes + max(bytes, 1)
}

// SetOutage starts or ends an outage, during which open and new connections are closed.
func (r *Relay) SetOutage(outage bool) {
	r.mu.Lock()
	r.outage = outage
	r.mu.Unlock()
	if outage {
		r.Cut()
	}
}

// SentBytes returns the number of bytes that the server has sent to clients.
func (r *Relay) SentBytes() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.sentBytes
}

// AcceptedCount returns the number of client connections, including those closed by an outage.
func (r *Relay) AcceptedCount() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.acceptedCount
}

// SetTarget cuts the open connections, and relays later ones to addr.
func (r *Relay) SetTarget(addr string) {
	r.mu.Lock()
	r.targetAddr = addr
	r.mu.Unlock()
	r.Cut()
}

func (r *Relay) relay(client net.Conn) {
	defer r.removeClient(client)
	if !r.registerClient(client) {
		return
	}
	r.mu.Lock()
	addr := r.targetAddr
	r.mu.Unlock()
	server, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	var sending sync.WaitGroup
	sending.Go(func() {
		_, _ = io.Copy(server, &throttledReader{reader: client, closed: r.closed, delay: &r.delay, rate: new(atomic.Int64)}) // closing either side closes both
		_ = server.Close()
	})
	_, _ = io.Copy(countingWriter{r, client}, &throttledReader{reader: server, closed: r.closed, delay: &r.delay, rate: &r.rate})
	_ = client.Close()
	sending.Wait()
}

func (r *Relay) registerClient(client net.Conn) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.openConns[client] = true
	r.acceptedCount++
	return !r.outage
}

func (r *Relay) removeClient(client net.Conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.openConns, client)
	_ = client.Close()
}

type countingWriter struct {
	relay  *Relay
	client net.Conn
}

func (m countingWriter) Write(data []byte) (int, error) {
	r := m.relay
	r.mu.Lock()
	if r.cutAt > 0 && r.sentBytes+int64(len(data)) >= r.cutAt {
		data, r.cutAt = data[:r.cutAt-r.sentBytes], 0
		defer r.Cut()
	}
	r.sentBytes += int64(len(data))
	r.mu.Unlock()
	return m.client.Write(data)
}

type throttledReader struct {
	reader      io.Reader
	closed      <-chan struct{}
	delay, rate *atomic.Int64
	due         time.Time // earliest time at which rate permits the bytes read so far
}

func (p *throttledReader) Read(data []byte) (int, error) {
	// Allowing up to catchUp of lag keeps the average rate exact although each sleep overshoots.
	const catchUp = 20 * time.Millisecond
	n, err := p.reader.Read(data)
	if rate := p.rate.Load(); rate > 0 {
		if earliest := time.Now().Add(-catchUp); p.due.Before(earliest) {
			p.due = earliest
		}
		p.due = p.due.Add(time.Duration(n) * time.Second / time.Duration(rate))
		time.Sleep(time.Until(p.due))
	}
	if delay := p.delay.Load(); delay > 0 {
		select {
		case <-time.After(time.Duration(delay)):
		case <-p.closed:
		}
	}
	return n, err
}
