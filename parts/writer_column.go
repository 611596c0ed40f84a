package parts

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/larder-cache/larder/internal/fault"
)

// Infinite dates and timestamps, as DuckDB stores them. Their negatives are -infinity.
const (
	InfiniteDate      = math.MaxInt32
	InfiniteTimestamp = math.MaxInt64
)

// MaxIntPrecision is the maximum precision of a Decimal that ColumnWriter.Int accepts.
const MaxIntPrecision = 18

// A ColumnWriter accepts the values of one column. Each method names the kinds that it is for.
type ColumnWriter struct {
	// The open page holds its values in numbers or in bytes, never in both.
	numbers []int64
	bytes   []byte // in Parquet's plain encoding
	nulls   []uint16
	writer  *Writer

	Column
	physical parquet.Type
	width    int // of a value in bytes, or 0 if each has its own length
	chunk    columnChunk
}

func newColumnWriter(w *Writer, column Column, stored *schema.Column) *ColumnWriter {
	c := &ColumnWriter{writer: w, Column: column, physical: stored.PhysicalType()}
	switch c.physical {
	case parquet.Types.Int32, parquet.Types.Float:
		c.width = 4
	case parquet.Types.Int64, parquet.Types.Double:
		c.width = 8
	case parquet.Types.FixedLenByteArray:
		c.width = stored.TypeLength()
	}
	return c
}

// Null adds a NULL to a column of any kind.
func (c *ColumnWriter) Null() { c.nulls = append(c.nulls, uint16(c.writer.pageRows)) }

// Int adds an Int32 or an Int64, a Date in days or a timestamp in microseconds since
// 1970, or the unscaled value of a Decimal of at most MaxIntPrecision digits.
func (c *ColumnWriter) Int(value int64) { c.numbers = append(c.numbers, value) }

// Bool adds a Bool.
func (c *ColumnWriter) Bool(value bool) {
	if value {
		c.Int(1)
	} else {
		c.Int(0)
	}
}

// Float32 adds a Float32.
func (c *ColumnWriter) Float32(value float32) { c.Int(int64(math.Float32bits(value))) }

// Float64 adds a Float64.
func (c *ColumnWriter) Float64(value float64) { c.Int(int64(math.Float64bits(value))) }

// Bytes adds a Binary, or a Text that is known to be UTF-8. It does not retain value.
func (c *ColumnWriter) Bytes(value []byte) {
	c.bytes = append(binary.LittleEndian.AppendUint32(c.bytes, uint32(len(value))), value...)
	c.writer.pageBytes += len(value)
}

// UUID adds a UUID.
func (c *ColumnWriter) UUID(value [16]byte) {
	if c.width > 0 {
		c.bytes = append(c.bytes, value[:]...)
		return
	}
	text := [36]byte{8: '-', 13: '-', 18: '-', 23: '-'}
	for i, offset := range [16]int{0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34} {
		hex.Encode(text[offset:], value[i:i+1])
	}
	c.Bytes(text[:])
}

// Decimal adds the unscaled value of a Decimal of any precision.
func (c *ColumnWriter) Decimal(unscaled decimal128.Num) error {
	if !unscaled.FitsInPrecision(int32(c.Type.Precision)) {
		return c.UnrepresentableError(unscaled.ToString(int32(c.Type.Scale)))
	}
	if c.Type.Precision <= MaxIntPrecision {
		c.Int(int64(unscaled.LowBits()))
		return nil
	}
	var wide [16]byte
	binary.BigEndian.PutUint64(wide[:], uint64(unscaled.HighBits()))
	binary.BigEndian.PutUint64(wide[8:], unscaled.LowBits())
	c.bytes = append(c.bytes, wide[16-c.width:]...)
	return nil
}

// UnrepresentableError returns the permanent error for a value that the column cannot represent.
func (c *ColumnWriter) UnrepresentableError(value string) error {
	cast := "text"
	if c.Type.Kind == Decimal && (value == "NaN" || value == "Infinity" || value == "-Infinity") {
		cast = "double precision"
	} else if c.Type.Kind == Text {
		cast = "a binary type"
	}
	return fault.Permanentf("column %q: %.70s does not fit %s; cast it to %s in the mapping", c.Name, value, c.Type.SQL(), cast)
}

