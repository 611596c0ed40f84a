package collate

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"unicode/utf8"
)

// The items of a compiled LC_COLLATE file that define the order of multibyte text.
const (
	itemLevelCount = iota
	itemRuleSets
	itemFirstBytes // the element of each first byte, or the negated offset of a list in itemSequences
	itemWeights
	itemSequences
	itemRangeElements
	itemCount
)

// The flags of a rule set for one level.
const (
	ruleBackward = 0x2
	rulePosition = 0x4
)

// A glibcFile is a compiled LC_COLLATE file while it is being parsed. An element's id has its rule
// set in the high byte, and the offset of its weights in the others.
type glibcFile struct {
	items    [itemCount][]byte
	table    *glibcTable
	elements map[int32]*element
}

func readInt32(data []byte, index int) int32 {
	return int32(binary.LittleEndian.Uint32(data[4*index:]))
}

func parseGlibcTable(data []byte) (_ *glibcTable, err error) {
	defer func() {
		if recovered := recover(); recovered != nil { // an offset is out of range
			err = fmt.Errorf("the locale's LC_COLLATE file is malformed: %v", recovered)
		}
	}()
	f := &glibcFile{table: &glibcTable{characters: map[rune]*character{}}, elements: map[int32]*element{}}
	for i := range f.items {
		f.items[i] = data[readInt32(data, 2+i):] // after the magic number and the item count
	}
	t := f.table
	if t.levelCount = int(readInt32(f.items[itemLevelCount], 0)); t.levelCount < 1 || t.levelCount > maxLevels {
		return nil, errors.New("the locale has an unsupported number of levels")
	}
	for first := range 256 {
		id := readInt32(f.items[itemFirstBytes], first)
		if id < 0 {
			id = f.parseSequences(byte(first), f.items[itemSequences][-id:])
		}
		t.singleBytes[first] = f.getElement(id)
	}
	for first := range utf8.RuneSelf {
		t.asciiContractions[first] = t.characters[rune(first)]
	}
	for level := range t.levelCount {
		t.isPositional[level] = f.items[itemRuleSets][level]&rulePosition != 0
		f.encodeWeights(level)
	}
	return t, nil
}

// parseSequences adds the byte sequences that start with first, and returns the id of the element
// for first alone, which ends the list.
func (f *glibcFile) parseSequences(first byte, list []byte) int32 {
	for {
		id, length, size := readInt32(list, 0), int(list[4]), 5
		if length == 0 {
			return id
		}
		sequence := append([]byte{first}, list[size:size+length]...)
		if size += length; id >= 0 {
			f.addSequence(string(sequence), id)
		} else { // a range, in which only the last byte varies
			size += length
			for i := range int(list[size-1]-sequence[length]) + 1 {
				f.addSequence(string(sequence), readInt32(f.items[itemRangeElements], int(-id)+i))
				sequence[length]++
			}
		}
		list = list[(size+3)&^3:]
	}
}

func (f *glibcFile) addSequence(sequence string, id int32) {
	first, size := utf8.DecodeRuneInString(sequence)
	c := f.table.characters[first]
	if c == nil {
		c = &character{}
		f.table.characters[first] = c
	}
	if size == len(sequence) {
		c.element = f.getElement(id)
	} else {
		c.contractions = append(c.contractions, contraction{sequence, f.getElement(id)})
	}
}

func (f *glibcFile) getElement(id int32) *element {
	if e := f.elements[id]; e != nil {
		return e
	}
	e, weights := &element{}, f.items[itemWeights][id&0xffffff:]
	for level := range f.table.levelCount {
		end := 1 + int(weights[0])
		e.weights[level], weights = string(weights[1:end]), weights[end:]
		e.isBackward[level] = f.items[itemRuleSets][int(id>>24)*f.table.levelCount+level]&ruleBackward != 0
	}
	f.elements[id] = e
	return e
}

// splitWeights splits the weights of one level, each of which is encoded like a UTF-8 character.
func splitWeights(weights string) (list []string) {
	for weights != "" {
		size := max(1, bits.LeadingZeros8(^weights[0]))
		list, weights = append(list, weights[:size]), weights[size:]
	}
	return list
}

// encodeWeights replaces the weights of level with shorter codes in the same order. A weight of a
// printable ASCII character gets one byte, and those between two such weights share a first byte.
func (f *glibcFile) encodeWeights(level int) {
	codes, isFrequent := map[string]string{}, map[string]bool{}
	for _, e := range f.table.singleBytes[' ' : '~'+1] {
		if weights := splitWeights(e.weights[level]); len(weights) > 0 {
			isFrequent[weights[0]] = true
		}
	}
	for _, e := range f.elements {
		for _, weight := range splitWeights(e.weights[level]) {
			codes[weight] = ""
		}
	}
	first, rank := byte(levelSeparator+1), 0
	for _, weight := range slices.Sorted(maps.Keys(codes)) {
		if isFrequent[weight] {
			codes[weight], first, rank = string([]byte{first + 1}), first+2, 0
			continue
		}
		codes[weight] = string([]byte{first, byte(rank >> 8), byte(rank)})
		if rank++; rank == 1<<16 {
			first, rank = first+1, 0
		}
	}
	for _, e := range f.elements {
		var encoded []byte
		for i, weight := range splitWeights(e.weights[level]) {
			if i > 0 && f.table.isPositional[level] {
				encoded = append(encoded, continuationMarker)
			}
			encoded = append(encoded, codes[weight]...)
		}
		e.weights[level] = string(encoded)
	}
}
