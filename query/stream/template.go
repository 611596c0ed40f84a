package stream

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	duck "github.com/duckdb/duckdb-go-bindings"

	"github.com/larder-cache/larder/internal/sqltext"
)

// maxTemplateBytes is the maximum size of a query that is cached as a prepared statement.
const maxTemplateBytes = 16 << 10

// A template is a query whose compared literals are replaced by parameters. DuckDB replans it for
// each execution, with the values as constants, but parses it only once.
type template struct {
	sql    string
	values []string // as they were written
}

var (
	comparisons = []string{" = ", " < ", " > ", " <= ", " >= ", " <> "}
	// listSeparator matches the text between two literals of a list.
	listSeparator = regexp.MustCompile(`^( as [a-z]+\))?, (cast\()?$`)
)

// newTemplate leaves every other literal unchanged, since it may be a column position or a type's
// size.
func newTemplate(query string) template {
	var t template
	sql, copied, inList := make([]byte, 0, len(query)), 0, false
	scanner := sqltext.NewScanner(query)
	for token := scanner.Next(); token.Kind != sqltext.End; token = scanner.Next() {
		if !isBindable(token) || !endsValue(query[token.End():]) {
			continue
		}
		before := strings.TrimSuffix(query[:token.Start], "cast(")
		inList = strings.HasSuffix(before, " in (") || (inList && listSeparator.MatchString(query[copied:token.Start]))
		if !inList && !slices.ContainsFunc(comparisons, func(op string) bool { return strings.HasSuffix(before, op) }) {
			continue
		}
		// Equal literals share one parameter, so that an expression still equals its occurrence in
		// GROUP BY.
		i := slices.Index(t.values, token.Text)
		if i < 0 {
			i, t.values = len(t.values), append(t.values, token.Text)
		}
		sql = strconv.AppendInt(append(append(sql, query[copied:token.Start]...), '$'), int64(i+1), 10)
		copied = token.End()
	}
	t.sql = string(append(sql, query[copied:]...))
	return t
}

func isBindable(token sqltext.Token) bool {
	if token.Kind == sqltext.Number {
		_, err := strconv.ParseInt(token.Text, 10, 32)
		return err == nil
	}
	return token.Kind == sqltext.Text && token.Text[0] == '\''
}

func endsValue(rest string) bool {
	return strings.HasPrefix(rest, ")") || strings.HasPrefix(rest, ",") || strings.HasPrefix(rest, " as ")
}

// bind binds t.values to statement, and reports whether all were accepted.
func (t template) bind(statement duck.PreparedStatement) bool {
	for i, value := range t.values {
		var state duck.State
		if value[0] == '\'' {
			state = duck.BindVarchar(statement, duck.IdxT(i+1), strings.ReplaceAll(value[1:len(value)-1], "''", "'"))
		} else {
			number, _ := strconv.ParseInt(value, 10, 32) // it is bindable
			state = duck.BindInt32(statement, duck.IdxT(i+1), int32(number))
		}
		if state == duck.StateError {
			return false
		}
	}
	return true
}