// endPage moves the open page into the column's chunk.
func (c *ColumnWriter) endPage() error {
	pages, rows := &c.writer.pages, c.writer.pageRows
	var count int
	var encoding parquet.Encoding
	pages.beginPage(rows, c.nulls)
	if c.physical == parquet.Types.ByteArray || c.physical == parquet.Types.FixedLenByteArray {
		count, encoding = c.encodeBytes(pages, rows-len(c.nulls))
	} else {
		count, encoding = len(c.numbers), c.encodeNumbers(pages)
	}
	if count+len(c.nulls) != rows {
		return fmt.Errorf("column %q got %d values for %d rows", c.Name, count+len(c.nulls), rows)
	}
	c.chunk.addPage(pages, rows, len(c.nulls), encoding)
	c.numbers, c.bytes, c.nulls = c.numbers[:0], resetBuffer(c.bytes), c.nulls[:0]
	return c.checkBounds()
}

func (c *ColumnWriter) encodeNumbers(pages *pageEncoder) parquet.Encoding {
	chunk := &c.chunk
	if c.Type.Kind == Bool {
		chunk.bounds.addNumbers(Bool, c.numbers)
		pages.addBools(c.numbers)
		return parquet.Encodings.Plain
	}
	previousLength := len(chunk.dictionary.numbers)
	if chunk.dictionary.indexNumbers(c.numbers, pages.indexBuffer(len(c.numbers))) {
		chunk.bounds.addNumbers(c.Type.Kind, chunk.dictionary.numbers[previousLength:])
		pages.addIndexes(chunk.dictionary.size())
		return parquet.Encodings.RLEDict
	}
	chunk.bounds.addNumbers(c.Type.Kind, c.numbers)
	pages.addNumbers(c.numbers, c.width)
	return parquet.Encodings.Plain
}

func (c *ColumnWriter) encodeBytes(pages *pageEncoder, expected int) (int, parquet.Encoding) {
	chunk := &c.chunk
	previousLength := len(chunk.dictionary.bytes)
	c.bytes = slices.Grow(c.bytes, prefixSize)
	if c.width == 0 && chunk.dictionary.indexBytes(c.bytes, pages.indexBuffer(expected)) {
		chunk.bounds.addBytes(chunk.dictionary.bytes[previousLength:])
		pages.addIndexes(chunk.dictionary.size())
		return expected, parquet.Encodings.RLEDict
	}
	pages.body = append(pages.body, c.bytes...)
	if c.width == 0 {
		return chunk.bounds.addBytes(c.bytes), parquet.Encodings.Plain
	}
	chunk.bounds.addFixed(c.bytes, c.width, c.Type.Kind == Decimal)
	return len(c.bytes) / c.width, parquet.Encodings.Plain
}

// checkBounds detects any out-of-range number by checking only the minimum and the maximum.
func (c *ColumnWriter) checkBounds() error {
	bounds := &c.chunk.bounds
	if !bounds.initialized {
		return nil
	}
	for _, value := range [2]int64{bounds.low, bounds.high} {
		infinite := false
		switch c.Type.Kind {
		case Int32, Date:
			if value != int64(int32(value)) {
				return c.UnrepresentableError(fmt.Sprint(value))
			}
			infinite = c.Type.Kind == Date && (value == InfiniteDate || value == -InfiniteDate)
		case Timestamp, TimestampTZ:
			infinite = value == InfiniteTimestamp || value == -InfiniteTimestamp
		case Decimal:
			if unscaled := decimal128.FromI64(value); !unscaled.FitsInPrecision(int32(c.Type.Precision)) {
				return c.UnrepresentableError(unscaled.ToString(int32(c.Type.Scale)))
			}
		}
		if infinite && c.writer.target.Final {
			return fault.Permanentf("column %q: a lake table cannot hold an infinite %s; cast it to text in the mapping", c.Name, c.Type.Kind)
		}
	}
	return nil
}
