package postgres

import (
	"bytes"
	"encoding/binary"
	"io"
	"maps"
	"math"
	"math/big"
	"net"
	"slices"
	"strconv"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources/sourcetest"
)

// decodeCopyRow decodes one row, whose columns have the given types, into parts.
func decodeCopyRow(t *testing.T, fields []pgconn.FieldDescription, row []byte) ([]parts.Part, error) {
	r := &relation{columns: map[string]column{}}
	for i, field := range fields {
		c, _ := describeBuiltInColumn(field)
		c.Name = "c" + strconv.Itoa(i)
		r.columns[c.Name], r.schema = c, append(r.schema, c.Column)
	}
	writer, err := parts.NewWriter(t.Context(), parts.Target{Dir: t.TempDir(), Schema: r.schema})
	require.NoError(t, err)
	defer writer.Abort()
	decoder, err := newRowDecoder(r, writer, true)
	require.NoError(t, err)
	if err := decoder.decodeRow(append(make([]byte, copyHeaderSize), row...)); err != nil {
		return nil, err
	}
	return writer.Close()
}

// encodeCopyRow encodes values in COPY's binary format. A nil value is NULL.
func encodeCopyRow(values ...[]byte) []byte {
	row := binary.BigEndian.AppendUint16(nil, uint16(len(values)))
	for _, value := range values {
		size := uint32(len(value))
		if value == nil {
			size = math.MaxUint32
		}
		row = append(binary.BigEndian.AppendUint32(row, size), value...)
	}
	return row
}

func newNumericField(precision, scale int) pgconn.FieldDescription {
	return pgconn.FieldDescription{DataTypeOID: pgtype.NumericOID, TypeModifier: int32(precision<<16|scale) + modifierOffset}
}

// FuzzCopyRow requires that a row is rejected unless it has exactly one value per column.
func FuzzCopyRow(f *testing.F) {
	fields := []pgconn.FieldDescription{newNumericField(10, 2), newNumericField(38, 10)}
	values := [][]byte{encodeNumeric(big.NewInt(-12345), 0), encodeNumeric(big.NewInt(5000), -1)}
	for _, oid := range slices.Sorted(maps.Keys(exactTypes)) {
		fields = append(fields, pgconn.FieldDescription{DataTypeOID: oid})
		values = append(values, bytes.Repeat([]byte{1}, encodings[oid].size))
	}
	valid := encodeCopyRow(values...)
	for _, row := range [][]byte{
		valid, valid[:len(valid)-1], append(slices.Clone(valid), 0), append([]byte{0, 1}, valid[2:]...),
		encodeCopyRow(make([][]byte, len(values))...), {0xff, 0xff}, {},
	} {
		f.Add(row)
	}
	f.Fuzz(func(t *testing.T, row []byte) {
		written, err := decodeCopyRow(t, fields, row)
		if err != nil || bytes.HasPrefix(row, []byte{0xff, 0xff}) { // the trailer
			require.NotEqual(t, valid, row, err)
			require.Empty(t, written)
			return
		}
		require.EqualValues(t, 1, written[0].Rows)
		require.EqualValues(t, len(fields), binary.BigEndian.Uint16(row))
		end := 2
		for range fields {
			end += 4 + max(0, int(int32(binary.BigEndian.Uint32(row[end:]))))
		}
		require.Equal(t, len(row), end)
	})
}

// encodeNumeric encodes coefficient × 10,000^exponent as PostgreSQL does.
func encodeNumeric(coefficient *big.Int, exponent int) []byte {
	var digits []uint16
	weight := exponent - 1
	for rest, digit := new(big.Int).Abs(coefficient), new(big.Int); rest.Sign() > 0; weight++ {
		if rest.DivMod(rest, big.NewInt(numericBase), digit); digit.Sign() > 0 || len(digits) > 0 {
			digits = slices.Insert(digits, 0, uint16(digit.Int64()))
		}
	}
	header := []uint16{uint16(len(digits)), uint16(weight), 0, uint16(max(0, -4*exponent))}
	if coefficient.Sign() < 0 {
		header[2] = numericNegative
	}
	value, _ := binary.Append(nil, binary.BigEndian, append(header, digits...)) // A []uint16 always encodes.
	return value
}

