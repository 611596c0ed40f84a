package statements

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/internal/suggest"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/query/pg"
)

// The input limits of the parser.
const (
	maxStatements   = 1000
	maxItems        = 100 // of a list of options or partitions
	maxNameLength   = 1000
	maxValueLength  = 64 << 10
	maxParams       = 1000
	maxQuotedLength = 60 // characters of a token that an error quotes
)

// A parser retains its first error and then matches nothing more, so that the grammar needs no
// error checks.
type parser struct {
	sql     string
	scanner sqltext.Scanner
	token   sqltext.Token
	offset  int      // the number of characters before token
	tried   []string // the alternatives tried at token
	err     error

	param      func(n int) (string, error)
	paramCount int
}

func newParser(sql string, param func(n int) (string, error)) *parser {
	p := &parser{sql: sql, scanner: sqltext.NewScanner(sql), param: param}
	p.advance()
	return p
}

func (p *parser) position() int { return p.offset + 1 }

func (p *parser) advance() {
	next := p.scanner.Next()
	p.offset += utf8.RuneCountInString(p.sql[p.token.Start:next.Start])
	if p.token, p.tried = next, nil; next.Kind == sqltext.Unclosed {
		p.fail(Value{Position: p.position()}.Errorf(pg.Syntax, "a quote or a comment starts here and never ends"))
	}
}

// remainingText returns the text from the current token on, padded with spaces to preserve its
// positions.
func (p *parser) remainingText() string { return strings.Repeat(" ", p.offset) + p.sql[p.token.Start:] }

func (p *parser) atEndOfStatement() bool { return p.token.Kind == sqltext.End || p.token.Is(";") }

// skipStatement advances to the start of the next statement, or to the end.
func (p *parser) skipStatement() {
	for !p.atEndOfStatement() {
		p.advance()
	}
	for p.token.Is(";") {
		p.advance()
	}
}

func (p *parser) fail(err error) {
	if p.err == nil {
		p.err = err
	}
}

// accept consumes the next token if it is the keyword or symbol word.
func (p *parser) accept(word string) bool {
	if p.err != nil || !p.token.Is(word) {
		p.tried = append(p.tried, word)
		return false
	}
	p.advance()
	return true
}

// expect consumes words, in order.
func (p *parser) expect(words ...string) {
	for _, word := range words {
		p.expectOneOf(word)
	}
}

// expectOneOf consumes one of words, and returns it as spelled in words.
func (p *parser) expectOneOf(words ...string) string {
	i := slices.IndexFunc(words, p.accept)
	if i < 0 {
		p.failExpected()
		return ""
	}
	return words[i]
}

// failExpected records a syntax error that lists the alternatives tried at this token, followed by
// others.
func (p *parser) failExpected(others ...string) { p.fail(p.newSyntaxError(append(p.tried, others...))) }

func (p *parser) newSyntaxError(choices []string) *pg.Error {
	where, hint := "at the end of the statement", ""
	if !p.atEndOfStatement() {
		where = "at " + quote(p.token.Text)
		hint = suggest.DidYouMean(p.token.Text, slices.DeleteFunc(slices.Clone(choices), func(c string) bool { return len(c) == 1 || strings.Contains(c, " ") }))
	}
	failure := pg.Errorf(pg.Syntax, "syntax error %s: expected %s%s", where, formatAlternatives(choices), hint)
	failure.Position = p.position()
	return failure
}

// quote quotes user input for an error message, with URL passwords redacted.
func quote(text string) string {
	if text = model.Redact(strings.Trim(text, `"`)); utf8.RuneCountInString(text) > maxQuotedLength {
		text = string([]rune(text)[:maxQuotedLength]) + "…"
	}
	return strconv.Quote(text)
}

func formatAlternatives(choices []string) string {
	choices = slices.Clone(choices)
	for i, choice := range choices {
		if len(choice) == 1 {
			choices[i] = `"` + choice + `"`
		}
	}
	last := len(choices) - 1
	if last == 0 {
		return choices[0]
	}
	return strings.Join(choices[:last], ", ") + " or " + choices[last]
}

