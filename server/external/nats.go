package external

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/larder-cache/larder/model"
)

const (
	// markerStream contains no messages. Its description is the ID of the installation that owns
	// larder's subjects.
	markerStream = "LARDER_INSTALLATION"
	claimTimeout = 10 * time.Second
)

// NATS configures the connection to servers with JetStream enabled.
type NATS struct {
	// URL is a comma-separated list of URLs. Each may include a token, or a user and password.
	URL         string
	Credentials string // a .creds file
	TLS         TLS
}

// A NATSConnection reconnects automatically after any outage.
type NATSConnection struct {
	JetStream jetstream.JetStream
	// URL contains no credentials.
	URL string
}

// Close closes the connection.
func (c *NATSConnection) Close() { c.JetStream.Conn().Close() }

// Connect fails if NATS rejects the connection or belongs to another installation, but not if it is
// down: events are queued in the catalog.
func (n NATS) Connect(ctx context.Context, installation string) (*NATSConnection, error) {
	servers, displayURL, err := n.parseURLs()
	if err != nil {
		return nil, err
	}
	options, err := n.options()
	if err != nil {
		return nil, err
	}
	conn, err := nats.Connect(servers, options...)
	if err == nil {
		err = claimSubjects(ctx, conn, installation)
	}
	if isUnavailable(err) {
		conn.Close()
		slog.WarnContext(ctx, "NATS is unreachable; events and requests are delayed until it recovers", "nats", displayURL)
		conn, err = nats.Connect(servers, append(options, nats.RetryOnFailedConnect(true), nats.ConnectHandler(func(conn *nats.Conn) {
			if err := claimSubjects(context.Background(), conn, installation); errors.As(err, &ownershipError{}) {
				slog.Error("events wait until larder is restarted with a NATS of its own", "nats", displayURL, "error", err)
				conn.Close()
			}
		}))...)
	}
	connection := &NATSConnection{URL: displayURL}
	if err == nil {
		connection.JetStream, err = jetstream.New(conn)
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("nats %s: %w", displayURL, err)
	}
	return connection, nil
}

func isUnavailable(err error) bool {
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return failure.Op != "remote error" // That is how TLS reports a rejected handshake.
	}
	const unavailable = 10008 // a JetStream cluster that has no leader
	apiErr, _ := errors.AsType[*jetstream.APIError](err)
	// A proxy in front of a server that is down accepts the connection and then closes it.
	unavailableErrors := []error{nats.ErrNoServers, nats.ErrReconnectBufExceeded, context.DeadlineExceeded, io.EOF}
	return slices.ContainsFunc(unavailableErrors, func(target error) bool { return errors.Is(err, target) }) || apiErr != nil && apiErr.ErrorCode == unavailable
}

// parseURLs validates each URL itself, since the library's errors would include its credentials.
func (n NATS) parseURLs() (all, displayURL string, err error) {
	var full, redacted []string
	for server := range strings.SplitSeq(n.URL, ",") {
		if server, err = (model.Secrets{}).Expand(strings.TrimSpace(server), os.LookupEnv); err != nil {
			return "", "", fmt.Errorf("--nats: %w", err)
		}
		parsed, err := url.Parse(server)
		if err != nil || parsed.Host == "" || strings.Contains(parsed.Path, "@") || !strings.Contains(" nats tls ws wss ", " "+parsed.Scheme+" ") {
			return "", "", errors.New("--nats must be URLs such as nats://HOST:4222 or tls://USER:PASSWORD@HOST:4222, with special characters percent-encoded")
		}
		full, redacted = append(full, server), append(redacted, parsed.Scheme+"://"+parsed.Host)
	}
	return strings.Join(full, ","), strings.Join(redacted, ","), nil
}

func (n NATS) options() ([]nats.Option, error) {
	options := []nats.Option{
		nats.Name("larder"), nats.MaxReconnects(-1), nats.ReconnectWait(500 * time.Millisecond), nats.IgnoreAuthErrorAbort(),
		nats.PingInterval(5 * time.Second),
		// Failed publishes are retried from the catalog, so the client must not also buffer them.
		nats.ReconnectBufSize(-1),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { slog.Warn("NATS reports an error", "error", err) }),
	}
	if n.Credentials != "" {
		options = append(options, nats.UserCredentials(n.Credentials))
	}
	if n.TLS == (TLS{}) {
		return options, nil
	}
	config, err := n.TLS.load("--nats")
	return append(options, nats.Secure(config)), err
}

type ownershipError struct{ owner string }

func (e ownershipError) Error() string {
	return fmt.Sprintf("its subjects larder.> belong to another larder installation, %s; give each an account of its own. "+
		"If that installation no longer exists, delete the stream %s", e.owner, markerStream)
}

func claimSubjects(ctx context.Context, conn *nats.Conn, installation string) error {
	ctx, cancel := context.WithTimeout(ctx, claimTimeout)
	defer cancel()
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	marker, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: markerStream, Description: installation, MaxBytes: 1 << 10})
	if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		marker, err = js.Stream(ctx, markerStream)
	}
	switch {
	case errors.Is(err, nats.ErrNoResponders):
		return errors.New("JetStream is not enabled; start the server with --jetstream")
	case err != nil:
		return err
	case marker.CachedInfo().Config.Description != installation:
		return ownershipError{marker.CachedInfo().Config.Description}
	}
	return nil
}
