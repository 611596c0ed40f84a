package sqltext

import "strings"

// A Kind is the lexical category of a token.
type Kind uint8

// The kinds of token.
const (
	End        Kind = iota
	Word            // a keyword or an unquoted identifier
	QuotedName      // "name"
	Text            // a string literal of any form
	Number
	Parameter // $1
	Symbol    // any other single character
	Unclosed  // an unterminated quote or comment
)

// A Token is a lexical token with its original SQL text.
type Token struct {
	Kind  Kind
	Text  string
	Start int // in bytes
}

// End returns the byte offset just after the token.
func (t Token) End() int { return t.Start + len(t.Text) }

// Is reports whether the token is the keyword or symbol word, ignoring case.
func (t Token) Is(word string) bool {
	return (t.Kind == Word || t.Kind == Symbol) && len(t.Text) == len(word) && strings.EqualFold(t.Text, word)
}

// A Scanner tokenizes SQL by PostgreSQL's rules, and skips comments. Unlike PostgreSQL's own
// scanner it does not allocate, so it is cheap enough for every query.
type Scanner struct {
	sql    string
	offset int
	// escapes is set after an E'' string, whose escape rules also apply to a continuation string.
	escapes bool
}

// NewScanner returns a scanner at the start of sql.
func NewScanner(sql string) Scanner { return Scanner{sql: sql} }

// Next returns the next token, and after the last one a token of the kind End.
func (s *Scanner) Next() Token {
	closed := s.skipWhitespace()
	start, kind := s.offset, End
	if !closed {
		kind, s.offset = Unclosed, len(s.sql)
	} else if s.offset < len(s.sql) {
		kind = s.scanToken()
	}
	s.escapes = s.escapes && kind == Text
	return Token{kind, s.sql[start:s.offset], start}
}

func (s *Scanner) peek(lookahead int) byte {
	if s.offset+lookahead < len(s.sql) {
		return s.sql[s.offset+lookahead]
	}
	return 0
}

// skipWhitespace skips whitespace and comments. It stops at the start of an unterminated comment,
// and then returns false.
func (s *Scanner) skipWhitespace() bool {
	for {
		switch c := s.peek(0); {
		case c == ' ' || '\t' <= c && c <= '\r':
			s.offset++
		case c == '-' && s.peek(1) == '-':
			for s.offset < len(s.sql) && s.sql[s.offset] != '\n' && s.sql[s.offset] != '\r' {
				s.offset++
			}
		case c == '/' && s.peek(1) == '*':
			if !s.skipComment() {
				return false
			}
		default:
			return true
		}
	}
}

func (s *Scanner) skipComment() bool {
	for i, depth := s.offset, 0; i+1 < len(s.sql); i++ {
		switch s.sql[i : i+2] {
		case "/*":
			depth, i = depth+1, i+1
		case "*/":
			if depth, i = depth-1, i+1; depth == 0 {
				s.offset = i + 1
				return true
			}
		}
	}
	return false
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' || c == '_' || c >= 0x80 }

func (s *Scanner) scanToken() Kind {
	c := s.peek(0)
	switch lower, next := c|0x20, s.peek(1); {
	case next == '\'' && (lower == 'e' || lower == 'b' || lower == 'x' || lower == 'n'):
		s.offset, s.escapes = s.offset+1, lower == 'e'
		return s.scanQuoted(Text, s.escapes)
	case isLetter(c):
		for ; isLetter(c) || isDigit(c) || c == '$'; c = s.peek(0) {
			s.offset++
		}
		return Word
	case c == '\'':
		return s.scanQuoted(Text, s.escapes)
	case c == '"':
		return s.scanQuoted(QuotedName, false)
	case isDigit(c) || c == '.' && isDigit(next):
		s.scanNumber()
		return Number
	case c == '$':
		return s.scanDollar()
	}
	s.offset++
	return Symbol
}

func (s *Scanner) scanQuoted(kind Kind, escapes bool) Kind {
	quote := s.peek(0)
	for s.offset++; s.offset < len(s.sql); s.offset++ {
		switch c := s.sql[s.offset]; {
		case c == '\\' && escapes, c == quote && s.peek(1) == quote:
			s.offset++
		case c == quote:
			s.offset++
			return kind
		}
	}
	s.offset = len(s.sql)
	return Unclosed
}

// scanNumber also consumes the non-digit characters of 1e-5, 0x1F and 1_000.
func (s *Scanner) scanNumber() {
	for s.offset++; ; s.offset++ {
		c := s.peek(0)
		signed := (c == '-' || c == '+') && s.sql[s.offset-1]|0x20 == 'e' && isDigit(s.peek(1))
		if !isDigit(c) && !isLetter(c) && c != '.' && !signed {
			return
		}
	}
}

// scanDollar scans a parameter such as $1, or a dollar-quoted string.
func (s *Scanner) scanDollar() Kind {
	start := s.offset
	if s.offset++; isDigit(s.peek(0)) {
		for isDigit(s.peek(0)) {
			s.offset++
		}
		return Parameter
	}
	length := 0
	for isLetter(s.peek(length)) || isDigit(s.peek(length)) {
		length++
	}
	if s.peek(length) != '$' {
		return Symbol
	}
	s.offset += length + 1
	tag := s.sql[start:s.offset]
	end := strings.Index(s.sql[s.offset:], tag)
	if end < 0 {
		s.offset = len(s.sql)
		return Unclosed
	}
	s.offset += end + len(tag)
	return Text
}
