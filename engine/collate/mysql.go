package collate

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"
)

// mysqlLevels lists the embedded weight table of each level of a collation. The names of Unicode
// collations omit the character set.
var mysqlLevels = map[string][]string{
	"general_ci":        {"general_ci"},
	"unicode_ci":        {"unicode_ci"},
	"unicode_520_ci":    {"unicode_520_ci"},
	"uca1400_ai_ci":     {"uca1400_ai_ci"},
	"0900_ai_ci":        {"0900_level1"},
	"0900_as_ci":        {"0900_level1", "0900_level2"},
	"0900_as_cs":        {"0900_level1", "0900_level2", "0900_level3"},
	"bin":               nil,
	"latin1_bin":        {"latin1_bin"},
	"latin1_swedish_ci": {"latin1_swedish_ci"},
	"latin1_general_ci": {"latin1_general_ci"},
	"ascii_general_ci":  {"ascii_general_ci"},
}

// findMySQLTable returns the table name for a collation of MySQL or MariaDB.
func findMySQLTable(collation string) (string, error) {
	charset, name, _ := strings.Cut(collation, "_")
	if !slices.Contains([]string{"utf8", "utf8mb3", "utf8mb4", "ucs2", "utf16", "utf32"}, charset) && collation != "ascii_bin" {
		name = collation
	}
	if name == "0900_bin" || name == "nopad_bin" {
		return byteOrder, nil
	}
	if _, ok := mysqlLevels[strings.Replace(name, "nopad_", "", 1)]; !ok {
		return "", errors.New("larder has no weight table for it")
	}
	return mysqlPrefix + name, nil
}

// A mysqlLevel holds the 16-bit weights of one level.
type mysqlLevel struct {
	// weights[offsets[c]:offsets[c+1]] are the weights of the character c.
	offsets      []uint32
	weights      []uint16
	contractions map[rune][]mysqlContraction // by first character, longest first
}

type mysqlContraction struct {
	text    string
	weights []uint16
}

// A mysqlTable computes the keys of a collation of MySQL or MariaDB.
type mysqlTable struct {
	levels []*mysqlLevel // empty for the order of code points
	// isPadded is set for PAD SPACE, which compares the shorter text as if it ended in spaces.
	isPadded bool
	space    uint16
}

func loadMySQLTable(name string) (weightTable, error) {
	t := &mysqlTable{isPadded: !strings.Contains(name, "nopad") && !strings.HasPrefix(name, "0900"), space: ' '}
	for _, levelName := range mysqlLevels[strings.Replace(name, "nopad_", "", 1)] {
		data, err := readEmbeddedTable("mysql-" + levelName)
		if err != nil {
			return nil, err
		}
		t.levels = append(t.levels, parseMySQLLevel(data))
	}
	if len(t.levels) > 0 {
		t.space = t.levels[0].appendWeights(nil, " ")[0]
	}
	return t, nil
}

// parseMySQLLevel parses one record for each code point, followed by one for each contraction. A
// record is a count and that many weights, each as the difference from the previous record's weight
// at the same index. A contraction's record follows its length and its text.
func parseMySQLLevel(data []byte) *mysqlLevel {
	var previous [256]uint16
	readRecord := func() []uint16 {
		count := int(data[0])
		for i := range count {
			previous[i] += binary.BigEndian.Uint16(data[1+2*i:])
		}
		data = data[1+2*count:]
		return previous[:count]
	}
	level := &mysqlLevel{offsets: make([]uint32, utf8.MaxRune+2), weights: make([]uint16, 0, len(data)/2), contractions: map[rune][]mysqlContraction{}}
	for c := range utf8.MaxRune + 1 {
		level.weights = append(level.weights, readRecord()...)
		level.offsets[c+1] = uint32(len(level.weights))
	}
	for len(data) > 0 {
		text := string(data[1 : 1+data[0]])
		data = data[1+len(text):]
		first, _ := utf8.DecodeRuneInString(text)
		level.contractions[first] = append(level.contractions[first], mysqlContraction{text, slices.Clone(readRecord())})
	}
	return level
}

