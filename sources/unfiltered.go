package sources

import (
	"regexp"
	"slices"
	"strings"
)

// sqlToken matches a comment, a quoted text or name, a word, or one other character.
var sqlToken = regexp.MustCompile(`(?s)--[^\n]*|/\*.*?\*/|'[^']*'|"[^"]*"|` + "`[^`]*`" + `|[\pL_][\pL\pN_$]*|\S`)

// multiRowKeywords are the keywords with which one result row may depend on several input rows.
var multiRowKeywords = []string{
	"join", "group", "having", "distinct", "over", "window", "union", "intersect", "except",
	"limit", "offset", "fetch", "lateral", "tablesample", "with", "select",
	"count", "sum", "avg", "min", "max", "array_agg", "string_agg", "group_concat", "bool_and", "bool_or",
}

// Statement returns q.SQL without trailing semicolons and comments, so that it can be enclosed in
// parentheses.
func (q Query) Statement() string {
	for _, span := range slices.Backward(sqlToken.FindAllStringIndex(q.SQL, -1)) {
		switch token := q.SQL[span[0]:span[1]]; {
		case token == ";":
			q.SQL = q.SQL[:span[0]]
		case !strings.HasPrefix(token, "--") && !strings.HasPrefix(token, "/*"):
			return q.SQL
		}
	}
	return q.SQL
}

// Unfiltered returns q without its filter, which selects soft-deleted rows too. It reports false
// for SQL in which a result row does not map to one row of one table, or whose quoting differs
// between dialects.
func (q Query) Unfiltered() (Query, bool) {
	q.Where = ""
	if q.SQL == "" {
		return q, true
	}
	depth, clause, whereOffset := 0, "", len(q.SQL)
	for _, span := range sqlToken.FindAllStringIndex(q.SQL, -1) {
		token := strings.ToLower(q.SQL[span[0]:span[1]])
		switch {
		case strings.HasPrefix(token, "--"), strings.HasPrefix(token, "/*") && strings.Count(token, "/*") == 1:
		case clause == "":
			if clause = token; token != "select" {
				return q, false
			}
		case token == "$", token == "#", strings.HasPrefix(token, "/*"), strings.HasSuffix(token, `\'`):
			return q, false
		case clause == "from" && (token == "," || token == "("):
			return q, false
		case token == "(":
			depth++
		case token == ")":
			depth--
		case clause == "where" && depth > 0: // A subquery there only filters.
		case slices.Contains(multiRowKeywords, token):
			return q, false
		case depth == 0 && clause == "select" && token == "from":
			clause = token
		case depth == 0 && clause == "from" && (token == "where" || token == "order"):
			if clause = "where"; token == "where" {
				whereOffset = span[0]
			}
		}
	}
	q.SQL = q.SQL[:whereOffset]
	return q, clause == "from" || clause == "where"
}
