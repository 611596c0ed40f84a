package stream

import (
	"context"
	"database/sql"
	"errors"
	"reflect"
	"time"

	duck "github.com/duckdb/duckdb-go-bindings"

	"github.com/larder-cache/larder/engine"
)

// A session is an engine connection, with the statement that was last prepared on it.
type session struct {
	conn       *sql.Conn
	connection duck.Connection
	statement  duck.PreparedStatement
}

func newSession(ctx context.Context, e *engine.Engine) (*session, error) {
	conn, err := e.DB().Conn(ctx)
	if err != nil {
		return nil, err
	}
	s := &session{conn: conn}
	if s.connection, err = nativeConnection(conn); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *session) prepare(ctx context.Context, query string) error {
	duck.DestroyPrepare(&s.statement)
	if duck.Prepare(s.connection, query, &s.statement) == duck.StateError {
		return ClassifyError(ctx, duck.PrepareError(s.statement))
	}
	return nil
}

// Close returns the session to the pool.
func (s *session) Close() {
	duck.DestroyPrepare(&s.statement)
	_ = s.conn.Close() // that cannot fail
}

// nativeConnection returns the DuckDB handle of conn, which the driver does not export.
func nativeConnection(conn *sql.Conn) (connection duck.Connection, err error) {
	err = conn.Raw(func(driver any) error {
		field := reflect.ValueOf(driver).Elem().FieldByName("conn")
		if !field.IsValid() || field.Type() != reflect.TypeFor[duck.Connection]() {
			return errors.New("this release of the DuckDB driver has no conn field of type duck.Connection")
		}
		connection.Ptr = field.FieldByName("Ptr").UnsafePointer()
		return nil
	})
	return connection, err
}

// interruptOnCancel interrupts connection repeatedly once ctx is done, because DuckDB discards an
// interrupt that arrives before the query starts.
func interruptOnCancel(ctx context.Context, connection duck.Connection) (unwatch func()) {
	done, stopped := make(chan struct{}), make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(stopped)
		for {
			duck.Interrupt(connection)
			select {
			case <-done:
				return
			case <-time.After(50 * time.Millisecond):
			}
		}
	})
	return func() {
		if close(done); !stop() {
			<-stopped
		}
	}
}
