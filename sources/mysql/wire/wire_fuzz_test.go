package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"testing"
	"testing/iotest"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"
)

// A replayConn returns a recorded reply and discards requests.
type replayConn struct {
	net.Conn
	reply io.Reader
}

func (c replayConn) Read(buffer []byte) (int, error) { return c.reply.Read(buffer) }
func (c replayConn) Write(data []byte) (int, error)  { return len(data), nil }

func encodePackets(payloads ...[]byte) (stream []byte) {
	for _, payload := range payloads {
		stream = append(binary.LittleEndian.AppendUint32(stream, uint32(len(payload))), payload...)
	}
	return stream
}

// encodeReply returns the replies to a prepare and an execute, with one column of each type.
func encodeReply(types []Type, rows ...[]byte) []byte {
	var fields []byte
	for _, t := range types {
		fields = append(fields, encodePackets([]byte{0, 0, 0, 0, 1, 'c', 0, 12, 45, 0, 20, 0, 0, 0, byte(t), 0, 0, 2, 0, 0})...)
	}
	count := byte(len(types))
	return slices.Concat(encodePackets([]byte{headerOK, 9, 0, 0, 0, count, 0, 0, 0}), fields,
		encodePackets([]byte{count}), fields, encodePackets(rows...), encodePackets([]byte{headerEnd}))
}

// replayQuery returns the values of all rows as text.
func replayQuery(t *testing.T, reply io.Reader) (texts []string, err error) {
	c := &Conn{packetStream: packetStream{socket: replayConn{reply: reply}}}
	err = c.Query(t.Context(), "select", func(fields []Field) (RowFunc, error) {
		return func(_ []byte, values [][]byte) error {
			for i, value := range values {
				if texts = append(texts, "NULL"); value != nil {
					texts[len(texts)-1] = fields[i].Text(value)
				}
			}
			return nil
		}, nil
	})
	_, isServerError := errors.AsType[*mysql.MySQLError](err)
	require.Equal(t, err != nil && !isServerError, c.Broken(), err)
	return texts, err
}

// FuzzQueryReply requires the same result however the reply is segmented, and that the connection
// is marked as broken after any error but the server's own.
func FuzzQueryReply(f *testing.F) {
	const varchar = 253
	valid := encodeReply([]Type{Short, Decimal, DateTime, Time, varchar, Double},
		[]byte("\x00\x80\xfe\xff\x0501.50\x07\xea\x07\x02\x1c\x17\x3b\x01\x08\x01\x01\x00\x00\x00\x02\x03\x04\xfc\x02\x00é"))
	for _, reply := range [][]byte{
		valid, valid[:len(valid)-7],
		encodeReply([]Type{LongLong}, []byte{0, 0, 1}),
		encodeReply([]Type{Tiny}, []byte{0, 0, 1}, []byte("\xff\x25\x05#70100interrupted")),
		// The execute reply has a column count of nearly 2^64.
		bytes.Replace(encodeReply([]Type{Tiny, Tiny}), encodePackets([]byte{2}), encodePackets(bytes.Repeat([]byte{0xfe}, 9)), 1),
	} {
		f.Add(reply)
	}
	f.Fuzz(func(t *testing.T, reply []byte) {
		texts, err := replayQuery(t, bytes.NewReader(reply))
		if bytes.Equal(reply, valid) {
			require.NoError(t, err)
			require.Equal(t, []string{"-2", "1.50", "2026-02-28 23:59:01", "-26:03:04", "é", "NULL"}, texts)
		}
		segmentedTexts, segmentedErr := replayQuery(t, iotest.OneByteReader(bytes.NewReader(reply)))
		require.Equal(t, texts, segmentedTexts)
		require.Equal(t, err == nil, segmentedErr == nil)
	})
}

// FuzzDateDays compares the calendar arithmetic with that of package time.
func FuzzDateDays(f *testing.F) {
	for _, date := range [][3]int{{0, 0, 0}, {0, 1, 1}, {1900, 2, 29}, {1969, 12, 31}, {2000, 2, 29}, {2026, 4, 31}, {9999, 12, 31}} {
		f.Add(uint16(date[0]), uint8(date[1]), uint8(date[2]))
	}
	f.Fuzz(func(t *testing.T, year uint16, month, day uint8) {
		days, ok := ParseDateTime(append(binary.LittleEndian.AppendUint16(nil, year), month, day)).Days()
		expected := time.Date(int(year), time.Month(month), int(day), 0, 0, 0, 0, time.UTC)
		require.Equal(t, expected.Month() == time.Month(month) && expected.Day() == int(day), ok)
		if ok {
			require.Equal(t, expected.Unix(), days*24*60*60)
		}
	})
}
