package mysql

import (
	"encoding/binary"
	"errors"
	"math"
	"math/bits"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources/mysql/wire"
)

const microsPerDay = 24 * 60 * 60 * 1e6

// A decoder writes a value that is not NULL.
type decoder func(value []byte) error

// newDecoder returns nil if the type of f is incompatible with target.
func newDecoder(f wire.Field, target *parts.ColumnWriter) decoder {
	from, kind := mapFieldType(f).Kind, target.Type.Kind
	switch {
	case f.Type == wire.Null:
		return func([]byte) error { return errors.New("the server sent a value for a column of NULLs") }
	case f.Type == wire.Decimal && kind == parts.Decimal:
		return func(value []byte) error { return decodeDecimal(value, target) }
	case f.Type != wire.Decimal && f.Type != wire.Bit && (from == parts.Int32 || from == parts.Int64 || from == parts.Decimal):
		return newIntegerDecoder(f.Unsigned, target)
	case from == parts.Timestamp && kind == parts.TimestampTZ: // a column of the database tier, in UTC
	case from != kind:
		return nil
	}
	return newSameKindDecoder(f, target)
}

func newIntegerDecoder(unsigned bool, target *parts.ColumnWriter) decoder {
	switch kind := target.Type.Kind; {
	case kind == parts.Decimal && target.Type.Scale == 0 && unsigned:
		return func(value []byte) error { return target.Decimal(decimal128.FromU64(wire.Uint(value))) }
	case kind != parts.Int32 && kind != parts.Int64 && kind != parts.Bool:
		return nil
	case unsigned:
		return func(value []byte) error {
			n := wire.Uint(value)
			if n > math.MaxInt64 {
				return target.UnrepresentableError(decimal128.FromU64(n).ToString(0))
			}
			target.Int(int64(n))
			return nil
		}
	default:
		return func(value []byte) error { target.Int(wire.Int(value)); return nil }
	}
}

func newSameKindDecoder(f wire.Field, target *parts.ColumnWriter) decoder {
	switch target.Type.Kind {
	case parts.Float32:
		return func(value []byte) error { target.Float32(math.Float32frombits(uint32(wire.Uint(value)))); return nil }
	case parts.Float64:
		return func(value []byte) error { target.Float64(math.Float64frombits(wire.Uint(value))); return nil }
	case parts.Date, parts.Timestamp, parts.TimestampTZ:
		return func(value []byte) error {
			timestamp := wire.ParseDateTime(value)
			n, ok := timestamp.Days()
			if !ok {
				return newInvalidDateError(target.Name, f.Text(value))
			}
			if f.Type != wire.Date {
				n = n*microsPerDay + timestamp.Micros
			}
			target.Int(n)
			return nil
		}
	case parts.Binary:
		return func(value []byte) error { target.Bytes(value); return nil }
	case parts.Text:
		if f.Type == wire.Time {
			var text []byte
			return func(value []byte) error {
				text = wire.AppendTime(text[:0], value)
				target.Bytes(text)
				return nil
			}
		}
		return func(value []byte) error {
			if !isASCII(value) && !utf8.Valid(value) {
				return fault.Permanentf("column %q: a value is not valid UTF-8; select cast(%s as binary) in the mapping's sql", target.Name, quoteName(target.Name))
			}
			target.Bytes(value)
			return nil
		}
	default:
		return nil
	}
}

// isASCII reads whole words, even past the end of a short value, since a branch on its length is
// often mispredicted. It may report false for text that is ASCII.
func isASCII(value []byte) bool {
	const word, highBits = 8, 0x8080808080808080
	var seen uint64
	for ; len(value) > word; value = value[word:] {
		seen |= binary.LittleEndian.Uint64(value)
	}
	if cap(value) < word {
		return false
	}
	seen |= binary.LittleEndian.Uint64(value[:word]) << (8 * (word - uint(len(value))))
	return seen&highBits == 0
}

func newInvalidDateError(column, value string) error {
	return fault.Permanentf("column %q: %s is not a date; in the mapping's sql, select cast(%s as char) to read it as text, "+
		"or if(month(%[3]s) and day(%[3]s), %[3]s, null) to make zero dates NULL", column, value, quoteName(column))
}

// decodeDecimal parses digits with an optional sign and decimal point.
func decodeDecimal(value []byte, target *parts.ColumnWriter) error {
	digits, negative := value, len(value) > 0 && value[0] == '-'
	if negative {
		digits = digits[1:]
	}
	scale := target.Type.Scale
	// Fast path: nearly all values are short, and have exactly the column's scale.
	if point := len(digits) - scale - 1; target.Type.Precision <= parts.MaxIntPrecision && len(digits) <= parts.MaxIntPrecision &&
		scale > 0 && point >= 0 && digits[point] == '.' {
		var n int64
		for _, digit := range digits[:point] {
			n = n*10 + int64(digit-'0')
		}
		for _, digit := range digits[point+1:] {
			n = n*10 + int64(digit-'0')
		}
		if negative {
			n = -n
		}
		target.Int(n)
		return nil
	}
	n, ok := parseUnscaled(digits, scale)
	if !ok {
		return fault.Permanentf("column %q: %s does not fit %s; select cast(%s as char) in the mapping's sql", target.Name, value, target.Type.SQL(), quoteName(target.Name))
	}
	if negative {
		n = n.Negate()
	}
	return target.Decimal(n)
}

// parseUnscaled reports false if the value needs rounding or more than 38 digits.
func parseUnscaled(digits []byte, scale int) (decimal128.Num, bool) {
	var high, low uint64
	significant := 0
	push := func(digit byte) {
		carry, product := bits.Mul64(low, 10)
		sum, overflow := bits.Add64(product, uint64(digit-'0'), 0)
		if high, low = high*10+carry+overflow, sum; significant > 0 || digit != '0' {
			significant++
		}
	}
	inFraction := false
	for _, digit := range digits {
		switch {
		case digit == '.':
			inFraction = true
		case !inFraction:
			push(digit)
		case scale > 0:
			push(digit)
			scale--
		case digit != '0':
			return decimal128.Num{}, false
		}
	}
	for range scale {
		push('0')
	}
	return decimal128.New(int64(high), low), significant <= parts.MaxPrecision
}
