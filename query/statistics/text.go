package statistics

import (
	"strings"

	"github.com/larder-cache/larder/internal/sqltext"
)

// maxTextBytes is how many bytes of a query are stored.
const maxTextBytes = 2000

// placeholder replaces a literal or a parameter, or a list of them.
const placeholder = "?"

// forEachToken calls yield for each token of sql, with values replaced by placeholder, until yield
// returns false. spaced is set if whitespace or a comment precedes the token.
func forEachToken(sql string, yield func(token sqltext.Token, spaced bool) bool) {
	scanner := sqltext.NewScanner(sql)
	var last sqltext.Token
	ordinals := false // in a list after BY, in which a small number names a column
	for token, end := scanner.Next(), 0; token.Kind != sqltext.End; token = scanner.Next() {
		spaced := token.Start > end
		end = token.End()
		switch {
		case token.Kind == sqltext.Number && ordinals && len(token.Text) <= 2 && (last.Is("by") || last.Is(",")):
		case isValue(token):
			token.Kind, token.Text = sqltext.Text, placeholder
			// Lists of any length normalize to the same query.
			for ahead := scanner; ahead.Next().Is(","); scanner = ahead {
				next := ahead.Next()
				if !isValue(next) {
					break
				}
				end = next.End()
			}
		case token.Is(";"):
			continue
		case token.Is("by"):
			ordinals = true
		case token.Is("("), token.Is(")"), token.Is("["), token.Is("select"):
			ordinals = false
		}
		if last = token; !yield(token, spaced) {
			return
		}
	}
}

func isValue(token sqltext.Token) bool {
	return token.Kind == sqltext.Text || token.Kind == sqltext.Number || token.Kind == sqltext.Parameter || token.Kind == sqltext.Unclosed
}

// hashQuery is FNV-1a over the tokens, inlined so that it needs no buffer. Queries that differ only
// in values, whitespace, comments and the case of words have the same hash.
func hashQuery(sql string) uint64 {
	const basis, prime = 14695981039346656037, 1099511628211
	hash := uint64(basis)
	forEachToken(sql, func(token sqltext.Token, _ bool) bool {
		for i := range len(token.Text) {
			c := token.Text[i]
			if token.Kind == sqltext.Word && 'A' <= c && c <= 'Z' {
				c += 'a' - 'A'
			}
			hash = (hash ^ uint64(c)) * prime
		}
		hash *= prime // a zero byte after each token
		return true
	})
	return hash
}

// redactQuery returns sql without its values and comments, which may contain secrets.
func redactQuery(sql string) string {
	var text strings.Builder
	forEachToken(sql, func(token sqltext.Token, spaced bool) bool {
		if spaced && text.Len() > 0 {
			text.WriteByte(' ')
		}
		text.WriteString(token.Text)
		return text.Len() <= maxTextBytes
	})
	if text.Len() > maxTextBytes {
		return strings.ToValidUTF8(text.String()[:maxTextBytes], "") + "…"
	}
	return text.String()
}
