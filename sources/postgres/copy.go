package postgres

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

const (
	frameHeaderSize = 5
	blockSize       = 256 << 10
	// PostgreSQL sends 8 kB at a time, and a wakeup for each costs more than decoding it. So the
	// reader of a long stream waits for half a block at a time, for at most blockWait.
	blockWait = 5 * time.Millisecond
)

var blockPool = sync.Pool{New: func() any { return new([blockSize]byte) }}

// copyOut runs COPY TO, and passes each row to handleRow as a slice of the read buffer. When
// handleRow fails or ctx ends, it cancels the statement and drains the response, so the connection
// and any snapshot on it stay usable.
func copyOut(ctx context.Context, conn *pgconn.PgConn, statement string, handleRow func(row []byte) error) error {
	request, err := (&pgproto3.Query{String: statement}).Encode(nil)
	if err != nil {
		return err
	}
	if err := conn.SyncConn(ctx); err != nil {
		return err
	}
	block := blockPool.Get().(*[blockSize]byte)
	defer blockPool.Put(block)
	stream := &frameReader{socket: conn.Conn(), buffer: block[:]}

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	_, connErr := stream.socket.Write(request)
	var serverErr error
	if connErr == nil {
		stop := cancelWhenDone(ctx, conn)
		serverErr, connErr = stream.readResponse(handleRow, fail)
		stop()
	}
	if connErr == nil {
		connErr = stream.resetSocket()
	}
	if connErr != nil {
		_ = stream.socket.Close() // The stream is in the middle of a message.
		_ = conn.Close(ctx)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if serverErr != nil {
		return serverErr
	}
	return connErr
}

// cancelWhenDone cancels the running statement once ctx ends, and closes the socket if that does
// not stop it. After stop has returned, no cancel request is in flight.
func cancelWhenDone(ctx context.Context, conn *pgconn.PgConn) (stop func()) {
	ended, cancelFinished := make(chan struct{}), make(chan struct{})
	stopAfterFunc := context.AfterFunc(ctx, func() {
		defer close(cancelFinished)
		timeoutCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), connectTimeout)
		defer cancel()
		_ = conn.CancelRequest(timeoutCtx)
		select {
		case <-ended:
		case <-timeoutCtx.Done():
			_ = conn.Conn().Close()
		}
	})
	return func() {
		close(ended)
		if !stopAfterFunc() {
			<-cancelFinished
		}
	}
}

// A frameReader reads the server's messages in large blocks.
type frameReader struct {
	socket   net.Conn
	buffer   []byte
	unread   []byte // the unconsumed suffix of the data in buffer
	received int
	batching bool
}

// readResponse reads a statement's response. It passes the first error of handleRow to fail.
func (f *frameReader) readResponse(handleRow func([]byte) error, fail func(error)) (serverErr, connErr error) {
	for accepting := true; ; {
		size := frameHeaderSize
		if len(f.unread) >= frameHeaderSize {
			if size = 1 + int(int32(binary.BigEndian.Uint32(f.unread[1:]))); size < frameHeaderSize {
				return serverErr, errMalformed
			}
		}
		if len(f.unread) < size {
			if err := f.fill(size); err != nil {
				return serverErr, err
			}
			continue
		}
		kind, body := f.unread[0], f.unread[frameHeaderSize:size]
		f.unread = f.unread[size:]
		switch {
		case kind == 'd' && accepting:
			if err := handleRow(body); err != nil {
				accepting = false
				fail(err)
			}
		case kind == 'E':
			var response pgproto3.ErrorResponse
			if err := response.Decode(body); err != nil {
				return serverErr, err
			}
			serverErr = pgconn.ErrorResponseToPgError(&response)
		case kind == 'Z' && len(f.unread) > 0:
			return serverErr, errors.New("PostgreSQL ended the connection after the read")
		case kind == 'Z':
			return serverErr, nil
		}
	}
}

// fill reads until at least size bytes are unread.
func (f *frameReader) fill(size int) error {
	if size > len(f.buffer) {
		f.buffer = make([]byte, size+size/4)
	}
	buffered := copy(f.buffer, f.unread)
	for buffered < size {
		if !f.batching && f.received > blockSize {
			f.batching = true
			f.setLowWaterMark(blockSize / 2)
		}
		if f.batching {
			if err := f.socket.SetReadDeadline(time.Now().Add(blockWait)); err != nil {
				return err
			}
		}
		n, err := f.socket.Read(f.buffer[buffered:])
		if err != nil && (!f.batching || !errors.Is(err, os.ErrDeadlineExceeded)) {
			return errors.New("the connection to PostgreSQL broke during the read: " + err.Error())
		}
		buffered, f.received = buffered+n, f.received+n
	}
	f.unread = f.buffer[:buffered]
	return nil
}

func (f *frameReader) resetSocket() error {
	if !f.batching {
		return nil
	}
	f.setLowWaterMark(1)
	return f.socket.SetReadDeadline(time.Time{})
}

// setLowWaterMark sets how many bytes must arrive to wake a blocked reader. A read that does not
// block still returns the available data. A socket without SO_RCVLOWAT is only slower.
func (f *frameReader) setLowWaterMark(bytes int) {
	socket := f.socket
	if encrypted, ok := socket.(interface{ NetConn() net.Conn }); ok {
		socket = encrypted.NetConn()
	}
	if plain, ok := socket.(syscall.Conn); ok {
		if raw, err := plain.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVLOWAT, bytes) })
		}
	}
}
