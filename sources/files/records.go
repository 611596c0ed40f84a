package files

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"iter"
	"os"
	"slices"
	"strings"
)

// maxRowBytes is the maximum size of a CSV or JSON row.
const maxRowBytes = 16 << 20

// A dialect is the syntax of one CSV file.
type dialect struct {
	delimiter, quote, escape byte // quote is 0 for none
	skip                     int  // the number of records before the first data row
	names                    []string
	headerLine               int
	hasTotals                bool // the last row is excluded
	padded                   bool // a space follows each delimiter
	// mixedLineEndings is set if the skipped records have mixed or quoted line endings. DuckDB
	// would then skip the whole file, with no error.
	mixedLineEndings bool
}

// A record is a row of a CSV file. A blank line is one too.
type record struct {
	line        int
	fields      []string
	emptyQuoted []int  // the indexes of the fields that are written "", and so are not NULL
	lineEnding  string // the terminator of its last line
	problem     string // the syntax error, or ""
}

// nonBlankCount returns the number of fields that contain more than whitespace.
func (r record) nonBlankCount() (count int) {
	for _, field := range r.fields {
		if !isBlank(field) {
			count++
		}
	}
	return count
}

func isBlank(field string) bool { return strings.Trim(field, " \t\x1a") == "" }

// readRecords parses up to limit bytes of the file at path. Unlike DuckDB it counts lines, and
// unlike encoding/csv it accepts any quote and line ending. It is used only to find the header and
// to diagnose a file that DuckDB has rejected.
func (d dialect) readRecords(path string, limit int64) iter.Seq2[record, error] {
	return func(yield func(record, error) bool) {
		local, err := os.Open(path)
		if err != nil {
			yield(record{}, err)
			return
		}
		defer func() { _ = local.Close() }()
		s := scanner{dialect: d, in: bufio.NewReader(io.LimitReader(local, limit)), line: 1}
		if head, _ := s.in.Peek(3); string(head) == "\ufeff" {
			_, _ = s.in.Discard(3) // cannot fail after Peek
		}
		for s.peek() >= 0 && yield(s.readRecord(), nil) {
			continue
		}
		if s.err != nil {
			yield(record{}, s.err)
		}
	}
}

type scanner struct {
	dialect
	in             *bufio.Reader
	line           int
	remainingBytes int // until the record reaches maxRowBytes
	field          []byte
	err            error
}

// peek returns the next byte, or -1 at the end.
func (s *scanner) peek() int {
	next, err := s.in.Peek(1)
	if err != nil {
		if !errors.Is(err, io.EOF) {
			s.err = err
		}
		return -1
	}
	return int(next[0])
}

func (s *scanner) readByte() int {
	c := s.peek()
	if s.remainingBytes--; c < 0 || s.remainingBytes < 0 {
		return -1
	}
	_, _ = s.in.Discard(1) // cannot fail after Peek
	if c == '\n' || c == '\r' && s.peek() != '\n' {
		s.line++
	}
	return c
}

func (s *scanner) readRecord() record {
	r := record{line: s.line}
	s.remainingBytes, s.field = maxRowBytes, s.field[:0]
	for closed := false; ; {
		c := s.readByte()
		switch {
		case c < 0 || c == '\n' || c == '\r' || c == int(s.delimiter):
			if closed && len(s.field) == 0 {
				r.emptyQuoted = append(r.emptyQuoted, len(r.fields))
			}
			r.fields, s.field, closed = append(r.fields, string(s.field)), s.field[:0], false
			if c == int(s.delimiter) {
				continue
			}
			if c >= 0 {
				r.lineEnding = string(rune(c))
			}
			if c == '\r' && s.peek() == '\n' {
				r.lineEnding += string(rune(s.readByte()))
			}
			if s.remainingBytes < 0 {
				r.problem = "the row is longer than 16 MiB, or a quote in it is never closed"
			}
			return r
		case closed && c != ' ':
			r.problem = "text follows a closing quote; a quote inside a value is written twice, or set `escape:` or `quote: none`"
		case closed:
		case c == int(s.quote) && s.quote != 0 && len(bytes.TrimLeft(s.field, " ")) == 0:
			if closed = true; !s.readQuoted() {
				r.problem = "a quote is never closed"
			}
		default:
			s.field = append(s.field, byte(c))
		}
	}
}

// readQuoted reads the rest of a quoted field, and reports whether the quote was closed.
func (s *scanner) readQuoted() bool {
	s.field = s.field[:0]
	for c := s.readByte(); c >= 0; c = s.readByte() {
		if c == int(s.escape) && slices.Contains([]int{int(s.quote), int(s.escape)}, s.peek()) {
			c = s.readByte()
		} else if c == int(s.quote) {
			return true
		}
		s.field = append(s.field, byte(c))
	}
	return false
}
