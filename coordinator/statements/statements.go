// Package statements is the entry point for SQL. It parses and executes larder's own statements,
// such as CACHE, REFRESH and SHOW, and passes queries to the router.
package statements

import (
	"strings"
	"unicode/utf8"

	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/query/pg"
)

// A Kind is a statement without its names and options.
type Kind string

// The kinds of statement.
const (
	Cache            Kind = "CACHE TABLE"
	Uncache          Kind = "UNCACHE TABLE"
	Progress         Kind = "CACHE PROGRESS"
	ShowCaches       Kind = "SHOW CACHE TABLES"
	UpdatePolicy     Kind = "UPDATE CACHE POLICY"
	DeletePolicy     Kind = "DELETE CACHE POLICY"
	ShowPolicy       Kind = "SHOW CACHE POLICY"
	ShowQueries      Kind = "SHOW QUERY STATISTICS"
	ShowTables       Kind = "SHOW QUERY TABLE STATISTICS"
	DeleteStatistics Kind = "DELETE QUERY STATISTICS"
	Refresh          Kind = "REFRESH CACHE"
	Validate         Kind = "VALIDATE CACHE"
	RunJob           Kind = "RUN JOB"
	ShowJobs         Kind = "SHOW JOBS"
	ClearResults     Kind = "CLEAR RESULT CACHE"
	Explain          Kind = "EXPLAIN"
	Set              Kind = "SET"
	SetTimeZone      Kind = "SET TIME ZONE"
)

// A Statement is one of larder's own statements. Kind determines which fields are set.
type Statement struct {
	Kind Kind
	// Name is a dataset, a glob, a job, a query's hash, a setting or a time zone.
	Name Value
	// Tier is what follows TO or STORAGE, if anything.
	Tier model.Tier
	// Options are those after WITH. They are nil without it.
	Options Options
	// Type is a type of table. It is empty for all.
	Type   model.TableType
	Scans  int64
	Work   model.Work
	NoWait bool
	On     bool // the value of a setting
	// Query is the query of an EXPLAIN, padded with leading spaces as in a Script.
	Query string
}

// A Value is an unquoted name or value, with its position.
type Value struct {
	Text string
	// Position counts characters from 1, as a pg.Error does.
	Position int
}

// Errorf returns an error that points at the value.
func (v Value) Errorf(code, format string, args ...any) error {
	failure := pg.Errorf(code, format, args...)
	failure.Position = v.Position
	return failure
}

// A Script is a sequence of larder's own statements, optionally followed by a query.
type Script struct {
	Statements []Statement
	// Query has the statements replaced by spaces, so that its positions are valid for the whole
	// text.
	Query string
	// Params is the highest n of the statements' $n.
	Params int
}

// Last is the last of the statements.
func (s Script) Last() Statement { return s.Statements[len(s.Statements)-1] }

// IsStatement reports whether sql starts with one of larder's own statements, valid or not. For a
// query it scans only one word.
func IsStatement(sql string) bool {
	scanner := sqltext.NewScanner(sql)
	return startsStatement(scanner.Next(), scanner)
}

func startsStatement(first sqltext.Token, rest sqltext.Scanner) bool {
	switch {
	case first.Kind != sqltext.Word, first.Is("select"):
		return false
	case first.Is("update"):
		return rest.Next().Is("cache") || rest.Next().Is("policy")
	case first.Is("delete"):
		return !rest.Next().Is("from")
	}
	for _, verb := range verbs {
		if first.Is(verb) {
			return true
		}
	}
	return false
}

// RefineSyntaxError returns a more specific error if err rejects sql for its first word or for what
// follows its query. Otherwise it returns err.
func RefineSyntaxError(sql string, err *pg.Error) *pg.Error {
	p := newParser(sql, nil)
	switch {
	case err.Code != pg.Syntax || p.token.Kind != sqltext.Word:
		return err
	case err.Position == p.position():
		return p.newSyntaxError(append([]string{"SELECT"}, verbs...))
	}
	if p.skipStatement(); p.token.Kind != sqltext.Word || (err.Position > 0 && err.Position < p.position()) {
		return err
	}
	failure := pg.Errorf(pg.Syntax, "a request holds larder's own statements and then one query, so nothing can come here; send it by itself")
	failure.Position = p.position()
	return failure
}

// Parse parses a text for which IsStatement is true. param returns the value of $n. If param is
// nil, parameters are counted and their values are not checked. The error is a *pg.Error.
func Parse(sql string, param func(n int) (string, error)) (Script, error) {
	var script Script
	if !utf8.ValidString(sql) || strings.ContainsRune(sql, 0) {
		return script, pg.Errorf(pg.InvalidCharacter, "the statement is not valid UTF-8, or contains a NUL byte")
	}
	p := newParser(sql, param)
	for p.err == nil && startsStatement(p.token, p.scanner) {
		if len(script.Statements) == maxStatements {
			return script, pg.Errorf(pg.TooLarge, "a request can contain at most %d statements", maxStatements)
		}
		script.Statements = append(script.Statements, p.parseStatement())
		if !p.atEndOfStatement() {
			p.failExpected("the end of the statement")
		}
		for p.token.Is(";") {
			p.advance()
		}
	}
	if p.err != nil {
		return script, p.err
	}
	if script.Params = p.paramCount; p.token.Kind != sqltext.End {
		script.Query = p.remainingText()
	}
	return script, nil
}
