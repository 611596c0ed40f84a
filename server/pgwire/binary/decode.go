package binary

import (
	"encoding/hex"
	"math"
	"net/netip"
	"strconv"
	"strings"
	"time"
	"uuid"

	"github.com/larder-cache/larder/query/pg"
)

var errMalformed = pg.Errorf("22P03", "incorrect binary data format")

// DecodeText converts data, a binary value of the type oid, to text format. The result may alias
// data.
func DecodeText(data []byte, oid uint32) ([]byte, error) {
	t, ok := pg.TypeByOID(oid)
	switch {
	case !ok:
		return nil, pg.Errorf(pg.NotSupported, "the binary form of type %d is not supported; send it as text", oid)
	case t.Array:
		return decodeArray(data, t.Element())
	case t.Kind.IsText() || t.Kind == pg.JSON:
		return data, nil
	case Size(t) > 0 && len(data) != int(Size(t)):
		return nil, errMalformed
	}
	switch t.Kind {
	case pg.Bool:
		return strconv.AppendBool(nil, data[0] != 0), nil
	case pg.Int2, pg.Int4, pg.Int8:
		return strconv.AppendInt(nil, decodeSignedInt(data), 10), nil
	case pg.OID:
		return strconv.AppendUint(nil, uint64(byteOrder.Uint32(data)), 10), nil
	case pg.Float4:
		return pg.AppendFloat(nil, float64(math.Float32frombits(byteOrder.Uint32(data))), 32), nil
	case pg.Float8:
		return pg.AppendFloat(nil, math.Float64frombits(byteOrder.Uint64(data)), 64), nil
	case pg.Numeric:
		return decodeNumeric(data)
	case pg.Money:
		digits, isNegative := strings.CutPrefix(strconv.FormatInt(decodeSignedInt(data), 10), "-")
		return pg.AppendScaled(nil, isNegative, []byte(digits), 2, false), nil
	case pg.Date, pg.Timestamp, pg.TimestampTZ:
		return decodeTimestamp(decodeSignedInt(data), t.Kind)
	case pg.Time:
		if micros := decodeSignedInt(data); micros >= 0 && micros <= pg.Day {
			return pg.AppendTime(nil, micros), nil
		}
	case pg.Interval:
		return pg.Span{Micros: decodeSignedInt(data[:8]), Days: int32(decodeSignedInt(data[8:12])), Months: int32(decodeSignedInt(data[12:]))}.Append(nil), nil
	case pg.Bytea:
		return hex.AppendEncode([]byte(`\x`), data), nil
	case pg.UUID:
		return uuid.UUID(data).MarshalText()
	case pg.JSONB:
		if len(data) > 0 && data[0] == jsonbVersion {
			return data[1:], nil
		}
	case pg.Inet:
		if address, ok := netip.AddrFromSlice(data[min(4, len(data)):]); ok && int(data[1]) <= address.BitLen() {
			return netip.PrefixFrom(address, int(data[1])).AppendTo(nil), nil
		}
	}
	return nil, errMalformed
}

func decodeSignedInt(data []byte) int64 {
	value := int64(int8(data[0]))
	for _, next := range data[1:] {
		value = value<<8 | int64(next)
	}
	return value
}

func decodeTimestamp(count int64, kind pg.Kind) ([]byte, error) {
	unit, maxValue := int64(1), int64(math.MaxInt64)
	if kind == pg.Date {
		unit, maxValue = pg.Day, math.MaxInt32
	}
	switch limit := (math.MaxInt64 - 2*epoch) / unit; {
	case count == maxValue:
		return []byte("infinity"), nil
	case count == -maxValue-1:
		return []byte("-infinity"), nil
	case count > limit || count < -limit:
		return nil, pg.Errorf(pg.DatetimeOverflow, "%s out of range", pg.Type{Kind: kind})
	}
	return pg.AppendTimestamp(nil, count*unit+epoch, kind, time.UTC), nil
}

// decodeArray reads the dimension count, a flag, the element type, each dimension's length and
// lower bound, and the length-prefixed elements.
func decodeArray(data []byte, element pg.Type) ([]byte, error) {
	switch {
	case len(data) == 12 && decodeSignedInt(data[:4]) == 0:
		return []byte("{}"), nil
	case len(data) < 20:
		return nil, errMalformed
	case decodeSignedInt(data[:4]) != 1:
		return nil, pg.Errorf(pg.NotSupported, "an array parameter must have one dimension")
	case byteOrder.Uint32(data[8:]) != element.OID():
		return nil, pg.Errorf(pg.TypeMismatch, "the array's elements are not of type %s", element)
	}
	var elements []*string
	rest := data[20:]
	for len(rest) >= 4 {
		size := decodeSignedInt(rest[:4])
		if rest = rest[4:]; size == -1 {
			elements = append(elements, nil)
			continue
		} else if size < 0 || size > int64(len(rest)) {
			return nil, errMalformed
		}
		text, err := DecodeText(rest[:size], element.OID())
		if err != nil {
			return nil, err
		}
		elements, rest = append(elements, new(string(text))), rest[size:]
	}
	if len(rest) > 0 || int64(len(elements)) != decodeSignedInt(data[12:16]) {
		return nil, errMalformed
	}
	return []byte(pg.FormatArray(elements)), nil
}
