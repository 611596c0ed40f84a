package pgwire

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/larder-cache/larder/query/pg"
)

const (
	// Rows are flushed when this many bytes are buffered.
	flushThreshold = 64 << 10
	// Disconnect detection starts after a query has run this long.
	disconnectWatchDelay = 500 * time.Millisecond
)

// A messageConn reads and writes a connection's protocol messages.
type messageConn struct {
	conn     net.Conn
	reader   *bufio.Reader
	in       *pgproto3.Backend
	out      []byte
	writeErr error // the error that prevents further writes
}

func newMessageConn(conn net.Conn) *messageConn {
	c := &messageConn{conn: conn, reader: bufio.NewReaderSize(conn, 16)} // in does the main buffering
	c.in = pgproto3.NewBackend(c.reader, io.Discard)
	c.in.SetMaxBodyLen(maxAuthMessageBytes)
	return c
}

// receive returns a message that is valid until the next call. The error is a *pg.Error if the
// client is still connected and can be sent it.
func (c *messageConn) receive() (pgproto3.FrontendMessage, error) {
	message, err := c.in.Receive()
	return message, toProtocolError(err)
}

func toProtocolError(err error) error {
	if tooLong, ok := errors.AsType[*pgproto3.ExceededMaxBodyLenErr](err); ok {
		return pg.Errorf(pg.TooLarge, "a message has %d bytes, and the limit is %d", tooLong.ActualBodyLen, tooLong.MaxExpectedBodyLen)
	}
	if _, isNetworkError := errors.AsType[net.Error](err); err == nil || isNetworkError || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return err
	}
	return pg.Errorf(pg.ProtocolViolation, "%v", err)
}

func (c *messageConn) send(message pgproto3.BackendMessage) {
	out, err := message.Encode(c.out)
	if err != nil {
		c.writeErr = fmt.Errorf("encode %T: %w", message, err)
		return
	}
	c.out = out
}

func (c *messageConn) sendError(severity string, err error) {
	response := &pgproto3.ErrorResponse{Severity: severity, SeverityUnlocalized: severity, Code: pg.Code(err), Message: sanitizeMessage(err.Error())}
	if failure, ok := errors.AsType[*pg.Error](err); ok {
		response.Position = int32(failure.Position)
	}
	if response.Message == stalePlanMessage {
		response.Routine = "RevalidateCachedQuery" // the JDBC driver checks for this routine name
	}
	c.send(response)
}

func (c *messageConn) sendWarning(code, message string) {
	c.send(&pgproto3.NoticeResponse{Severity: "WARNING", SeverityUnlocalized: "WARNING", Code: code, Message: message})
}

func (c *messageConn) flush() error {
	if c.writeErr == nil && len(c.out) > 0 {
		_ = c.conn.SetWriteDeadline(time.Now().Add(stallTimeout)) // if the connection is closed, the write reports it
		_, c.writeErr = c.conn.Write(c.out)
	}
	if c.out = c.out[:0]; cap(c.out) > 4*flushThreshold {
		c.out = nil
	}
	return c.writeErr
}

func (c *messageConn) flushIfFull() error {
	if len(c.out) < flushThreshold {
		return c.writeErr
	}
	return c.flush()
}

// watchDisconnect calls onDisconnect if the client disconnects before stop is called.
func (c *messageConn) watchDisconnect(onDisconnect func()) (stop func()) {
	done := make(chan struct{})
	timer := time.AfterFunc(disconnectWatchDelay, func() {
		defer close(done)
		if _, err := c.reader.Peek(1); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			onDisconnect()
		}
	})
	return func() {
		if !timer.Stop() {
			c.setReadDeadline(time.Unix(1, 0))
			<-done
			c.setReadDeadline(time.Time{})
		}
	}
}

func (c *messageConn) setReadDeadline(deadline time.Time) {
	_ = c.conn.SetReadDeadline(deadline) // if the connection is closed, the next read reports it
}
