package pgwire

import (
	bigendian "encoding/binary"
	"slices"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/query/results"
	"github.com/larder-cache/larder/server/pgwire/binary"
)

// formats holds the format codes of a Bind message: none if all values are text, one for all
// values, or one per value.
type formats []int16

func (f formats) check(values int) error {
	if len(f) > 1 && len(f) != values {
		return pg.Errorf(pg.ProtocolViolation, "bind message has %d formats for %d values", len(f), values)
	}
	for _, code := range f {
		if code != pgproto3.TextFormat && code != pgproto3.BinaryFormat {
			return pg.Errorf(pg.InvalidParameter, "unsupported format code: %d", code)
		}
	}
	return nil
}

func (f formats) binary(i int) bool {
	return len(f) > 0 && f[min(i, len(f)-1)] == pgproto3.BinaryFormat
}

// An encoder is nil for a value that is sent in text format.
type encoder = binary.Encoder

// encoders returns nil if every value is sent in text format.
func (f formats) encoders(columns []query.Column) []encoder {
	if !slices.Contains(f, pgproto3.BinaryFormat) {
		return nil
	}
	encoders := make([]encoder, len(columns))
	for i, column := range columns {
		if f.binary(i) {
			encoders[i] = binary.EncoderOf(column.Type)
		}
	}
	return encoders
}

func rowDescription(columns []query.Column, resultFormats formats) *pgproto3.RowDescription {
	fields := make([]pgproto3.FieldDescription, len(columns))
	for i, column := range columns {
		t := column.Type
		fields[i] = pgproto3.FieldDescription{Name: []byte(column.Name), DataTypeOID: t.OID(), DataTypeSize: binary.Size(t), TypeModifier: binary.Modifier(t)}
		if resultFormats.binary(i) {
			fields[i].Format = pgproto3.BinaryFormat
		}
	}
	return &pgproto3.RowDescription{Fields: fields}
}

// sendRow encodes a DataRow directly into the output buffer, which avoids copying each value.
func (c *messageConn) sendRow(values [][]byte, encoders []encoder) error {
	var encode func(out []byte, i int) ([]byte, error)
	if encoders != nil {
		encode = func(out []byte, i int) ([]byte, error) {
			if encoders[i] == nil {
				return append(bigendian.BigEndian.AppendUint32(out, uint32(len(values[i]))), values[i]...), nil
			}
			return encoders[i].AppendWithLength(out, values[i])
		}
	}
	out, err := results.AppendRow(c.out, values, encode)
	if err != nil {
		return err
	}
	c.out = out
	return c.flushIfFull()
}

// sendBlocks sends the rows that are already encoded and returns their count.
func (c *messageConn) sendBlocks(rows *query.Rows) (sent int64, err error) {
	for block, ok := rows.NextBlock(); ok; block, ok = rows.NextBlock() {
		c.out, sent = append(c.out, block.Data...), sent+int64(block.Rows)
		if err := c.flushIfFull(); err != nil {
			return sent, err
		}
	}
	return sent, nil
}