// unquote reads a token as a name or a value. It reports false for one that is neither.
func unquote(token sqltext.Token) (string, bool) {
	switch text := token.Text; {
	case token.Kind == sqltext.Word, token.Kind == sqltext.Number:
		return text, true
	case token.Kind == sqltext.QuotedName, token.Kind == sqltext.Text && text[0] == '\'':
		mark := text[:1]
		return strings.ReplaceAll(text[1:len(text)-1], mark+mark, mark), true
	}
	return "", false
}

// parseValue consumes a string in either kind of quotes, a word, a number or a parameter.
func (p *parser) parseValue(description string) Value {
	value := Value{Position: p.position()}
	if p.token.Is("-") {
		value.Text = "-"
		p.advance()
	}
	text, ok := unquote(p.token)
	if p.token.Kind == sqltext.Parameter {
		text, ok = p.parseParameter(value), true
	}
	if !ok {
		p.failExpected(description)
	} else if len(text) > maxValueLength {
		p.fail(value.Errorf(pg.TooLarge, "a value can have %d bytes", maxValueLength))
	}
	value.Text += text
	// Drivers that interpolate parameters client-side write '2026-01-01'::date.
	if p.advance(); p.token.Is(":") {
		if p.expect(":", ":"); p.token.Kind != sqltext.Word {
			p.failExpected("the name of a type")
		}
		p.advance()
	}
	return value
}

func (p *parser) parseParameter(at Value) string {
	n, err := strconv.Atoi(p.token.Text[1:])
	if err != nil || n < 1 || n > maxParams {
		p.fail(at.Errorf(pg.UndefinedParameter, "parameters go from $1 to $%d", maxParams))
		return ""
	}
	if p.paramCount = max(p.paramCount, n); p.param == nil {
		return ""
	}
	text, err := p.param(n)
	if err != nil {
		p.fail(at.Errorf(pg.UndefinedParameter, "%v", err))
	}
	return text
}

// isUnbound reports whether value may be a parameter that is not bound yet.
func (p *parser) isUnbound(value Value) bool {
	return p.param == nil && p.paramCount > 0 && value.Text == ""
}

// parseName consumes adjacent tokens with no whitespace between them, such as shop."Order Lines",
// shop.* or +sales. As in a query, unquoted parts are folded to lower case.
func (p *parser) parseName(description string) Value {
	if p.token.Kind == sqltext.Text || p.token.Kind == sqltext.Parameter {
		return p.parseValue(description)
	}
	name := Value{Position: p.position()}
	for end := p.token.Start; p.err == nil && p.token.Start == end; p.advance() {
		text, ok := unquote(p.token)
		if p.token.Kind == sqltext.Symbol {
			text, ok = p.token.Text, strings.Contains(".*?+-", p.token.Text)
		}
		if !ok || p.token.Kind == sqltext.Text {
			break
		}
		if p.token.Kind != sqltext.QuotedName {
			text = strings.Map(lowerASCII, text)
		}
		if name.Text, end = name.Text+text, p.token.End(); len(name.Text) > maxNameLength {
			p.fail(name.Errorf(pg.TooLarge, "a name can have %d bytes", maxNameLength))
		}
	}
	if name.Text == "" {
		p.failExpected(description)
	}
	return name
}

func lowerASCII(r rune) rune {
	if 'A' <= r && r <= 'Z' {
		return r + 'a' - 'A'
	}
	return r
}

// parseList parses items delimited by any of separators.
func (p *parser) parseList(item func(), separators ...string) {
	for n := 0; p.err == nil && (n == 0 || slices.ContainsFunc(separators, p.accept)); n++ {
		if n == maxItems {
			p.fail(Value{Position: p.position()}.Errorf(pg.TooLarge, "a list can have %d items", maxItems))
		}
		item()
	}
}
