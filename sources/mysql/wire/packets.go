package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/go-sql-driver/mysql"
)

const (
	headerSize = 4
	maxPayload = 1<<24 - 1 // a packet of this size continues in the next
	bufferSize = 256 << 10

	headerOK    = 0x00
	headerEnd   = 0xfe
	headerError = 0xff
)

var errMalformed = errors.New("the server sent a malformed reply")

// A packetStream reads and writes packets on a socket.
type packetStream struct {
	socket net.Conn
	buffer []byte
	unread []byte // a slice of buffer
}

// request sends command and returns the first packet of its reply.
func (p *packetStream) request(command byte, argument []byte) ([]byte, error) {
	if err := p.send(command, argument); err != nil {
		return nil, err
	}
	return p.receive()
}

func (p *packetStream) send(command byte, argument []byte) error {
	if cap(p.buffer) > bufferSize && len(p.unread) == 0 {
		p.buffer, p.unread = nil, nil // free a buffer that grew for a long row
	}
	payload := append([]byte{command}, argument...)
	for sequence := uint32(0); ; sequence++ {
		size := min(len(payload), maxPayload)
		packet := binary.LittleEndian.AppendUint32(nil, sequence<<24|uint32(size))
		if _, err := p.socket.Write(append(packet, payload[:size]...)); err != nil {
			return wrapConnectionError(err)
		}
		if payload = payload[size:]; size < maxPayload {
			return nil
		}
	}
}

// receive returns a payload that is not empty, valid until the next call.
func (p *packetStream) receive() ([]byte, error) {
	payload, err := p.readPacket()
	if len(payload) == maxPayload {
		var joined []byte
		for err == nil && len(payload) == maxPayload {
			joined = append(joined, payload...)
			payload, err = p.readPacket()
		}
		payload = append(joined, payload...)
	}
	switch {
	case err != nil:
		return nil, err
	case len(payload) == 0:
		return nil, errMalformed
	case payload[0] == headerError:
		return nil, parseErrorPacket(payload)
	}
	return payload, nil
}

func (p *packetStream) readPacket() ([]byte, error) {
	if len(p.unread) < headerSize {
		if err := p.fill(headerSize); err != nil {
			return nil, err
		}
	}
	end := headerSize + int(binary.LittleEndian.Uint32(p.unread)&maxPayload)
	if len(p.unread) < end {
		if err := p.fill(end); err != nil {
			return nil, err
		}
	}
	payload := p.unread[headerSize:end]
	p.unread = p.unread[end:]
	return payload, nil
}

// fill reads until size bytes are unread.
func (p *packetStream) fill(size int) error {
	if len(p.buffer) < size {
		p.buffer = make([]byte, max(size+size/4, bufferSize))
	}
	buffered := copy(p.buffer, p.unread)
	n, err := io.ReadAtLeast(p.socket, p.buffer[buffered:], size-buffered)
	p.unread = p.buffer[:buffered+n]
	return wrapConnectionError(err)
}

func wrapConnectionError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the connection to the source was lost: %w", err)
}

func parseErrorPacket(payload []byte) error {
	if len(payload) < 3 {
		return errMalformed
	}
	serverErr, message := &mysql.MySQLError{Number: binary.LittleEndian.Uint16(payload[1:])}, payload[3:]
	if len(message) > len(serverErr.SQLState) && message[0] == '#' {
		message = message[1+copy(serverErr.SQLState[:], message[1:]):]
	}
	serverErr.Message = string(message)
	return serverErr
}

// cutLength parses a length-encoded integer at the start of data.
func cutLength(data []byte) (length uint64, rest []byte, ok bool) {
	if len(data) == 0 {
		return 0, nil, false
	}
	var size int
	switch data[0] {
	case 0xfc:
		size = 2
	case 0xfd:
		size = 3
	case 0xfe:
		size = 8
	default:
		return uint64(data[0]), data[1:], data[0] < 0xfb
	}
	if len(data) <= size {
		return 0, nil, false
	}
	var number [8]byte
	copy(number[:], data[1:1+size])
	return binary.LittleEndian.Uint64(number[:]), data[1+size:], true
}

// cutString parses a length-encoded string at the start of data.
func cutString(data []byte) (value, rest []byte, ok bool) {
	length, rest, ok := cutLength(data)
	if !ok || length > uint64(len(rest)) {
		return nil, nil, false
	}
	return rest[:length], rest[length:], true
}
