package stream

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"math/bits"
	"strconv"
	"time"
	"unsafe"

	duck "github.com/duckdb/duckdb-go-bindings"

	"github.com/larder-cache/larder/query/pg"
)

// A vector is one column of the current chunk, in DuckDB's own memory.
type vector struct {
	data, validity   unsafe.Pointer
	child            *vector // of a list
	isVariableLength bool    // its values are strings or blobs
	appendText       func(out []byte, row int) []byte
}

func (v *vector) load(handle duck.Vector) {
	v.data, v.validity = duck.VectorGetData(handle), duck.VectorGetValidity(handle)
	if v.child != nil {
		v.child.load(duck.ListVectorGetChild(handle))
	}
}

func (v *vector) valid(row int) bool {
	return v.validity == nil || *elementAt[uint64](v.validity, row/64)&(1<<(row%64)) != 0
}

func elementAt[T any](array unsafe.Pointer, i int) *T {
	var element T
	return (*T)(unsafe.Add(array, uintptr(i)*unsafe.Sizeof(element)))
}

// The layouts of duckdb_hugeint, duckdb_list_entry and duckdb_string_t.
type (
	int128 struct {
		low  uint64
		high int64
	}
	listEntry  struct{ offset, length uint64 }
	duckString struct {
		length  uint32
		prefix  [4]byte
		pointer uintptr // or the rest of a short string
	}
)

func (v *vector) bytes(row int) []byte {
	s := elementAt[duckString](v.data, row)
	if s.length <= 12 {
		return unsafe.Slice(&s.prefix[0], s.length)
	}
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&s.pointer)), s.length)
}

// minTextSize returns a lower bound of a value's formatted size, without formatting it.
func (v *vector) minTextSize(row int) (size int) {
	if v.isVariableLength {
		return len(v.bytes(row))
	} else if v.child == nil {
		return 0
	}
	entry := elementAt[listEntry](v.data, row)
	for index := int(entry.offset); index < int(entry.offset+entry.length); index++ {
		if size += 2; v.child.valid(index) {
			size += v.child.minTextSize(index)
		}
	}
	return size
}

func newVector(logical duck.LogicalType, t pg.Type, zone *time.Location) (*vector, error) {
	id := duck.GetTypeId(logical)
	v := &vector{isVariableLength: id == duck.TypeVarchar || id == duck.TypeBlob}
	switch id {
	case duck.TypeVarchar, duck.TypeSQLNull:
		v.appendText = func(out []byte, row int) []byte { return append(out, v.bytes(row)...) }
	case duck.TypeBlob:
		v.appendText = func(out []byte, row int) []byte { return hex.AppendEncode(append(out, `\x`...), v.bytes(row)) }
	case duck.TypeBoolean:
		v.appendText = func(out []byte, row int) []byte { return append(out, "ft"[*elementAt[byte](v.data, row)&1]) }
	case duck.TypeTinyInt, duck.TypeSmallInt, duck.TypeInteger, duck.TypeBigInt:
		read := v.newIntegerReader(id)
		v.appendText = func(out []byte, row int) []byte { return strconv.AppendInt(out, int64(read(row).low), 10) }
	case duck.TypeHugeInt:
		v.appendText = v.newDecimalFormatter(id, 0, t)
	case duck.TypeDecimal:
		v.appendText = v.newDecimalFormatter(duck.DecimalInternalType(logical), int(duck.DecimalScale(logical)), t)
	case duck.TypeFloat:
		v.appendText = func(out []byte, row int) []byte {
			return pg.AppendFloat(out, float64(*elementAt[float32](v.data, row)), 32)
		}
	case duck.TypeDouble:
		v.appendText = func(out []byte, row int) []byte { return pg.AppendFloat(out, *elementAt[float64](v.data, row), 64) }
		if t.Approximate {
			v.appendText = func(out []byte, row int) []byte {
				return pg.AppendApproximate(out, *elementAt[float64](v.data, row), t.VariableScale)
			}
		}
	case duck.TypeDate:
		v.appendText = v.appendDate
	case duck.TypeTimestamp, duck.TypeTimestampTZ:
		v.appendText = func(out []byte, row int) []byte {
			return pg.AppendTimestamp(out, *elementAt[int64](v.data, row), t.Kind, zone)
		}
	case duck.TypeTime:
		v.appendText = func(out []byte, row int) []byte { return pg.AppendTime(out, *elementAt[int64](v.data, row)) }
	case duck.TypeInterval:
		v.appendText = func(out []byte, row int) []byte { return elementAt[pg.Span](v.data, row).Append(out) }
	case duck.TypeUUID:
		v.appendText = v.appendUUID
	case duck.TypeList:
		element := duck.ListTypeChildType(logical)
		defer duck.DestroyLogicalType(&element)
		var err error
		v.child, err = newVector(element, t.Element(), zone)
		v.appendText = v.newListFormatter()
		return v, err
	default:
		return nil, pg.Errorf(pg.Internal, "a value of type %s came in a form that cannot be printed", t)
	}
	return v, nil
}

