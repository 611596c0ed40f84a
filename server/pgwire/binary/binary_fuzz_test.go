package binary_test

import (
	"testing"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/server/pgwire/binary"
)

var sampleValues = []struct {
	oid  uint32
	text string
}{
	{pgtype.BoolOID, "true"}, {pgtype.Int2OID, "-32768"}, {pgtype.Int4OID, "7"}, {pgtype.Int8OID, "-9223372036854775808"},
	{pgtype.OIDOID, "4294967295"}, {pgtype.Float4OID, "1.5"}, {pgtype.Float8OID, "-Infinity"},
	{pgtype.NumericOID, "-10000.00120"}, {pgtype.NumericOID, "NaN"}, {790, "-12.34"}, // money
	{pgtype.DateOID, "0044-03-15 BC"}, {pgtype.DateOID, "infinity"}, {pgtype.TimeOID, "23:59:59.5"},
	{pgtype.TimestampOID, "1969-12-31 23:59:59.000001"}, {pgtype.TimestamptzOID, "12026-01-01 00:00:00+00"},
	{pgtype.IntervalOID, "1 year 2 mons -3 days +04:05:06"}, {pgtype.ByteaOID, `\x00ff`}, {pgtype.TextOID, "é"},
	{pgtype.UUIDOID, "00000000-0000-4000-8000-000000000001"}, {pgtype.JSONBOID, `{"a": 1}`}, {pgtype.InetOID, "10.0.0.0/8"},
	{pgtype.Int4ArrayOID, "{1,NULL,3}"}, {pgtype.TextArrayOID, `{"a,b","NULL",""}`}, {pgtype.NumericArrayOID, "{}"},
}

// FuzzBinaryParameter requires that a parameter is rejected with a SQLSTATE, or else decodes to a
// text that encoding and decoding again preserves.
func FuzzBinaryParameter(f *testing.F) {
	for i, sample := range sampleValues {
		valueType, _ := pg.TypeByOID(sample.oid)
		data, err := binary.EncoderOf(valueType)(nil, []byte(sample.text))
		require.NoError(f, err, sample.text)
		text, err := binary.DecodeText(data, sample.oid)
		require.NoError(f, err, sample.text)
		require.Equal(f, sample.text, string(text))
		f.Add(uint8(i), data)
		f.Add(uint8(i), data[:len(data)-1])
	}
	f.Fuzz(func(t *testing.T, sampleIndex uint8, data []byte) {
		oid := sampleValues[int(sampleIndex)%len(sampleValues)].oid
		text, err := binary.DecodeText(data, oid)
		if err != nil {
			require.NotEqual(t, pg.Internal, pg.Code(err), err)
			return
		}
		valueType, _ := pg.TypeByOID(oid)
		encoded, err := binary.EncoderOf(valueType)(nil, text)
		require.NoError(t, err, "%s %q", valueType, text)
		actual, err := binary.DecodeText(encoded, oid)
		require.NoError(t, err, "%s %q", valueType, text)
		require.Equal(t, string(text), string(actual), valueType)
	})
}
