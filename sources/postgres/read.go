package postgres

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/zeebo/xxh3"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
)

const (
	copyHeaderSize = 19
	// PostgreSQL's epoch is the year 2000, and Parquet's is 1970.
	epochDays   = 10_957
	epochMicros = epochDays * 86_400_000_000
)

var errMalformed = errors.New("PostgreSQL sent a malformed row")

// Read copies a chunk's rows into parts.
func (s *Source) Read(ctx context.Context, chunk sources.Chunk, target parts.Target) ([]parts.Part, error) {
	q := chunk.Query
	q.AsOf = chunk.Snapshot
	writerCtx, cancelWriter := context.WithCancel(ctx)
	defer cancelWriter()
	var writer *parts.Writer
	err := s.withRelation(ctx, q, func(ctx context.Context, conn *pgx.Conn, r *relation) (err error) {
		defer context.AfterFunc(ctx, cancelWriter)()
		if writer, err = parts.NewWriter(writerCtx, target); err != nil {
			return err
		}
		statement := r.copySQL(chunk.Range)
		// A SQL_ASCII database stores any bytes, and its own error for invalid ones names no column.
		validatesText := conn.PgConn().ParameterStatus("server_encoding") == "SQL_ASCII"
		if validatesText {
			statement = "set local client_encoding = sql_ascii; " + statement + "; set local client_encoding = utf8"
		}
		if !objects.IsLocal(target.Dir) || sources.IsLowPriority(ctx) {
			statement = setStallTimeoutSQL(longStallTimeout) + "; " + statement
		}
		rows, err := newRowDecoder(r, writer, validatesText)
		if err != nil {
			return err
		}
		if err := copyOut(ctx, conn.PgConn(), statement, rows.decodeRow); err != nil {
			return err
		}
		// The snapshot owner may have died, as yet undetected, before this connection acquired its
		// own locks.
		if owner := s.findOwner(q.AsOf); owner == nil || owner.conn != conn || owner.locked[newRelationKey(q)] == nil {
			return checkNotRewritten(ctx, conn)
		}
		return nil
	})
	if writer != nil {
		defer writer.Abort()
	}
	if err != nil {
		return nil, err
	}
	// The connection has been released, so a slow sync does not count against stallTimeout.
	return writer.Close()
}

// copySQL returns the COPY statement for the rows of chunkRange.
func (r *relation) copySQL(chunkRange string) string {
	statement := func(conditions ...string) string {
		return "copy (" + r.selectSQL(column.copyExpr, conditions...) + ") to stdout (format binary)"
	}
	switch chunkRange {
	case "":
		return statement()
	case parallelWorkersRange:
		return withParallelWorkers(statement())
	default:
		return statement(chunkRange)
	}
}

// An encoding is the layout of a value in binary COPY.
type encoding uint8

const (
	asBytes encoding = iota
	asInt16
	asInt32
	asInt64
	asNumeric
	asDate
	asTimestamp
	asFloat32
	asFloat64
	asBool
	asUUID
	asUnvalidatedText
)

var encodings = map[uint32]struct {
	encoding encoding
	size     int
}{
	pgtype.Int2OID: {asInt16, 2}, pgtype.Int4OID: {asInt32, 4}, pgtype.Int8OID: {asInt64, 8},
	pgtype.NumericOID: {asNumeric, 8}, pgtype.DateOID: {asDate, 4},
	pgtype.TimestampOID: {asTimestamp, 8}, pgtype.TimestamptzOID: {asTimestamp, 8},
	pgtype.Float4OID: {asFloat32, 4}, pgtype.Float8OID: {asFloat64, 8},
	pgtype.BoolOID: {asBool, 1}, pgtype.UUIDOID: {asUUID, 16},
}

type field struct {
	target   *parts.ColumnWriter
	encoding encoding
	minSize  int // the minimum, in bytes
}

// A rowDecoder decodes the messages of a binary COPY, each of which is one row.
type rowDecoder struct {
	writer     *parts.Writer
	fields     []field
	headerRead bool
}

