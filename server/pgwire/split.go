package pgwire

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	ast "github.com/pganalyze/pg_query_go/v6"
	"github.com/pganalyze/pg_query_go/v6/parser"

	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/query/translate"
)

// A statementText is one statement of a query string, starting at its first token.
type statementText struct {
	text  string
	start int
}

const whitespace = " \t\r\n\f\v"

// splitStatements splits text at its semicolons. It uses only the lexer, since PostgreSQL's grammar
// does not include larder's own statements.
func splitStatements(text string) ([]statementText, error) {
	switch {
	case len(text) > translate.MaxQueryBytes:
		return nil, pg.Errorf(pg.TooLarge, "the query has %d bytes, and the limit is %d", len(text), translate.MaxQueryBytes)
	case !utf8.ValidString(text):
		return nil, errNotUTF8
	}
	rest := strings.TrimLeft(text, whitespace)
	if trimmed := strings.TrimRight(rest, whitespace+";"); trimmed != "" && trimmed[0] >= 'A' && !strings.Contains(trimmed, ";") {
		return []statementText{{trimmed, len(text) - len(rest)}}, nil
	}
	scanned, err := ast.Scan(text)
	if err != nil {
		return nil, syntaxError(err)
	}
	var statementTexts []statementText
	start := -1
	for _, token := range scanned.Tokens {
		switch {
		case token.Token == ast.Token_SQL_COMMENT, token.Token == ast.Token_C_COMMENT:
		case token.Token == ast.Token_ASCII_59 && start >= 0:
			statementTexts, start = append(statementTexts, statementText{text[start:token.Start], start}), -1
		case token.Token != ast.Token_ASCII_59 && start < 0:
			start = int(token.Start)
		}
	}
	if start >= 0 {
		statementTexts = append(statementTexts, statementText{text[start:], start})
	}
	return statementTexts, nil
}

var errNotUTF8 = pg.Errorf(pg.InvalidCharacter, `invalid byte sequence for encoding "UTF8"`)

// adjustErrorPosition makes the position in err relative to the start of fullText.
func (t statementText) adjustErrorPosition(fullText string, err error) error {
	if failure, ok := errors.AsType[*pg.Error](err); ok && failure.Position > 0 {
		adjusted := *failure
		adjusted.Position += utf8.RuneCountInString(fullText[:t.start])
		return &adjusted
	}
	return err
}

func syntaxError(err error) error {
	failure := &pg.Error{Code: pg.Syntax, Message: err.Error()}
	if parseErr, ok := errors.AsType[*parser.Error](err); ok {
		failure.Position = parseErr.Cursorpos
	}
	return failure
}

// sanitizeMessage replaces NUL bytes, which would truncate message, and invalid UTF-8, which
// clients reject.
func sanitizeMessage(message string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(message, "\x00", `\0`), "?")
}

var commandStart = regexp.MustCompile(`(?i)^(abort|begin|close|commit|deallocate|declare|discard|end|fetch|move|release|reset|rollback|savepoint|set|show|start|unlisten)\b`)

// larderShowKeywords are the words after SHOW that begin one of larder's own statements or a likely
// misspelling of one.
var larderShowKeywords = []string{"jobs", "job", "cache", "caches", "query"}

// parseCommand parses a session-level statement. For any other statement, command is nil and query
// is text. For DECLARE, query is the cursor's query.
func parseCommand(text string) (command *ast.Node, query string, err error) {
	if len(text) > len("select") && strings.EqualFold(text[:len("select")], "select") {
		return nil, text, nil
	}
	word := strings.ToLower(commandStart.FindString(text[:min(len(text), len("deallocate "))]))
	if word == "" {
		return nil, text, nil
	}
	head := text
	if word == "declare" {
		if head, query, err = splitDeclareCursor(text); err != nil {
			return nil, "", err
		}
	}
	tree, err := ast.Parse(head)
	switch {
	case word == "show" && (err != nil || slices.Contains(larderShowKeywords, tree.Stmts[0].Stmt.GetVariableShowStmt().GetName())):
		return nil, text, nil // one of larder's own
	case err != nil:
		return nil, "", syntaxError(err)
	}
	return tree.Stmts[0].Stmt, query, nil
}

// splitDeclareCursor separates a cursor's query, unparsed, for the router, which guards the parser
// against deep nesting.
func splitDeclareCursor(text string) (head, query string, err error) {
	scanned, err := ast.Scan(text)
	if err != nil {
		return "", "", syntaxError(err)
	}
	for _, token := range scanned.Tokens {
		if token.Token == ast.Token_FOR {
			return text[:token.End] + " select", strings.Repeat(" ", utf8.RuneCountInString(text[:token.End])) + text[token.End:], nil
		}
	}
	return text, "", nil
}
