// Package binary converts between the text forms of PostgreSQL's values and their
// binary forms on the wire.
package binary

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math"
	"strconv"
	"time"

	"github.com/larder-cache/larder/query/pg"
)

var byteOrder = binary.BigEndian

// epoch is 2000-01-01, the origin of dates and timestamps in the wire protocol.
const epoch = 946684800 * pg.Second

var sizes = map[pg.Kind]int16{
	pg.Bool: 1, pg.Int2: 2, pg.Int4: 4, pg.Int8: 8, pg.OID: 4, pg.Float4: 4, pg.Float8: 8, pg.Money: 8, pg.Name: 64,
	pg.Date: 4, pg.Timestamp: 8, pg.TimestampTZ: 8, pg.Time: 8, pg.Interval: 16, pg.UUID: 16,
}

// Size returns PostgreSQL's storage size of t in bytes, or -1 if it is variable.
func Size(t pg.Type) int16 {
	if size, fixed := sizes[t.Kind]; fixed && !t.Array {
		return size
	}
	return -1
}

// Modifier packs a type's length, or its precision and scale. It is -1 if none is declared.
func Modifier(t pg.Type) int32 {
	const header = 4
	switch {
	case t.Precision == 0:
	case t.Kind == pg.Numeric && !t.VariableScale && !t.Approximate:
		return int32(t.Precision<<16|t.Scale) + header
	case t.Kind == pg.Char || t.Kind == pg.Varchar:
		return int32(t.Precision) + header
	}
	return -1
}

// An Encoder appends the binary form of a value that is given as PostgreSQL prints it.
type Encoder func(out, text []byte) ([]byte, error)

// AppendWithLength appends a length-prefixed value.
func (e Encoder) AppendWithLength(out, text []byte) ([]byte, error) {
	start := len(out) + 4
	out, err := e(append(out, 0, 0, 0, 0), text)
	if err == nil {
		byteOrder.PutUint32(out[start-4:], uint32(len(out)-start))
	}
	return out, err
}

// EncoderOf returns the encoder of a type.
func EncoderOf(t pg.Type) Encoder {
	if t.Array {
		return arrayEncoder(t.Element())
	}
	switch t.Kind {
	case pg.Int2, pg.Int4, pg.Int8, pg.OID:
		size := int(Size(t))
		return func(out, text []byte) ([]byte, error) {
			value, err := strconv.ParseInt(string(text), 10, 64)
			return append(out, byteOrder.AppendUint64(make([]byte, 0, 8), uint64(value))[8-size:]...), err
		}
	case pg.Date, pg.Timestamp, pg.TimestampTZ:
		return func(out, text []byte) ([]byte, error) { return appendTimestamp(out, text, t.Kind) }
	}
	if encode := encoders[t.Kind]; encode != nil {
		return encode
	}
	return func(out, text []byte) ([]byte, error) { return append(out, text...), nil }
}

var encoders = map[pg.Kind]Encoder{
	pg.Numeric: appendNumeric,
	pg.Bool: func(out, text []byte) ([]byte, error) {
		if text[0] == 't' {
			return append(out, 1), nil
		}
		return append(out, 0), nil
	},
	pg.Float4: func(out, text []byte) ([]byte, error) {
		value, err := strconv.ParseFloat(string(text), 32)
		return byteOrder.AppendUint32(out, math.Float32bits(float32(value))), err
	},
	pg.Float8: func(out, text []byte) ([]byte, error) {
		value, err := strconv.ParseFloat(string(text), 64)
		return byteOrder.AppendUint64(out, math.Float64bits(value)), err
	},
	pg.Bytea: func(out, text []byte) ([]byte, error) { return hex.AppendDecode(out, text[len(`\x`):]) },
	pg.UUID: func(out, text []byte) ([]byte, error) {
		return hex.AppendDecode(out, bytes.ReplaceAll(text, []byte("-"), nil))
	},
	pg.JSONB: func(out, text []byte) ([]byte, error) { return append(append(out, jsonbVersion), text...), nil },
	pg.Time: func(out, text []byte) ([]byte, error) {
		micros, err := pg.ParseTime(string(text))
		return byteOrder.AppendUint64(out, uint64(micros)), err
	},
	pg.Interval: func(out, text []byte) ([]byte, error) {
		span, err := pg.ParseSpan(string(text), "second")
		return byteOrder.AppendUint32(byteOrder.AppendUint32(byteOrder.AppendUint64(out, uint64(span.Micros)), uint32(span.Days)), uint32(span.Months)), err
	},
	pg.Money: func(out, text []byte) ([]byte, error) {
		digits := bytes.Join(bytes.FieldsFunc(text, func(c rune) bool { return c == '$' || c == ',' || c == '.' }), nil)
		cents, err := strconv.ParseInt(string(digits), 10, 64)
		return byteOrder.AppendUint64(out, uint64(cents)), err
	},
	pg.Inet: func(out, text []byte) ([]byte, error) {
		prefix, err := pg.ParseAddress(string(text))
		address, family := prefix.Addr().AsSlice(), byte(2)
		if prefix.Addr().Is6() {
			family = 3
		}
		return append(append(out, family, byte(prefix.Bits()), 0, byte(len(address))), address...), err
	},
}