func newRowDecoder(r *relation, writer *parts.Writer, validatesText bool) (*rowDecoder, error) {
	d := &rowDecoder{writer: writer}
	if len(writer.Columns()) != len(r.schema) {
		return nil, errors.New("the columns changed during the read")
	}
	for i, target := range writer.Columns() {
		from := r.columns[r.schema[i].Name]
		kind := from.Type.Kind
		if from.Name != target.Name || kind != target.Type.Kind && (kind != parts.Int32 || target.Type.Kind != parts.Int64) {
			return nil, fmt.Errorf("column %q changed during the read", target.Name)
		}
		d.fields = append(d.fields, field{target, encodings[from.oid].encoding, encodings[from.oid].size})
		if validatesText && kind == parts.Text {
			d.fields[i].encoding = asUnvalidatedText
		}
	}
	return d, nil
}

func (d *rowDecoder) decodeRow(row []byte) error {
	if !d.headerRead {
		d.headerRead, row = true, row[min(copyHeaderSize, len(row)):]
	}
	if len(row) < 2 {
		return errMalformed
	}
	count := int(int16(binary.BigEndian.Uint16(row)))
	if count == -1 {
		return nil
	}
	if count != len(d.fields) {
		return errMalformed
	}
	rest := row[2:]
	for i := range d.fields {
		f := &d.fields[i]
		if len(rest) < 4 {
			return errMalformed
		}
		size := int(int32(binary.BigEndian.Uint32(rest)))
		if rest = rest[4:]; size < 0 {
			f.target.Null()
			continue
		}
		if size > len(rest) || size < f.minSize {
			return errMalformed
		}
		value := rest[:size]
		rest = rest[size:]
		switch f.encoding {
		case asBytes:
			f.target.Bytes(value)
		case asInt16:
			f.target.Int(int64(int16(binary.BigEndian.Uint16(value))))
		case asInt32:
			f.target.Int(int64(int32(binary.BigEndian.Uint32(value))))
		case asInt64:
			f.target.Int(int64(binary.BigEndian.Uint64(value)))
		case asNumeric:
			if err := decodeNumeric(f.target, value); err != nil {
				return err
			}
		case asDate:
			f.target.Int(toUnixEpoch(int64(int32(binary.BigEndian.Uint32(value))), epochDays, parts.InfiniteDate))
		case asTimestamp:
			micros := int64(binary.BigEndian.Uint64(value))
			if micros != math.MaxInt64 && micros >= math.MaxInt64-epochMicros {
				return f.target.UnrepresentableError("a time after the year 294246")
			}
			f.target.Int(toUnixEpoch(micros, epochMicros, parts.InfiniteTimestamp))
		case asFloat32:
			f.target.Float32(math.Float32frombits(binary.BigEndian.Uint32(value)))
		case asFloat64:
			f.target.Float64(math.Float64frombits(binary.BigEndian.Uint64(value)))
		case asBool:
			f.target.Bool(value[0] != 0)
		case asUUID:
			f.target.UUID([16]byte(value))
		case asUnvalidatedText:
			if !utf8.Valid(value) {
				return newEncodingError(f.target.Name)
			}
			f.target.Bytes(value)
		}
	}
	if len(rest) > 0 {
		return errMalformed
	}
	return d.writer.EndRow(xxh3.Hash(row))
}

func newEncodingError(column string) error {
	return fault.Permanentf("column %q holds bytes that are not UTF-8, in a SQL_ASCII database; in the mapping's sql, select "+
		"convert_from(convert(convert_to(%s::text, 'SQL_ASCII'), 'LATIN1', 'UTF8'), 'UTF8') as %[2]s, with its real encoding for LATIN1", column, sqltext.Name(column))
}

// toUnixEpoch adds epoch to value, but preserves the infinities, which PostgreSQL sends as the
// extreme integers.
func toUnixEpoch(value, epoch, infinite int64) int64 {
	switch value {
	case infinite:
		return infinite
	case -infinite - 1:
		return -infinite
	}
	return value + epoch
}
