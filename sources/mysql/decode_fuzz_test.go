package mysql

import (
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources/mysql/wire"
	"github.com/larder-cache/larder/sources/sourcetest"
)

// decodeValue decodes one value of field into a part, and returns the text that DuckDB reads from
// it.
func decodeValue(t *testing.T, field wire.Field, columnType parts.Type, value []byte) (string, error) {
	schema := parts.Schema{{Name: "c", Type: columnType}}
	writer, err := parts.NewWriter(t.Context(), parts.Target{Dir: t.TempDir(), Schema: schema})
	require.NoError(t, err)
	defer writer.Abort()
	decodeRow, err := (&rowWriter{Writer: writer}).start([]wire.Field{field})
	require.NoError(t, err)
	if err := decodeRow(value, [][]byte{value}); err != nil {
		return "", err
	}
	written, err := writer.Close()
	if err != nil {
		return "", err
	}
	return sourcetest.Rows(t, schema, written)[0][0], nil
}

var decimalSyntax = regexp.MustCompile(`^-?\d+(\.\d+)?$`)

// FuzzDecodeDecimal requires the exact value if it fits the column, and an error otherwise.
func FuzzDecodeDecimal(f *testing.F) {
	f.Add("-12.50", uint8(4), uint8(2))
	f.Add("123.50", uint8(4), uint8(2))
	f.Add("0001.2300", uint8(9), uint8(2))
	f.Add("1.235", uint8(9), uint8(2))
	f.Add(strings.Repeat("9", 38), uint8(38), uint8(0))
	f.Add("340282366920938463463374607431768211457", uint8(38), uint8(0)) // 2^128 + 1
	f.Add("-.", uint8(2), uint8(1))
	f.Fuzz(func(t *testing.T, text string, precision, scale uint8) {
		precision = min(max(precision, 1), parts.MaxPrecision)
		scale %= precision + 1
		columnType := parts.Type{Kind: parts.Decimal, Precision: int(precision), Scale: int(scale)}
		stored, err := decodeValue(t, wire.Field{Type: wire.Decimal}, columnType, append([]byte{}, text...))
		if !decimalSyntax.MatchString(text) {
			return // No server sends such a value, so only the absence of a panic is required.
		}
		unscaled, _ := new(big.Rat).SetString(text + "e" + strconv.Itoa(int(scale)))
		if !unscaled.IsInt() || len(new(big.Int).Abs(unscaled.Num()).String()) > int(precision) {
			require.ErrorContains(t, err, "does not fit")
			return
		}
		require.NoError(t, err)
		expected, _ := new(big.Rat).SetString(text)
		actual, _ := new(big.Rat).SetString(stored)
		require.Equal(t, expected.String(), actual.String())
	})
}

// FuzzDecodeInteger compares every integer type with arbitrary-precision arithmetic.
func FuzzDecodeInteger(f *testing.F) {
	types := []struct {
		wireType wire.Type
		size     int
	}{{wire.Tiny, 1}, {wire.Short, 2}, {wire.Long, 4}, {wire.LongLong, 8}}
	for typeIndex := range uint8(len(types)) {
		f.Add(typeIndex, true, ^uint64(0))
		f.Add(typeIndex, false, uint64(1)<<(8*types[typeIndex].size-1))
	}
	f.Fuzz(func(t *testing.T, typeIndex uint8, unsigned bool, bits uint64) {
		selected := types[int(typeIndex)%len(types)]
		value, expected := make([]byte, selected.size), new(big.Int)
		for i := range value {
			value[i] = byte(bits >> (8 * i))
			expected.Add(expected, new(big.Int).Lsh(big.NewInt(int64(value[i])), uint(8*i)))
		}
		if bitCount := 8 * selected.size; !unsigned && expected.Bit(bitCount-1) == 1 {
			expected.Sub(expected, new(big.Int).Lsh(big.NewInt(1), uint(bitCount)))
		}
		field := wire.Field{Type: selected.wireType, Unsigned: unsigned}
		stored, err := decodeValue(t, field, mapFieldType(field), value)
		require.NoError(t, err)
		require.Equal(t, expected.String(), stored)
	})
}

// FuzzDecodeText requires that text is stored unchanged if it is valid UTF-8, and rejected
// otherwise. The bytes that follow it in the row must not affect that.
func FuzzDecodeText(f *testing.F) {
	f.Add("ascii", "\xff\xff\xff\xff\xff\xff\xff\xff")
	f.Add("more than one word é", "")
	f.Add("\xc3", "\xa9 and more")
	f.Fuzz(func(t *testing.T, text, followingBytes string) {
		const varchar = 253
		row := append([]byte{}, text+followingBytes...)
		stored, err := decodeValue(t, wire.Field{Type: varchar}, parts.Type{Kind: parts.Text}, row[:len(text)])
		if strings.ToValidUTF8(text, "") != text {
			require.ErrorContains(t, err, "not valid UTF-8")
			return
		}
		require.NoError(t, err)
		require.Equal(t, text, stored)
	})
}
