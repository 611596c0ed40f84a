package binary

import (
	"bytes"
	"fmt"

	"github.com/larder-cache/larder/query/pg"
)

// A numeric is its count of digits in base 10,000, the power of the first, its sign,
// its scale, and the digits.
const (
	numericHeader = 8
	negative      = 0x4000
	maxScale      = 0x3fff
)

var specialNumerics = map[uint16]string{0xc000: "NaN", 0xd000: "Infinity", 0xf000: "-Infinity"}

func appendNumeric(out, text []byte) ([]byte, error) {
	start := len(out)
	out = append(out, 0, 0, 0, 0, 0, 0, 0, 0)
	if text[len(text)-1] > '9' {
		for sign, name := range specialNumerics {
			if name == string(text) {
				byteOrder.PutUint16(out[start+4:], sign)
			}
		}
		return out, nil
	}
	text, isNegative := bytes.CutPrefix(text, []byte("-"))
	integerPart, fraction, _ := bytes.Cut(text, []byte("."))
	weight := (len(integerPart)+3)/4 - 1
	for offset := len(integerPart) - 4*(weight+1); offset < len(integerPart)+len(fraction); offset += 4 {
		var digit uint16
		for i := offset; i < offset+4; i++ {
			if digit *= 10; i >= 0 && i < len(integerPart) {
				digit += uint16(integerPart[i] - '0')
			} else if i >= len(integerPart) && i-len(integerPart) < len(fraction) {
				digit += uint16(fraction[i-len(integerPart)] - '0')
			}
		}
		if digit == 0 && len(out) == start+numericHeader {
			weight--
		} else {
			out = byteOrder.AppendUint16(out, digit)
		}
	}
	for len(out) > start+numericHeader && byteOrder.Uint16(out[len(out)-2:]) == 0 {
		out = out[:len(out)-2]
	}
	if count := (len(out) - start - numericHeader) / 2; count > 0 {
		byteOrder.PutUint16(out[start:], uint16(count))
		byteOrder.PutUint16(out[start+2:], uint16(weight))
		if isNegative {
			byteOrder.PutUint16(out[start+4:], negative)
		}
	}
	byteOrder.PutUint16(out[start+6:], uint16(len(fraction)))
	return out, nil
}

// maxWeight prevents a few input bytes from expanding to thousands of digits.
const maxWeight = 250

func decodeNumeric(data []byte) ([]byte, error) {
	if len(data) < numericHeader || len(data) != numericHeader+2*int(byteOrder.Uint16(data)) {
		return nil, errMalformed
	}
	weight, sign, scale := int(int16(byteOrder.Uint16(data[2:]))), byteOrder.Uint16(data[4:]), int(byteOrder.Uint16(data[6:]))
	switch name, special := specialNumerics[sign]; {
	case special:
		return []byte(name), nil
	case sign&^negative != 0 || scale > maxScale:
		return nil, errMalformed
	case weight > maxWeight || scale > 4*maxWeight:
		return nil, pg.Errorf(pg.OutOfRange, "value overflows numeric format")
	}
	var digits []byte
	groups := (scale + 3) / 4
	for power := max(weight, 0); power >= -groups; power-- {
		var digit uint16
		if offset := numericHeader + 2*(weight-power); offset >= numericHeader && offset < len(data) {
			digit = byteOrder.Uint16(data[offset:])
		}
		if digit > 9999 {
			return nil, errMalformed
		}
		digits = fmt.Appendf(digits, "%04d", digit)
	}
	digits = bytes.TrimLeft(digits[:len(digits)-(4*groups-scale)], "0")
	return pg.AppendScaled(nil, sign == negative && len(digits) > 0, digits, scale, false), nil
}
