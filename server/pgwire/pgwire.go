// Package pgwire is the PostgreSQL frontend. It implements version 3 of the wire protocol, tracks
// each connection's settings and transaction, and passes queries to the coordinator.
package pgwire

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/larder-cache/larder/coordinator"
	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/server/auth"
)

// The limits of the frontend.
const (
	// DefaultMaxConnections is the default limit on concurrent authenticated connections.
	DefaultMaxConnections = 500
	// MaxMessage is the maximum size in bytes of one message: a query, or all of its parameters.
	MaxMessage = 4 << 20

	maxUnauthenticated  = 500 // connections that have not authenticated yet
	maxAuthMessageBytes = 10_000
	maxStatements       = 10_000
	maxPreparedBytes    = 32 << 20
	maxPortals          = 64
	maxSavepoints       = 1000
	maxSettings         = 200

	authTimeout = 30 * time.Second
	// A client that reads no rows for this long is disconnected, since an open result pins a
	// version of each cache.
	stallTimeout     = 10 * time.Minute
	acceptRetryDelay = 50 * time.Millisecond
)

// The SQLSTATEs that only this frontend raises.
const (
	warning                  = "01000"
	activeTransaction        = "25001"
	noTransaction            = "25P01"
	failedTransaction        = "25P02"
	idleInTransactionTimeout = "25P03"
	unknownStatement         = "26000"
	invalidAuthorization     = "28000"
	invalidPassword          = "28P01"
	unknownPortal            = "34000"
	unknownSavepoint         = "3B001"
	duplicatePortal          = "42P03"
	duplicateStatement       = "42P05"
	tooManyConnections       = "53300"
	readOnlySetting          = "55P02"
	adminShutdown            = "57P01"
)

// Config configures a Server.
type Config struct {
	Coordinator *coordinator.Coordinator
	Users       *auth.Users
	// Certificate, if set, enables TLS for all clients and requires it for non-loopback clients.
	Certificate *tls.Certificate
	// MaxConnections is DefaultMaxConnections if zero.
	MaxConnections int
}

// A Server serves PostgreSQL clients.
type Server struct {
	Config
	salt                 string
	verifiers            verifierCache
	unauthenticatedSlots chan struct{}

	mu       sync.Mutex
	sessions map[uint32]*session
	lastID   uint32
}

// New returns a Server.
func New(config Config) *Server {
	if config.MaxConnections == 0 {
		config.MaxConnections = DefaultMaxConnections
	}
	return &Server{
		Config: config, salt: rand.Text(), verifiers: newVerifierCache(),
		unauthenticatedSlots: make(chan struct{}, maxUnauthenticated), sessions: map[uint32]*session{},
	}
}

// Serve accepts connections until ctx is done, and returns after all of them have closed.
func (srv *Server) Serve(ctx context.Context, listener net.Listener) {
	var clients sync.WaitGroup
	defer clients.Wait()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // such as too many open files
			time.Sleep(acceptRetryDelay)
			continue
		}
		select {
		case srv.unauthenticatedSlots <- struct{}{}:
			clients.Go(func() { srv.serveConnection(ctx, conn) })
		default:
			_ = conn.Close()
		}
	}
}

// registerSession enforces MaxConnections and assigns s the ID and key that cancel requests use.
func (srv *Server) registerSession(s *session) error {
	srv.mu.Lock()
	defer srv.mu.Unlock()
	if len(srv.sessions) >= srv.MaxConnections {
		return pg.Errorf(tooManyConnections, "too many connections: the limit is %d", srv.MaxConnections)
	}
	for s.id == 0 || srv.sessions[s.id] != nil {
		srv.lastID = (srv.lastID + 1) % (1 << 31)
		s.id = srv.lastID
	}
	_, _ = rand.Read(s.key[:]) // it never fails
	srv.sessions[s.id] = s
	return nil
}

func (srv *Server) unregisterSession(s *session) {
	srv.mu.Lock()
	defer srv.mu.Unlock()
	delete(srv.sessions, s.id)
}

func (srv *Server) cancelQuery(request *pgproto3.CancelRequest) {
	srv.mu.Lock()
	s := srv.sessions[request.ProcessID]
	srv.mu.Unlock()
	if s != nil && subtle.ConstantTimeCompare(request.SecretKey, s.key[:]) == 1 {
		if cancel := s.cancelRunning.Load(); cancel != nil {
			(*cancel)(pg.Errorf(pg.Cancelled, "canceling statement due to user request"))
		}
	}
}
