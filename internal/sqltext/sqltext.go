// Package sqltext quotes identifiers and string literals in standard SQL, as PostgreSQL, SQLite and
// DuckDB parse it.
package sqltext

import "strings"

// Name quotes an identifier. Several are joined into a qualified name.
func Name(path ...string) string {
	return quoteAndJoin(path, `"`, ".")
}

// Names quotes identifiers as a comma-separated list.
func Names(names []string) string {
	return quoteAndJoin(names, `"`, ", ")
}

// String quotes text as a literal.
func String(text string) string {
	return quoteAndJoin([]string{text}, "'", "")
}

// Strings quotes texts as a comma-separated list of literals.
func Strings(texts []string) string {
	return quoteAndJoin(texts, "'", ", ")
}

func quoteAndJoin(items []string, quote, separator string) string {
	quoted := make([]string, len(items))
	for i, item := range items {
		quoted[i] = quote + strings.ReplaceAll(item, quote, quote+quote) + quote
	}
	return strings.Join(quoted, separator)
}
