package collate

import (
	"strings"
	"unicode/utf8"
)

const maxLevels = 4

// The bytes of a key that no weight's code starts with.
const (
	levelSeparator = 0x00
	// On a positional level, ignoredMarker stands for each element without a weight, and
	// continuationMarker precedes each weight of an element after its first.
	ignoredMarker      = 0xfe
	continuationMarker = 0xff
)

// An element is a character, or a sequence of characters that sorts as one.
type element struct {
	weights    [maxLevels]string
	isBackward [maxLevels]bool
}

type contraction struct {
	text    string
	element *element
}

type character struct {
	element      *element      // nil for ASCII, and if the locale defines only the contractions
	contractions []contraction // those that start with the character, longest first
}

// A glibcTable computes keys in the order of strcoll, which PostgreSQL calls. glibc's own strxfrm is
// much slower, and its keys do not always agree with strcoll.
type glibcTable struct {
	levelCount   int
	isPositional [maxLevels]bool
	// singleBytes holds the elements of ASCII, and those of each byte of an undefined character.
	singleBytes       [256]*element
	asciiContractions [utf8.RuneSelf]*character
	characters        map[rune]*character
}

// nextElement returns the element with which text starts, and its size in bytes.
func (t *glibcTable) nextElement(text string) (*element, int) {
	var c *character
	size := 1
	if text[0] < utf8.RuneSelf {
		c = t.asciiContractions[text[0]]
	} else if first, length := utf8.DecodeRuneInString(text); length > 1 {
		c, size = t.characters[first], length
	}
	if c != nil {
		for _, candidate := range c.contractions {
			if strings.HasPrefix(text, candidate.text) {
				return candidate.element, len(candidate.text)
			}
		}
		if c.element != nil {
			return c.element, size
		}
	}
	return t.singleBytes[text[0]], 1
}

func (t *glibcTable) appendKey(key []byte, text string) []byte {
	elements := make([]*element, 0, 64)
	for rest := text; rest != ""; {
		e, size := t.nextElement(rest)
		elements, rest = append(elements, e), rest[size:]
	}
	for level := range t.levelCount {
		key = append(t.appendLevel(key, elements, level), levelSeparator)
	}
	return append(key, text...) // PostgreSQL breaks ties by bytes
}

func (t *glibcTable) appendLevel(key []byte, elements []*element, level int) []byte {
	end, isPositional := len(key), t.isPositional[level]
	appendElement := func(e *element) {
		switch weights := e.weights[level]; {
		case len(weights) == 1:
			key = append(key, weights[0])
			end = len(key)
		case weights != "":
			key = append(key, weights...)
			end = len(key)
		case isPositional:
			key = append(key, ignoredMarker)
		}
	}
	// strcoll has two faults in a run of backward elements, which define PostgreSQL's order. It skips
	// the last but one unless the run ends the text. It also reads all but the last from too early an
	// offset, by the number of forward elements without a weight that directly precede the run.
	for i, ignoredCount := 0, 0; i < len(elements); i++ {
		runStart := i
		for i < len(elements) && elements[i].isBackward[level] {
			i++
		}
		if i > runStart {
			appendElement(elements[i-1])
			for j := i - 2; j >= runStart; j-- {
				if j != i-2 || i == len(elements) {
					appendElement(elements[j-ignoredCount])
				}
			}
		}
		if i < len(elements) {
			appendElement(elements[i])
			if ignoredCount++; i > runStart || elements[i].weights[level] != "" {
				ignoredCount = 0
			}
		}
	}
	return key[:end]
}

// keyPrefix returns the first 8 bytes of the first level, which no locale makes backward.
func (t *glibcTable) keyPrefix(text string) (prefix uint64) {
	if t.isPositional[0] {
		return 0
	}
	shift := 64
	for text != "" {
		e, size := t.nextElement(text)
		for i := range len(e.weights[0]) {
			shift -= 8
			if prefix |= uint64(e.weights[0][i]) << shift; shift == 0 {
				return prefix
			}
		}
		text = text[size:]
	}
	return prefix
}
