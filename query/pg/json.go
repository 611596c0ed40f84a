package pg

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// AppendJSONString appends text as a JSON string.
func AppendJSONString[T string | []byte](out []byte, text T) []byte {
	out = append(out, '"')
	for i := range len(text) {
		c := text[i]
		if c >= ' ' && c != '"' && c != '\\' {
			out = append(out, c)
		} else if short := strings.IndexByte("\"\\\b\f\n\r\t", c); short >= 0 {
			out = append(out, '\\', `"\bfnrt`[short])
		} else {
			out = fmt.Appendf(out, `\u%04x`, c)
		}
	}
	return append(out, '"')
}

// JSONText returns the unquoted content of a valid JSON string, and any other value unchanged.
func JSONText(value string) string {
	if value[0] != '"' {
		return value
	}
	text := value[1 : len(value)-1]
	if strings.Contains(text, `\`) {
		_ = json.Unmarshal([]byte(value), &text) // the value is valid
	}
	return text
}

// JSONMembers splits a valid JSON object or array into its values as written, and
// an object's keys. Other values have no members.
func JSONMembers(value string) (keys, values []string) {
	if value[0] != '{' && value[0] != '[' {
		return nil, nil
	}
	depth, start := 0, 1
	for i := 1; i < len(value); i++ {
		switch c := value[i]; {
		case c == '"':
			for i++; i < len(value) && value[i] != '"'; i++ {
				if value[i] == '\\' {
					i++
				}
			}
		case c == '{' || c == '[':
			depth++
		case depth > 0 && (c == '}' || c == ']'):
			depth--
		case depth > 0:
		case c == ':':
			keys, start = append(keys, JSONText(strings.TrimSpace(value[start:i]))), i+1
		case c == ',' || c == '}' || c == ']':
			if member := strings.TrimSpace(value[start:i]); member != "" {
				values = append(values, member)
			}
			start = i + 1
		}
	}
	return keys, values
}

// JoinJSON formats members as jsonb does. For duplicate keys the last value wins.
func JoinJSON(object bool, keys, values []string) string {
	if !object {
		return "[" + strings.Join(values, ", ") + "]"
	}
	byKey := make(map[string]string, len(keys))
	for i, key := range keys {
		byKey[key] = values[i]
	}
	shorterFirst := func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) }
	out := []byte{'{'}
	for i, key := range slices.SortedFunc(maps.Keys(byKey), shorterFirst) {
		if i > 0 {
			out = append(out, ", "...)
		}
		out = append(append(AppendJSONString(out, key), ": "...), byKey[key]...)
	}
	return string(append(out, '}'))
}

const maxJSONDepth = 200

func inputJSON(text string, kind Kind) (string, error) {
	if !json.Valid([]byte(text)) {
		return "", invalidInputError("json", text)
	}
	if kind == JSON {
		return text, nil
	}
	if err := CheckJSONEscapes(text); err != nil {
		return "", err
	}
	return normalizeJSON(strings.TrimSpace(text), 0)
}

// jsonEscape matches a surrogate pair, or else one escape. Its group is NUL or a lone surrogate.
var jsonEscape = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|(\\u(?:0000|d[89a-f]..))|\\.`)

// CheckJSONEscapes returns an error if valid JSON has an escape that text cannot hold.
func CheckJSONEscapes(value string) error {
	if !strings.Contains(value, `\u`) {
		return nil
	}
	for _, match := range jsonEscape.FindAllStringSubmatch(value, -1) {
		if match[1] == `\u0000` {
			return Errorf("22P05", `unsupported Unicode escape sequence: \u0000 cannot be converted to text`)
		} else if match[1] != "" {
			return Errorf(InvalidText, "invalid input syntax for type json: surrogate %s has no pair", match[1])
		}
	}
	return nil
}

func normalizeJSON(value string, depth int) (_ string, err error) {
	switch value[0] {
	case 't', 'f', 'n':
		return value, nil
	case '"':
		return string(AppendJSONString(nil, JSONText(value))), nil
	case '{', '[':
		if depth == maxJSONDepth {
			return "", Errorf(TooComplex, "jsonb is nested more than %d deep", maxJSONDepth)
		}
		keys, values := JSONMembers(value)
		for i := range values {
			if values[i], err = normalizeJSON(values[i], depth+1); err != nil {
				return "", err
			}
		}
		return JoinJSON(value[0] == '{', keys, values), nil
	}
	return inputNumeric(value, Type{})
}

// AppendJSON appends a non-NULL value, given in its text form, for a JSON client. A numeric is a
// string, so that no client rounds it.
func AppendJSON(out, text []byte, t Type) []byte {
	switch {
	case t.Array:
		if elements, err := ParseArray(string(text)); err == nil {
			return appendJSONArray(out, elements, t.Element())
		}
	case t.Kind == Bool && text[0] == 't':
		return append(out, "true"...)
	case t.Kind == Bool:
		return append(out, "false"...)
	case t.Kind == JSON || t.Kind == JSONB:
		return append(out, text...)
	case t.Kind.IsNumber() && t.Kind != Numeric && text[len(text)-1] <= '9': // not NaN or Infinity
		return append(out, text...)
	}
	return AppendJSONString(out, text)
}

func appendJSONArray(out []byte, elements []*string, t Type) []byte {
	out = append(out, '[')
	for i, element := range elements {
		if i > 0 {
			out = append(out, ',')
		}
		if element == nil {
			out = append(out, "null"...)
		} else {
			out = AppendJSON(out, []byte(*element), t)
		}
	}
	return append(out, ']')
}