func (v *vector) newIntegerReader(id duck.Type) func(row int) int128 {
	extend := func(value int64) int128 { return int128{uint64(value), value >> 63} }
	switch id {
	case duck.TypeTinyInt:
		return func(row int) int128 { return extend(int64(*elementAt[int8](v.data, row))) }
	case duck.TypeSmallInt:
		return func(row int) int128 { return extend(int64(*elementAt[int16](v.data, row))) }
	case duck.TypeInteger:
		return func(row int) int128 { return extend(int64(*elementAt[int32](v.data, row))) }
	case duck.TypeBigInt:
		return func(row int) int128 { return extend(*elementAt[int64](v.data, row)) }
	default:
		return func(row int) int128 { return *elementAt[int128](v.data, row) }
	}
}

func (v *vector) newDecimalFormatter(id duck.Type, scale int, t pg.Type) func([]byte, int) []byte {
	read := v.newIntegerReader(id)
	var scratch [48]byte
	return func(out []byte, row int) []byte {
		value := read(row)
		if t.Kind == pg.Money {
			return append(out, pg.FormatMoney(string(pg.AppendScaled(nil, value.high < 0, value.appendDigits(scratch[:0]), scale, false)))...)
		}
		return pg.AppendScaled(out, value.high < 0, value.appendDigits(scratch[:0]), scale, t.VariableScale)
	}
}

// appendDigits appends the absolute value of n.
func (n int128) appendDigits(out []byte) []byte {
	low, high := n.low, uint64(n.high)
	if n.high < 0 {
		var borrow uint64
		low, borrow = bits.Sub64(0, low, 0)
		high, _ = bits.Sub64(0, high, borrow)
	}
	if high == 0 {
		return strconv.AppendUint(out, low, 10)
	}
	upper, lower := bits.Div64(high, low, 1e19)
	out = append(strconv.AppendUint(out, upper, 10), "0000000000000000000"...)
	for i := len(out) - 1; lower > 0; i, lower = i-1, lower/10 {
		out[i] += byte(lower % 10)
	}
	return out
}

func (v *vector) appendDate(out []byte, row int) []byte {
	days := int64(*elementAt[int32](v.data, row))
	switch {
	case days == math.MaxInt32 || days == -math.MaxInt32:
		return pg.AppendTimestamp(out, days/math.MaxInt32*pg.Infinity, pg.Date, nil)
	case days > pg.Infinity/pg.Day: // later than any timestamp
		return time.Unix(days*86400, 0).UTC().AppendFormat(out, time.DateOnly)
	}
	return pg.AppendTimestamp(out, days*pg.Day, pg.Date, nil)
}

func (v *vector) appendUUID(out []byte, row int) []byte {
	value := elementAt[int128](v.data, row)
	var id [16]byte
	binary.BigEndian.PutUint64(id[:], uint64(value.high)^1<<63) // DuckDB flips the top bit, to sort as signed
	binary.BigEndian.PutUint64(id[8:], value.low)
	out = hex.AppendEncode(out, id[:4])
	for _, group := range [][]byte{id[4:6], id[6:8], id[8:10], id[10:]} {
		out = hex.AppendEncode(append(out, '-'), group)
	}
	return out
}

func (v *vector) newListFormatter() func([]byte, int) []byte {
	var element []byte
	return func(out []byte, row int) []byte {
		entry := elementAt[listEntry](v.data, row)
		out = append(out, '{')
		for i := range int(entry.length) {
			if i > 0 {
				out = append(out, ',')
			}
			if index := int(entry.offset) + i; v.child.valid(index) {
				element = v.child.appendText(element[:0], index)
				out = pg.AppendElement(out, element)
			} else {
				out = append(out, "NULL"...)
			}
		}
		return append(out, '}')
	}
}
