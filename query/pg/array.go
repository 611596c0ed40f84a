package pg

import (
	"bytes"
	"strings"
)

// ParseArray parses a one-dimensional array. A NULL element is nil.
func ParseArray(text string) ([]*string, error) {
	malformed := func() ([]*string, error) { return nil, Errorf(InvalidText, "malformed array literal: %q", text) }
	rest := strings.TrimSpace(text)
	if strings.HasPrefix(rest, "[") || strings.HasPrefix(rest, "{{") {
		return nil, Errorf(NotSupported, "an array with several dimensions or explicit bounds can only be selected or cast to text")
	}
	if len(rest) < 2 || rest[0] != '{' || rest[len(rest)-1] != '}' {
		return malformed()
	}
	rest = strings.TrimSpace(rest[1 : len(rest)-1])
	elements := []*string{}
	for more := rest != ""; more; {
		var element []byte
		quoted, isClosed, literal, trimmedLength, i := false, false, false, 0, 0
		for rest = strings.TrimLeft(rest, " \t\n\r"); i < len(rest) && (quoted || rest[i] != ','); i++ {
			switch c := rest[i]; {
			case !quoted && ((isClosed && c > ' ') || (c == '"' && len(element) > 0)): // an element is quoted entirely or not at all
				return malformed()
			case c == '"':
				isClosed = quoted
				quoted, literal = !quoted, true
			case c == '\\' && i+1 < len(rest):
				i++
				element, literal = append(element, rest[i]), true
			case !quoted && (c == '{' || c == '}'):
				return malformed()
			default:
				if element = append(element, c); !quoted && c <= ' ' {
					continue
				}
			}
			trimmedLength = len(element)
		}
		value := string(element[:trimmedLength])
		switch {
		case quoted || (value == "" && !literal):
			return malformed()
		case !literal && strings.EqualFold(value, "null"):
			elements = append(elements, nil)
		default:
			elements = append(elements, &value)
		}
		more = i < len(rest)
		rest = rest[min(i+1, len(rest)):]
	}
	return elements, nil
}

// AppendElement appends a non-NULL value, formatted as an array element.
func AppendElement(out, value []byte) []byte {
	if len(value) > 0 && !bytes.ContainsAny(value, "{},\"\\ \t\n\r\v\f") && !bytes.EqualFold(value, []byte("null")) {
		return append(out, value...)
	}
	out = append(out, '"')
	for _, c := range value {
		if c == '"' || c == '\\' {
			out = append(out, '\\')
		}
		out = append(out, c)
	}
	return append(out, '"')
}

// FormatArray formats a one-dimensional array.
func FormatArray(elements []*string) string {
	out := []byte{'{'}
	for i, element := range elements {
		if i > 0 {
			out = append(out, ',')
		}
		if element == nil {
			out = append(out, "NULL"...)
		} else {
			out = AppendElement(out, []byte(*element))
		}
	}
	return string(append(out, '}'))
}
