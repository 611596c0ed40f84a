package parts

import (
	"bytes"
	"encoding/binary"
	"math"
)

// maxBoundBytes is the maximum size of a bound in a footer. A longer value is truncated to a bound
// that still encloses it.
const maxBoundBytes = 256

// bounds are the minimum and maximum values of a column in one row group.
type bounds struct {
	initialized         bool
	sawNaN              bool
	low, high           int64
	lowFloat, highFloat float64
	lowBytes, highBytes []byte // truncated to maxBoundBytes+1 bytes
}

func (b *bounds) addNumbers(kind Kind, values []int64) {
	if len(values) == 0 {
		return
	}
	if !b.initialized {
		b.initialized, b.low, b.high = true, values[0], values[0]
		b.lowFloat, b.highFloat = math.Inf(1), math.Inf(-1)
	}
	if kind == Float32 || kind == Float64 {
		b.addFloats(kind, values)
		return
	}
	low, high := b.low, b.high
	for _, value := range values {
		low, high = min(low, value), max(high, value)
	}
	b.low, b.high = low, high
}

func (b *bounds) addFloats(kind Kind, values []int64) {
	for _, bits := range values {
		value := math.Float64frombits(uint64(bits))
		if kind == Float32 {
			value = float64(math.Float32frombits(uint32(bits)))
		}
		b.sawNaN = b.sawNaN || math.IsNaN(value)
		b.lowFloat, b.highFloat = min(b.lowFloat, value), max(b.highFloat, value)
	}
}

// addBytes adds length-prefixed values, and returns their count.
func (b *bounds) addBytes(plain []byte) (count int) {
	low, high := b.lowBytes, b.highBytes
	for ; len(plain) > 0; count++ {
		end := 4 + int(binary.LittleEndian.Uint32(plain))
		value := plain[4:end]
		plain = plain[end:]
		switch {
		case !b.initialized:
			b.initialized, low, high = true, value, value
		case len(value) > 0 && len(low) > 0 && value[0] > low[0] && value[0] < high[0]:
		case bytes.Compare(value, low) < 0:
			low = value
		case bytes.Compare(value, high) > 0:
			high = value
		}
	}
	b.setByteBounds(low, high)
	return count
}

// addFixed adds fixed-width big-endian values.
func (b *bounds) addFixed(plain []byte, width int, signed bool) {
	less := func(x, y []byte) bool {
		if signed && x[0] != y[0] {
			return int8(x[0]) < int8(y[0])
		}
		return bytes.Compare(x, y) < 0
	}
	low, high := b.lowBytes, b.highBytes
	for ; len(plain) > 0; plain = plain[width:] {
		switch value := plain[:width]; {
		case !b.initialized:
			b.initialized, low, high = true, value, value
		case less(value, low):
			low = value
		case less(high, value):
			high = value
		}
	}
	b.setByteBounds(low, high)
}

func (b *bounds) setByteBounds(low, high []byte) {
	b.lowBytes = append(b.lowBytes[:0], low[:min(len(low), maxBoundBytes+1)]...)
	b.highBytes = append(b.highBytes[:0], high[:min(len(high), maxBoundBytes+1)]...)
}

// encode returns the bounds in Parquet's plain encoding, or false if there are
// none. NaN leaves none, since engines disagree on where it sorts.
func (b *bounds) encode(c *ColumnWriter) (low, high []byte, ok bool) {
	if !b.initialized || b.sawNaN {
		return nil, nil, false
	}
	number := func(value uint64) []byte { return binary.LittleEndian.AppendUint64(nil, value)[:max(c.width, 1)] }
	// Parquet requires a bound of zero to include both -0 and +0.
	if b.lowFloat == 0 {
		b.lowFloat = math.Copysign(0, -1)
	}
	if b.highFloat == 0 {
		b.highFloat = 0
	}
	switch kind := c.Type.Kind; {
	case kind == Float32:
		return number(uint64(math.Float32bits(float32(b.lowFloat)))), number(uint64(math.Float32bits(float32(b.highFloat)))), true
	case kind == Float64:
		return number(math.Float64bits(b.lowFloat)), number(math.Float64bits(b.highFloat)), true
	case kind == Text || kind == Binary || kind == UUID || c.width > 8:
		high, ok = TruncateUpperBound(b.highBytes, kind, maxBoundBytes)
		return TruncateLowerBound(b.lowBytes, kind, maxBoundBytes), high, ok
	default:
		return number(uint64(b.low)), number(uint64(b.high)), true
	}
}