func (l *mysqlLevel) appendWeights(weights []uint16, text string) []uint16 {
	for text != "" {
		c, size := utf8.DecodeRuneInString(text)
		found := l.weights[l.offsets[c]:l.offsets[c+1]]
		if size < len(text) && text[size] >= utf8.RuneSelf { // no contraction continues with ASCII
			candidates := l.contractions[c]
			if i := slices.IndexFunc(candidates, func(c mysqlContraction) bool { return strings.HasPrefix(text, c.text) }); i >= 0 {
				found, size = candidates[i].weights, len(candidates[i].text)
			}
		}
		weights = append(weights, found...)
		text = text[size:]
	}
	return weights
}

func (t *mysqlTable) appendKey(key []byte, text string) []byte {
	weights := make([]uint16, 0, 128)
	if len(t.levels) == 0 {
		for i := range len(text) {
			weights = append(weights, uint16(text[i]))
		}
	}
	for i, level := range t.levels {
		if i > 0 {
			weights = append(weights, levelSeparator)
		}
		weights = level.appendWeights(weights, text)
	}
	if t.isPadded {
		return t.appendPadded(key, weights)
	}
	for _, weight := range weights {
		key = binary.BigEndian.AppendUint16(key, weight)
	}
	return key
}

// In a padded key, one of these follows each space. It orders the rest of the text relative to an
// endless run of spaces.
const (
	belowPadding = iota
	equalsPadding
	abovePadding
)

func (t *mysqlTable) appendPadded(key []byte, weights []uint16) []byte {
	spaceCount := 0
	for _, weight := range weights {
		if weight == t.space {
			spaceCount++
			continue
		}
		for ; spaceCount > 0; spaceCount-- {
			order := byte(abovePadding)
			if weight < t.space {
				order = belowPadding
			}
			key = append(binary.BigEndian.AppendUint16(key, t.space), order)
		}
		key = binary.BigEndian.AppendUint16(key, weight)
	}
	return append(binary.BigEndian.AppendUint16(key, t.space), equalsPadding)
}

// keyPrefix distinguishes no text, because the whole key is already cheap.
func (*mysqlTable) keyPrefix(string) uint64 { return 0 }

// matchLike reports whether text matches a LIKE pattern. MySQL compares one character at a time, so
// ß does not match ss.
func (t *mysqlTable) matchLike(text, pattern string) bool {
	equal := func(a, b rune) bool {
		return a == b || len(t.levels) > 0 && !slices.ContainsFunc(t.levels, func(l *mysqlLevel) bool {
			return !slices.Equal(l.weights[l.offsets[a]:l.offsets[a+1]], l.weights[l.offsets[b]:l.offsets[b+1]])
		})
	}
	var retryText, retryPattern string // where to resume if the last % must match one more character
	for canRetry := false; text != ""; {
		actual, size := utf8.DecodeRuneInString(text)
		expected, patternSize := utf8.DecodeRuneInString(pattern)
		isEscaped := expected == '\\' && len(pattern) > 1
		if isEscaped {
			expected, patternSize = utf8.DecodeRuneInString(pattern[1:])
			patternSize++
		}
		switch {
		case expected == '%' && !isEscaped:
			pattern = pattern[1:]
			retryText, retryPattern, canRetry = text, pattern, true
		case pattern != "" && (expected == '_' && !isEscaped || equal(actual, expected)):
			text, pattern = text[size:], pattern[patternSize:]
		case canRetry:
			_, size = utf8.DecodeRuneInString(retryText)
			retryText = retryText[size:]
			text, pattern = retryText, retryPattern
		default:
			return false
		}
	}
	return strings.Trim(pattern, "%") == ""
}
