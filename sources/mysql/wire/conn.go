// Package wire reads rows in MySQL's binary protocol without allocating for them.
// go-sql-driver/mysql connects, encrypts and authenticates; but it allocates each value of a row on
// the heap and hides most column metadata, so this package implements the commands.
package wire

import (
	"context"
	"database/sql/driver"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net"
	"reflect"

	"github.com/go-sql-driver/mysql"
)

const (
	commandQuery   = 0x03
	commandPrepare = 0x16
	commandExecute = 0x17
	commandClose   = 0x19

	capabilityNoEOF = 1 << 24
)

// A Conn is a session, for one goroutine at a time.
type Conn struct {
	session driver.Conn
	packetStream
	sendsEOF bool // after each list of columns, as old servers and some proxies do
	broken   bool
}

// Dial connects and authenticates. config must not enable compression.
func Dial(ctx context.Context, config *mysql.Config) (*Conn, error) {
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	session, err := connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	// The driver offers no other access to the socket once it has wrapped it in TLS.
	state := reflect.ValueOf(session).Elem()
	socket, capabilities := state.FieldByName("netConn"), state.FieldByName("capabilities")
	if !socket.IsValid() || socket.Type() != reflect.TypeFor[net.Conn]() || !capabilities.CanUint() {
		return nil, errors.Join(errors.New("this build has a version of go-sql-driver/mysql that larder cannot use"), session.Close())
	}
	c := &Conn{session: session, sendsEOF: capabilities.Uint()&capabilityNoEOF == 0}
	c.socket = *(*net.Conn)(socket.Addr().UnsafePointer())
	return c, nil
}

// Broken reports whether the connection can no longer be used. The server may
// still be working on its last statement.
func (c *Conn) Broken() bool { return c.broken }

// Close ends the session.
func (c *Conn) Close() {
	c.broken = true
	_ = c.session.Close() // the socket is closed in any case
}

// runCommand calls roundTrip for one command. After any error but a server error, the connection is
// broken.
func (c *Conn) runCommand(ctx context.Context, roundTrip func() error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if c.broken {
		return net.ErrClosed
	}
	stop := context.AfterFunc(ctx, func() { _ = c.socket.Close() })
	err := roundTrip()
	if !stop() {
		c.broken = true
		return context.Cause(ctx)
	}
	if _, isServerError := errors.AsType[*mysql.MySQLError](err); err != nil && !isServerError {
		c.broken = true
	}
	return err
}

// Exec runs a statement that returns no rows, and returns the number of affected rows.
func (c *Conn) Exec(ctx context.Context, sql string) (affectedRows int64, err error) {
	err = c.runCommand(ctx, func() error {
		reply, err := c.request(commandQuery, []byte(sql))
		if err != nil {
			return err
		}
		count, _, ok := cutLength(reply[1:])
		if affectedRows = int64(count); !ok || reply[0] != headerOK {
			return errMalformed
		}
		return nil
	})
	return affectedRows, err
}

// Describe prepares sql on the server and returns its columns.
func (c *Conn) Describe(ctx context.Context, sql string) (fields []Field, err error) {
	err = c.runCommand(ctx, func() error {
		return c.withPrepared(sql, func(_ []byte, described []Field) error {
			fields = described
			return nil
		})
	})
	return fields, err
}

// A RowFunc receives the raw row and its values, each nil for NULL. Both are valid until it
// returns.
type RowFunc func(row []byte, values [][]byte) error

// Query runs sql, and passes its rows to the function that start returns.
func (c *Conn) Query(ctx context.Context, sql string, start func([]Field) (RowFunc, error)) error {
	return c.runCommand(ctx, func() error {
		return c.withPrepared(sql, func(id []byte, fields []Field) error {
			const noCursor, once = 0, 1
			reply, err := c.request(commandExecute, binary.LittleEndian.AppendUint32(append(id, noCursor), once))
			if err != nil {
				return err
			}
			count, rest, ok := cutLength(reply)
			if !ok || count == 0 || count > math.MaxUint16 {
				return errMalformed
			}
			// MariaDB adds a byte, which is zero if the columns are as prepared.
			if len(rest) > 0 && rest[0] == 0 {
				count = 0
			} else {
				fields = nil
			}
			sent, err := c.readFields(int(count))
			if err != nil {
				return err
			}
			fields = append(fields, sent...)
			row, err := start(fields)
			if err != nil {
				return err
			}
			return c.readRows(fields, row)
		})
	})
}

func (c *Conn) withPrepared(sql string, fn func(id []byte, fields []Field) error) error {
	reply, err := c.request(commandPrepare, []byte(sql))
	if err != nil {
		return err
	}
	if len(reply) < 9 {
		return errMalformed
	}
	id := [4]byte(reply[1:5])
	columns, parameters := binary.LittleEndian.Uint16(reply[5:]), binary.LittleEndian.Uint16(reply[7:])
	if parameters > 0 {
		return ErrParameter
	}
	if columns == 0 {
		return fmt.Errorf("%w: the statement has no columns", errMalformed)
	}
	fields, err := c.readFields(int(columns))
	if err != nil {
		return err
	}
	if err := fn(id[:], fields); err != nil {
		_ = c.send(commandClose, id[:]) // if this fails, the next command fails too
		return err
	}
	return c.send(commandClose, id[:])
}

// ErrParameter is the error for a query with a placeholder.
var ErrParameter = errors.New("the SQL has a ? for which there is no value")