const jsonbVersion = 1

func arrayEncoder(element pg.Type) Encoder {
	encode := EncoderOf(element)
	return func(out, text []byte) ([]byte, error) {
		elements, err := pg.ParseArray(string(text))
		if err != nil {
			return out, err
		}
		hasNull := len(out) + 7
		out = byteOrder.AppendUint32(byteOrder.AppendUint32(byteOrder.AppendUint32(out, uint32(min(len(elements), 1))), 0), element.OID())
		if len(elements) > 0 {
			out = byteOrder.AppendUint32(byteOrder.AppendUint32(out, uint32(len(elements))), 1)
		}
		for _, value := range elements {
			if value == nil {
				out = byteOrder.AppendUint32(out, math.MaxUint32)
				out[hasNull] = 1
			} else if out, err = encode.AppendWithLength(out, []byte(*value)); err != nil {
				break
			}
		}
		return out, err
	}
}

func appendTimestamp(out, text []byte, kind pg.Kind) (_ []byte, err error) {
	micros, ok := parseCommonTimestamp(text)
	if !ok {
		micros, err = pg.ParseTimestamp(string(text), kind, time.UTC)
	}
	switch {
	case kind == pg.Date && micros == pg.Infinity:
		return byteOrder.AppendUint32(out, math.MaxInt32), err
	case kind == pg.Date && micros == -pg.Infinity:
		return byteOrder.AppendUint32(out, 1<<31), err
	case kind == pg.Date:
		return byteOrder.AppendUint32(out, uint32((micros-epoch)/pg.Day)), err
	case micros == -pg.Infinity:
		micros = math.MinInt64
	case micros != pg.Infinity:
		micros -= epoch
	}
	return byteOrder.AppendUint64(out, uint64(micros)), err
}

// parseCommonTimestamp is a fast path for dates and timestamps in the years 1 to 9999 whose UTC
// offset is in whole hours.
func parseCommonTimestamp(text []byte) (micros int64, ok bool) {
	if len(text) < len("2000-01-01") || text[4] != '-' || text[len(text)-1] > '9' {
		return 0, false
	}
	parseDigits := func(digits []byte) (value int64) {
		for _, digit := range digits {
			value = 10*value + int64(digit-'0')
		}
		return value
	}
	micros = time.Date(int(parseDigits(text[:4])), time.Month(parseDigits(text[5:7])), int(parseDigits(text[8:10])), 0, 0, 0, 0, time.UTC).UnixMicro()
	if len(text) < len("2000-01-01 00:00:00") {
		return micros, len(text) == len("2000-01-01")
	}
	micros += parseDigits(text[11:13])*pg.Hour + parseDigits(text[14:16])*pg.Minute + parseDigits(text[17:19])*pg.Second
	rest := bytes.TrimPrefix(text[19:], []byte("."))
	for unit := pg.Second / 10; len(rest) > 0 && rest[0] >= '0'; unit, rest = unit/10, rest[1:] {
		micros += unit * int64(rest[0]-'0')
	}
	switch {
	case len(rest) != len("+00"):
		return micros, len(rest) == 0
	case rest[0] == '-':
		return micros + parseDigits(rest[1:])*pg.Hour, true
	}
	return micros - parseDigits(rest[1:])*pg.Hour, true
}
