package translate

import (
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/maypok86/otter/v2"
	ast "github.com/pganalyze/pg_query_go/v6"
	"github.com/pganalyze/pg_query_go/v6/parser"

	"github.com/larder-cache/larder/query/pg"
)

// MaxQueryBytes is the maximum size of a query's text.
const MaxQueryBytes = 1 << 20

// maxParseDepth limits the depth of a parse tree, which the parser traverses on the C stack.
const maxParseDepth = 2000

// A Statement is a parsed query. It is immutable and safe for concurrent use.
type Statement struct {
	text  string
	query *ast.SelectStmt
	// unhandledSyntax is raised by a translation, so that the statement's inputs can still be listed.
	unhandledSyntax error
}

// A parse tree takes about 50 bytes per byte of text. The constant weight prevents short one-off
// queries from filling the cache with trees.
var statementCache = otter.Must(&otter.Options[string, *Statement]{
	MaximumWeight: 2 * MaxQueryBytes,
	Weigher:       func(text string, _ *Statement) uint32 { return uint32(len(text)) + 1000 },
})

// Parse parses one query. It rejects every other kind of statement.
func Parse(text string) (*Statement, error) {
	if statement, ok := statementCache.GetIfPresent(text); ok {
		return statement, nil
	}
	statements, err := parse(text)
	switch {
	case err != nil:
		return nil, err
	case len(statements) != 1:
		return nil, pg.Errorf(pg.Syntax, "expected one statement, and found %d", len(statements))
	case statements[0].Stmt.GetSelectStmt() == nil:
		return nil, pg.Errorf(pg.ReadOnly, "only queries can run here: larder's SQL is read-only")
	}
	statement := &Statement{text: strings.Clone(text), query: statements[0].Stmt.GetSelectStmt()}
	statement.unhandledSyntax = findUnhandledSyntax(statement.query.ProtoReflect())
	statementCache.Set(statement.text, statement)
	return statement, nil
}

func parse(text string) ([]*ast.RawStmt, error) {
	switch {
	case len(text) > MaxQueryBytes:
		return nil, pg.Errorf(pg.TooLarge, "the query has %d bytes, and the limit is %d", len(text), MaxQueryBytes)
	case !isValidText(text):
		return nil, pg.Errorf(pg.InvalidCharacter, "the query is not valid UTF-8, or contains a NUL byte")
	case len(text) > maxParseDepth && estimateParseDepth(text) > maxParseDepth:
		return nil, pg.Errorf(pg.TooComplex, "the query is nested too deeply: more than %d tokens depend on each other", maxParseDepth)
	}
	tree, err := ast.Parse(text)
	if syntax, ok := errors.AsType[*parser.Error](err); ok {
		return nil, &pg.Error{Code: pg.Syntax, Message: syntax.Message, Position: syntax.Cursorpos}
	} else if err != nil {
		return nil, pg.Errorf(pg.TooComplex, "the query cannot be parsed: %v", err)
	}
	return tree.Stmts, nil
}

func isValidText(text string) bool { return utf8.ValidString(text) && !strings.Contains(text, "\x00") }

// estimateParseDepth returns an upper bound on the depth of the parse tree of text.
func estimateParseDepth(text string) int {
	scanned, err := ast.Scan(text)
	if err != nil {
		return 0 // the parser fails at the same position, and reports the error
	}
	// A run of tokens ends at a list separator. Joins and set operations nest across separators.
	type group struct{ run, maxRun, links int }
	open := []group{{}}
	closeGroup := func() int {
		last := open[len(open)-1]
		open = open[:len(open)-1]
		return max(last.run, last.maxRun) + last.links + 1
	}
	for _, token := range scanned.Tokens {
		switch g := &open[len(open)-1]; token.Token {
		case ast.Token_ASCII_40, ast.Token_ASCII_91, ast.Token_CASE:
			open = append(open, group{})
		case ast.Token_ASCII_41, ast.Token_ASCII_93, ast.Token_END_P:
			if len(open) > 1 {
				depth := closeGroup()
				open[len(open)-1].run += depth
			}
		case ast.Token_UNION, ast.Token_INTERSECT, ast.Token_EXCEPT, ast.Token_JOIN, ast.Token_BETWEEN:
			g.maxRun, g.run, g.links = max(g.maxRun, g.run), 0, g.links+1
		case ast.Token_ASCII_44, ast.Token_AND, ast.Token_OR, ast.Token_WHEN:
			g.maxRun, g.run = max(g.maxRun, g.run), 0
		default:
			g.run++
		}
	}
	depth := 0
	for len(open) > 0 {
		depth += closeGroup()
	}
	return depth
}

// parseExpression parses a definition's single expression.
func parseExpression(text string) *ast.Node {
	query := must(Parse("select (" + text + "\n)")).checkedQuery()
	if len(query.TargetList) != 1 || len(query.FromClause) > 0 || query.WhereClause != nil {
		fail(pg.Syntax, "%q is not one expression", text)
	}
	return query.TargetList[0].GetResTarget().Val
}

func stringValues(nodes []*ast.Node) []string {
	return mapSlice(nodes, func(n *ast.Node) string { return n.GetString_().GetSval() })
}

// builtInName returns the name of a function, operator or type, without any pg_catalog prefix.
func builtInName(path []*ast.Node) string {
	return strings.TrimPrefix(strings.Join(stringValues(path), "."), "pg_catalog.")
}

func mapSlice[From, To any](list []From, convert func(From) To) []To {
	converted := slices.Grow([]To(nil), len(list))
	for _, item := range list {
		converted = append(converted, convert(item))
	}
	return converted
}
