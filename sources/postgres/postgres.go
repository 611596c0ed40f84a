// Package postgres reads PostgreSQL with binary COPY over ranges of pages, all in one exported
// snapshot, and decodes the rows directly into parts.
package postgres

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/pgurl"
	"github.com/larder-cache/larder/sources"
)

const connectTimeout = 10 * time.Second

// A Source is one PostgreSQL database.
type Source struct {
	pool *pgxpool.Pool
	// urlSettings are the server settings in the URL, which each transaction applies.
	urlSettings pgurl.Settings
	// budget, unlike pool, can be awaited in one select with a snapshot's own connection.
	budget  *sources.Budget
	breaker *sources.Breaker
	// pinnedIdleTimeout is how long jobs' idle snapshots may pin every connection while a run
	// waits.
	pinnedIdleTimeout time.Duration

	// unavailableExprs names the optionalExprs that the server has rejected.
	unavailableExprs atomic.Pointer[[]string]

	mu             sync.Mutex
	snapshotOwners map[string]*snapshotOwner // by snapshot ID
}

// Open does not connect yet. The source never has more than maxConnections open.
func Open(url string, maxConnections int) (*Source, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil || hasMisparsedPassword(url, config.ConnConfig) {
		// The driver's message quotes the URL.
		return nil, fault.Permanent(errors.New("its URL is not valid; write postgres://user:password@host:5432/database, with special characters percent-encoded"))
	}
	maxConnections = max(maxConnections, 1)
	config.MaxConns, config.MaxConnIdleTime, config.PingTimeout = int32(maxConnections), time.Minute, connectTimeout
	// BEGIN detects a broken connection.
	config.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false }
	config.BeforeClose = terminateSession
	c := config.ConnConfig
	if c.ConnectTimeout == 0 {
		c.ConnectTimeout = connectTimeout
	}
	urlSettings, err := pgurl.ApplyOptions(&c.Config)
	if err != nil {
		return nil, fault.Permanent(err)
	}
	// A named prepared statement would outlive its transaction.
	c.DefaultQueryExecMode = pgx.QueryExecModeExec
	c.BuildContextWatcherHandler = func(conn *pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.CancelRequestContextWatcherHandler{Conn: conn, DeadlineDelay: 2 * time.Second}
	}
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		return nil, err
	}
	return &Source{pool: pool, urlSettings: urlSettings, budget: sources.NewBudget(maxConnections), pinnedIdleTimeout: time.Minute, snapshotOwners: map[string]*snapshotOwner{}}, nil
}

// hasMisparsedPassword reports whether an unescaped @ or / in the password has put the rest of it
// in the host or the database name, where errors would expose it.
func hasMisparsedPassword(url string, c *pgx.ConnConfig) bool {
	return strings.Contains(c.Host, "@") || strings.Contains(c.Database, "@") && strings.Contains(url, "/"+c.Database)
}

// SetBreaker makes the source connect through b.
func (s *Source) SetBreaker(b *sources.Breaker) { s.breaker = b }

// CloseIdle closes the idle connections, and the others when they are released.
func (s *Source) CloseIdle() { s.pool.Reset() }

// Close ends the snapshots that are still open, and closes the connections.
func (s *Source) Close() error {
	s.mu.Lock()
	for _, owner := range s.snapshotOwners {
		owner.cancel(errClosed)
	}
	s.mu.Unlock()
	s.pool.Close()
	return nil
}
