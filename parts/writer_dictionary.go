package parts

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/zeebo/xxh3"
)

const (
	slotBits             = 14
	maxDictionaryEntries = 4096 // entries
	maxDictionaryBytes   = 256 << 10
	minDictionaryRows    = 256
	hashMultiplier       = 0x9E3779B97F4A7C15
)

// A dictionary assigns an index to each distinct value of a column in one row group. Once there are
// too many it closes, and the group's remaining pages use plain encoding.
type dictionary struct {
	slots    *[1 << slotBits]uint16 // a hash table of 1-based entry indexes
	numbers  []int64
	bytes    []byte  // in Parquet's plain encoding
	offsets  []int32 // the offset in bytes of each entry's length prefix
	prefixes []valuePrefix
	closed   bool
}

func (d *dictionary) size() int { return len(d.numbers) + len(d.offsets) }

func (d *dictionary) reset() {
	if d.slots != nil {
		clear(d.slots[:])
	}
	*d = dictionary{slots: d.slots, numbers: d.numbers[:0], bytes: d.bytes[:0], offsets: d.offsets[:0], prefixes: d.prefixes[:0]}
}

// entryLimit returns the maximum useful number of entries after a page of valueCount values.
func (d *dictionary) entryLimit(valueCount int) int {
	if d.closed || valueCount == 0 || d.size() == 0 && valueCount < minDictionaryRows {
		d.closed = true
		return 0
	}
	if d.slots == nil {
		d.slots = new([1 << slotBits]uint16)
	}
	return min(maxDictionaryEntries, d.size()+valueCount/2)
}

func slotOf(hash uint64) uint64 { return hash * hashMultiplier >> (64 - slotBits) }

// indexNumbers writes each value's entry index to indexes. It returns false if the dictionary
// closed.
func (d *dictionary) indexNumbers(values []int64, indexes []uint16) bool {
	limit := d.entryLimit(len(values))
	if limit == 0 {
		return false
	}
	slots, entries := d.slots, d.numbers
	indexes = indexes[:len(values)]
	for i, value := range values {
		slot := slotOf(uint64(value))
		for slots[slot] != 0 && entries[slots[slot]-1] != value {
			slot = (slot + 1) % (1 << slotBits)
		}
		if slots[slot] == 0 {
			if len(entries) == limit {
				d.closed = true
				return false
			}
			entries = append(entries, value)
			slots[slot] = uint16(len(entries))
		}
		indexes[i] = slots[slot] - 1
	}
	d.numbers = entries
	return true
}

// A valuePrefix is the first bytes of a length-prefixed value, padded with zeros. A short value
// fits in it entirely, so hashing and comparing it need no branch.
type valuePrefix struct{ a, b, c uint64 }

const prefixSize = 24

var prefixMasks = func() (masks [prefixSize + 1]valuePrefix) {
	var ones [prefixSize]byte
	for size := 1; size <= prefixSize; size++ {
		ones[size-1] = 0xFF
		masks[size] = readPrefix(ones[:], &valuePrefix{math.MaxUint64, math.MaxUint64, math.MaxUint64})
	}
	return masks
}()

func readPrefix(value []byte, mask *valuePrefix) valuePrefix {
	words, order := value[:prefixSize], binary.LittleEndian
	return valuePrefix{order.Uint64(words) & mask.a, order.Uint64(words[8:]) & mask.b, order.Uint64(words[16:]) & mask.c}
}

// indexBytes is indexNumbers for length-prefixed values. plain must have prefixSize bytes of spare
// capacity.
func (d *dictionary) indexBytes(plain []byte, indexes []uint16) bool {
	limit := d.entryLimit(len(indexes))
	if limit == 0 {
		return false
	}
	d.closed = true
	slots, entries, offsets, prefixes := d.slots, d.bytes, d.offsets, d.prefixes
	for i := range indexes {
		if len(plain) == 0 {
			return false
		}
		value := plain[:4+binary.LittleEndian.Uint32(plain)]
		plain = plain[len(value):]
		key, long := readPrefix(value, &prefixMasks[min(len(value), prefixSize)]), len(value) > prefixSize
		hash := (key.a*hashMultiplier^key.a>>32^key.b)*hashMultiplier ^ key.b>>32 ^ key.c
		if long {
			hash = xxh3.Hash(value)
		}
		slot := slotOf(hash)
		for ; slots[slot] != 0; slot = (slot + 1) % (1 << slotBits) {
			entry := slots[slot] - 1
			if prefixes[entry] == key && (!long || bytes.HasPrefix(entries[offsets[entry]:], value)) {
				break
			}
		}
		if slots[slot] == 0 {
			if len(offsets) == limit || len(entries)+len(value) > maxDictionaryBytes {
				return false
			}
			offsets, entries, prefixes = append(offsets, int32(len(entries))), append(entries, value...), append(prefixes, key)
			slots[slot] = uint16(len(offsets))
		}
		indexes[i] = slots[slot] - 1
	}
	d.bytes, d.offsets, d.prefixes, d.closed = entries, offsets, prefixes, len(plain) > 0
	return !d.closed
}
