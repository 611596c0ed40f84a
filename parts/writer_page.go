package parts

import (
	"encoding/binary"
	"math/bits"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/klauspost/compress/s2"
)

// A pageEncoder builds Parquet pages, in buffers that all columns share. It uses only version 1
// pages, plain and dictionary encoding and Snappy, which every engine reads at full speed. Arrow's
// column writers produce the same output at several times the cost.
type pageEncoder struct {
	compress   bool
	body       []byte
	compressed []byte
	indexes    []uint16
}

// beginPage starts a data page with its definition levels: one bit per row, unset for NULL.
func (p *pageEncoder) beginPage(rows int, nulls []uint16) {
	body := append(p.body[:0], 0, 0, 0, 0)
	if len(nulls) == 0 {
		body = append(binary.AppendUvarint(body, uint64(rows)<<1), 1)
	} else {
		size := (rows + 7) / 8
		body = extendSlice(appendPackedHeader(body, size), size)
		levels := body[len(body)-size:]
		for i := range levels {
			levels[i] = 0xFF
		}
		for _, row := range nulls {
			levels[row/8] &^= 1 << (row % 8)
		}
	}
	binary.LittleEndian.PutUint32(body, uint32(len(body)-4))
	p.body = body
}

// appendPackedHeader appends the header of a run of groups of eight bit-packed values.
func appendPackedHeader(body []byte, groups int) []byte {
	return binary.AppendUvarint(body, uint64(groups)<<1|1)
}

func (p *pageEncoder) addNumbers(values []int64, width int) {
	start := len(p.body)
	p.body = extendSlice(p.body, len(values)*width)
	out := p.body[start:]
	if width == 4 {
		for i, value := range values {
			binary.LittleEndian.PutUint32(out[4*i:], uint32(value))
		}
		return
	}
	for i, value := range values {
		binary.LittleEndian.PutUint64(out[8*i:], uint64(value))
	}
}

func (p *pageEncoder) addBools(values []int64) {
	for i, value := range values {
		if i%8 == 0 {
			p.body = append(p.body, 0)
		}
		p.body[len(p.body)-1] |= byte(value) << (i % 8)
	}
}

// indexBuffer returns a buffer for the entry indexes that addIndexes will pack.
func (p *pageEncoder) indexBuffer(values int) []uint16 {
	p.indexes = extendSlice(p.indexes[:0], values)
	return p.indexes
}

func (p *pageEncoder) addIndexes(entries int) {
	width := uint(max(1, bits.Len(uint(entries-1))))
	for len(p.indexes)%8 != 0 {
		p.indexes = append(p.indexes, 0)
	}
	groups := len(p.indexes) / 8
	body := appendPackedHeader(append(p.body, byte(width)), groups)
	offset := len(body)
	body = extendSlice(body, groups*int(width)+16) // each group is stored as two whole words
	for rest := p.indexes; len(rest) >= 8; rest = rest[8:] {
		first, second := packFour(rest[:4], width), packFour(rest[4:8], width)
		binary.LittleEndian.PutUint64(body[offset:], first|second<<(4*width))
		binary.LittleEndian.PutUint64(body[offset+8:], second>>(64-4*width))
		offset += int(width)
	}
	p.body = body[:offset]
}

func packFour(values []uint16, width uint) uint64 {
	width %= 16
	return uint64(values[0]) | uint64(values[1])<<width | uint64(values[2])<<(2*width) | uint64(values[3])<<(3*width)
}

// The field headers of Thrift's compact protocol, in which page headers are written.
const (
	nextInt32       = 1<<4 | 5
	dataPageField   = 2<<4 | 12
	dictionaryField = 4<<4 | 12
	endOfStruct     = 0

	dataPage       = 0
	dictionaryPage = 2
)

// appendPage adds the page's header and body to out. It also returns the size
// that they would have uncompressed.
func (p *pageEncoder) appendPage(out []byte, pageType, values int, encoding parquet.Encoding) ([]byte, int) {
	stored := p.body
	if p.compress {
		p.compressed = extendSlice(p.compressed[:0], s2.MaxEncodedLen(len(p.body)))
		stored = s2.EncodeSnappy(p.compressed, p.body)
	}
	start := len(out)
	out = appendInt32Fields(out, pageType, len(p.body), len(stored))
	if pageType == dictionaryPage {
		out = appendInt32Fields(append(out, dictionaryField), values, int(encoding))
	} else {
		levels := int(parquet.Encodings.RLE)
		out = appendInt32Fields(append(out, dataPageField), values, int(encoding), levels, levels)
	}
	out = append(out, endOfStruct, endOfStruct)
	return append(out, stored...), len(out) - start + len(p.body)
}

func appendInt32Fields(out []byte, values ...int) []byte {
	for _, value := range values {
		out = binary.AppendVarint(append(out, nextInt32), int64(value))
	}
	return out
}
