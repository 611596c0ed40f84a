// Package bounds describes a Parquet file by the minimum and maximum of each column: which rows it
// may contain, and which partition it belongs to.
package bounds

import (
	"encoding/binary"
	"encoding/hex"
	"math/big"
	"strconv"
	"strings"
	"time"
	"uuid"

	"github.com/larder-cache/larder/parts"
)

// A Value is encoded so that the values of one column sort as strings. Text, bytes and UUIDs are
// unencoded. The rest are integers: 0 and 1, days, microseconds or a decimal's unscaled value, in
// 16 bytes with the sign bit flipped.
type Value string

const (
	integerSize   = 16
	signBit       = 0x80
	secondsPerDay = 24 * 60 * 60
)

// FromInt encodes an integer.
func FromInt(n int64) Value {
	return FromSigned(binary.BigEndian.AppendUint64(nil, uint64(n)))
}

// FromSigned encodes a big-endian two's complement integer of 1 to 16 bytes.
func FromSigned(b []byte) Value {
	var wide [integerSize]byte
	if b[0]&signBit != 0 {
		for i := range wide {
			wide[i] = 0xff
		}
	}
	copy(wide[integerSize-len(b):], b)
	wide[0] ^= signBit
	return Value(wide[:])
}

// FromLittleEndian encodes a signed integer of 1, 4 or 8 bytes.
func FromLittleEndian(b []byte) (Value, bool) {
	switch len(b) {
	case 1:
		return FromInt(int64(b[0])), true
	case 4:
		return FromInt(int64(int32(binary.LittleEndian.Uint32(b)))), true
	case 8:
		return FromInt(int64(binary.LittleEndian.Uint64(b))), true
	default:
		return "", false
	}
}

// Int returns an integer that fits 64 bits.
func (v Value) Int() int64 { return int64(binary.BigEndian.Uint64([]byte(v[integerSize-8:]))) }

// Signed returns an integer as the shortest big-endian two's complement.
func (v Value) Signed() []byte {
	b := []byte(v)
	b[0] ^= signBit
	for len(b) > 1 && (b[0] == 0 && b[1]&signBit == 0 || b[0] == 0xff && b[1]&signBit != 0) {
		b = b[1:]
	}
	return b
}

// bias is what flipping the sign bit adds.
var bias = new(big.Int).Lsh(big.NewInt(1), 8*integerSize-1)

// Decimal formats an integer with scale digits after the decimal point.
func (v Value) Decimal(scale int) string {
	digits := new(big.Int).SetBytes([]byte(v))
	return new(big.Rat).SetFrac(digits.Sub(digits, bias), powerOfTen(scale)).FloatString(scale)
}

func powerOfTen(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }

// Time returns a date or a timestamp, in UTC.
func (v Value) Time(kind parts.Kind) time.Time {
	if kind == parts.Date {
		return time.Unix(v.Int()*secondsPerDay, 0).UTC()
	}
	return time.UnixMicro(v.Int()).UTC()
}

// parseValue parses a value of a filter. It reports false for any that DuckDB might parse
// differently, which only disables pruning.
func parseValue(text string, t parts.Type) (Value, bool) {
	switch t.Kind {
	case parts.Text:
		return Value(text), true
	case parts.Bool:
		isTrue, err := strconv.ParseBool(text)
		if isTrue {
			return FromInt(1), true
		}
		return FromInt(0), err == nil
	case parts.Int32, parts.Int64, parts.Decimal:
		return parseDecimal(text, t.Scale)
	case parts.Date:
		day, err := time.Parse(time.DateOnly, text)
		return FromInt(day.Unix() / secondsPerDay), err == nil
	case parts.Timestamp:
		return parseTimestamp(text, time.DateTime, time.DateOnly)
	case parts.TimestampTZ:
		return parseTimestamp(text, time.DateTime+"-07", time.DateTime+"-07:00", time.DateTime, time.DateOnly)
	case parts.Binary:
		digits, ok := strings.CutPrefix(text, `\x`)
		b, err := hex.DecodeString(digits)
		return Value(b), ok && err == nil
	case parts.UUID:
		id, err := uuid.Parse(text)
		return Value(id[:]), err == nil
	default:
		return "", false
	}
}

func parseDecimal(text string, scale int) (Value, bool) {
	whole, fraction, _ := strings.Cut(text, ".")
	fraction = strings.TrimRight(fraction, "0")
	if len(fraction) > scale || len(text) > 2*parts.MaxPrecision || whole == "" {
		return "", false
	}
	digits, ok := new(big.Int).SetString(whole+fraction+strings.Repeat("0", scale-len(fraction)), 10)
	if !ok || digits.BitLen() >= 8*integerSize {
		return "", false
	}
	return Value(digits.Add(digits, bias).FillBytes(make([]byte, integerSize))), true
}

func parseTimestamp(text string, layouts ...string) (Value, bool) {
	for _, layout := range layouts {
		if timestamp, err := time.Parse(layout, text); err == nil {
			return FromInt(timestamp.UnixMicro()), timestamp.Nanosecond()%1000 == 0
		}
	}
	return "", false
}