// FuzzCopyNumeric requires the exact value if it fits the column, and an error otherwise.
func FuzzCopyNumeric(f *testing.F) {
	f.Add([]byte{}, false, int8(0), uint8(1), uint8(0))
	f.Add([]byte{0x04, 0xb0}, true, int8(-1), uint8(2), uint8(2))
	f.Add([]byte{0x04, 0xb1}, false, int8(-1), uint8(10), uint8(2))
	f.Add([]byte{100}, false, int8(4), uint8(18), uint8(0))
	f.Add(bytes.Repeat([]byte{0xff}, 15), true, int8(-3), uint8(38), uint8(13))
	f.Add(bytes.Repeat([]byte{0xff}, 16), false, int8(0), uint8(38), uint8(0))
	f.Fuzz(func(t *testing.T, magnitude []byte, negative bool, exponent int8, precision, scale uint8) {
		precision = min(max(precision, 1), parts.MaxPrecision)
		scale %= precision + 1
		coefficient := new(big.Int).SetBytes(magnitude[:min(len(magnitude), 32)])
		if negative {
			coefficient.Neg(coefficient)
		}
		shift := func(digits int) *big.Rat {
			value, _ := new(big.Rat).SetString(coefficient.String() + "e" + strconv.Itoa(4*int(exponent)+digits))
			return value
		}
		field := newNumericField(int(precision), int(scale))
		written, err := decodeCopyRow(t, []pgconn.FieldDescription{field}, encodeCopyRow(encodeNumeric(coefficient, int(exponent))))
		if unscaled := shift(int(scale)); !unscaled.IsInt() || len(new(big.Int).Abs(unscaled.Num()).String()) > int(precision) {
			require.ErrorContains(t, err, "does not fit")
			return
		}
		require.NoError(t, err)
		schema := parts.Schema{{Name: "c0", Type: parts.Type{Kind: parts.Decimal, Precision: int(precision), Scale: int(scale)}}}
		actual, _ := new(big.Rat).SetString(sourcetest.Rows(t, schema, written)[0][0])
		require.Equal(t, shift(0).String(), actual.String())
	})
}

// A segmentedConn returns at most segmentSize bytes from each Read.
type segmentedConn struct {
	net.Conn
	data        io.Reader
	segmentSize int
}

func (c segmentedConn) Read(buffer []byte) (int, error) {
	return c.data.Read(buffer[:min(len(buffer), c.segmentSize)])
}

// FuzzCopyFrames requires the same rows however the stream is segmented, and an error if it is
// truncated.
func FuzzCopyFrames(f *testing.F) {
	f.Add([]byte("a,,a row that is longer than the buffer,b"), uint8(0), uint8(0))
	f.Add([]byte("first,second,third"), uint8(6), uint8(9))
	f.Add([]byte{}, uint8(255), uint8(1))
	f.Fuzz(func(t *testing.T, data []byte, segmentSize, missingBytes uint8) {
		expected := bytes.Split(data[:min(len(data), 4096)], []byte(","))
		var stream bytes.Buffer
		server := pgproto3.NewBackend(nil, &stream)
		for _, row := range expected {
			server.Send(&pgproto3.CopyData{Data: row})
		}
		server.Send(&pgproto3.ReadyForQuery{TxStatus: 'I'})
		require.NoError(t, server.Flush())
		stream.Truncate(max(0, stream.Len()-int(missingBytes)))

		reader := frameReader{socket: segmentedConn{data: &stream, segmentSize: int(segmentSize) + 1}, buffer: make([]byte, 16)}
		rowCount := 0
		serverErr, connErr := reader.readResponse(func(row []byte) error {
			require.Equal(t, string(expected[rowCount]), string(row))
			rowCount++
			return nil
		}, nil)
		require.NoError(t, serverErr)
		require.Equal(t, missingBytes > 0, connErr != nil, connErr)
		require.True(t, connErr != nil || rowCount == len(expected), "%d of %d rows", rowCount, len(expected))
	})
}
