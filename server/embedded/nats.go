package embedded

import (
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"path/filepath"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const natsStartTimeout = time.Minute

// NATS is a running NATS server with JetStream.
type NATS struct {
	Conn      *nats.Conn
	JetStream jetstream.JetStream
	// URL is where other programs connect. It includes the token.
	URL string

	server *server.Server
}

// StartNATS starts a server that stores its streams in nats/ under dir. Port 0 selects a free port.
func StartNATS(dir, token string, port int) (*NATS, error) {
	if port == 0 {
		port = server.RANDOM_PORT
	} else if err := checkPortAvailable("nats", port); err != nil {
		return nil, err
	}
	s, err := server.NewServer(&server.Options{
		ServerName:    "larder",
		Host:          loopback,
		Port:          port,
		Authorization: token,
		JetStream:     true,
		StoreDir:      filepath.Join(dir, "nats"),
		SyncAlways:    true, // an acknowledged request survives a power failure
		NoSigs:        true,
	})
	if err != nil {
		return nil, fmt.Errorf("nats: %w", err)
	}
	n := &NATS{server: s}
	if err := n.start(token); err != nil {
		n.Close()
		return nil, fmt.Errorf("nats: %w", err)
	}
	return n, nil
}

func checkPortAvailable(name string, port int) error {
	listener, err := Listen(name, port)
	if err != nil {
		return err
	}
	return listener.Close()
}

func (n *NATS) start(token string) (err error) {
	log := natsLog{fatal: make(chan error, 1)}
	n.server.SetLogger(log, false, false)
	n.server.Start()
	select {
	case err := <-log.fatal:
		return err
	default:
	}
	if !n.server.ReadyForConnections(natsStartTimeout) {
		return errors.New("the server did not become ready")
	}
	n.URL = (&url.URL{Scheme: "nats", User: url.User(token), Host: n.server.Addr().String()}).String()
	if n.Conn, err = nats.Connect("", nats.InProcessServer(n.server), nats.Token(token)); err != nil {
		return err
	}
	n.JetStream, err = jetstream.New(n.Conn)
	return err
}

// Close stops the server.
func (n *NATS) Close() {
	if n.Conn != nil {
		n.Conn.Close()
	}
	n.server.Shutdown()
	n.server.WaitForShutdown()
}

// natsLog captures the cause of a failed start, which the server only logs.
type natsLog struct{ fatal chan error }

func (l natsLog) Fatalf(format string, args ...any) {
	select {
	case l.fatal <- fmt.Errorf(format, args...):
	default:
	}
}

func (natsLog) Errorf(format string, args ...any) {
	slog.Debug("nats: " + fmt.Sprintf(format, args...))
}
func (natsLog) Warnf(format string, args ...any) { slog.Debug("nats: " + fmt.Sprintf(format, args...)) }
func (natsLog) Noticef(string, ...any)           {}
func (natsLog) Debugf(string, ...any)            {}
func (natsLog) Tracef(string, ...any)            {}
