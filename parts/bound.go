package parts

import "unicode/utf8"

// TruncateLowerBound truncates value to at most size bytes, at a character boundary if kind is
// Text.
func TruncateLowerBound(value []byte, kind Kind, size int) []byte {
	end := min(len(value), size)
	for kind == Text && end > 0 && end < len(value) && !utf8.RuneStart(value[end]) {
		end--
	}
	return append([]byte{}, value[:end]...)
}

// TruncateUpperBound returns an upper bound for value of at most about size bytes, or false if
// there is none.
func TruncateUpperBound(value []byte, kind Kind, size int) ([]byte, bool) {
	bound := TruncateLowerBound(value, kind, size)
	if len(bound) == len(value) {
		return bound, true
	}
	for len(bound) > 0 {
		if kind != Text {
			last := len(bound) - 1
			if bound[last]++; bound[last] != 0 {
				return bound, true
			}
			bound = bound[:last]
			continue
		}
		last, size := utf8.DecodeLastRune(bound)
		if bound = bound[:len(bound)-size]; utf8.ValidRune(last + 1) {
			return utf8.AppendRune(bound, last+1), true
		}
	}
	return nil, false
}
