package match

import (
	"strconv"
	"strings"
)

// Replace calls replacer at each token of sql, and replaces length bytes with replacement where
// length is not 0. It never looks inside a quoted name or value.
func Replace(sql string, replacer func(rest string) (length int, replacement string)) string {
	var out strings.Builder
	copied := 0
	for i := 0; i < len(sql); {
		if sql[i] == ' ' {
			i++
			continue
		}
		length, replacement := replacer(sql[i:])
		if length == 0 {
			i += len(Token(sql[i:]))
			continue
		}
		out.WriteString(sql[copied:i])
		out.WriteString(replacement)
		i += length
		copied = i
	}
	if copied == 0 {
		return sql
	}
	return out.String() + sql[copied:]
}

// Token returns the word, quoted text or single symbol with which sql starts.
func Token(sql string) string {
	end := 1
	switch first := sql[0]; {
	case first == '"' || first == '\'':
		for ; end < len(sql); end++ {
			if sql[end] != first {
				continue
			}
			if end++; end == len(sql) || sql[end] != first {
				break
			}
		}
	case isWord(first):
		for end < len(sql) && isWord(sql[end]) {
			end++
		}
	}
	return sql[:end]
}

func isWord(c byte) bool {
	return c == '_' || c >= 0x80 || (c >= '0' && c <= '9') || (c|0x20 >= 'a' && c|0x20 <= 'z')
}

// Numbered reports whether token is prefix followed by a number, as aliases are.
func Numbered(token string, prefix byte) bool {
	return len(token) > 1 && token[0] == prefix && strings.Trim(token[1:], "0123456789") == ""
}

// Reference returns the column, such as s1."total", with which sql starts, if its table's alias
// starts with prefix.
func Reference(sql string, prefix byte) string {
	if sql[0] != prefix {
		return ""
	}
	alias := Token(sql)
	if !Numbered(alias, prefix) || len(sql) < len(alias)+2 || sql[len(alias)] != '.' {
		return ""
	}
	return sql[:len(alias)+1+len(Token(sql[len(alias)+1:]))]
}

// References lists the columns of a shape's FROM that sql reads.
func References(sql string) (found []string) {
	Replace(sql, func(rest string) (int, string) {
		if column := Reference(rest, 's'); column != "" {
			found = append(found, column)
		}
		return 0, ""
	})
	return found
}

// StartsWith reports whether sql starts with expression as a complete expression.
func StartsWith(sql, expression string) bool {
	rest, ok := strings.CutPrefix(sql, expression)
	if !ok || expression == "" {
		return false
	}
	if rest == "" {
		return true
	}
	last := expression[len(expression)-1]
	tokenContinues := (isWord(last) && isWord(rest[0])) || ((last == '"' || last == '\'') && rest[0] == last)
	return !tokenContinues && !strings.HasPrefix(rest, " over (") && !strings.HasPrefix(rest, " filter (")
}

// replaceExpression replaces each occurrence of the expression old in sql with replacement.
func replaceExpression(sql, old, replacement string) string {
	return Replace(sql, func(rest string) (int, string) {
		if StartsWith(rest, old) {
			return len(old), "(" + replacement + ")"
		}
		return 0, ""
	})
}

// ColumnName returns the name of the stored column at index i.
func ColumnName(i int) string { return "c" + strconv.Itoa(i+1) }

// formatExpression formats an expression for messages: without aliases, and truncated.
func formatExpression(sql string) string {
	const maxLength = 120
	sql = Replace(sql, func(rest string) (int, string) {
		column := Reference(rest, 's')
		_, name, _ := strings.Cut(column, ".")
		return len(column), strings.Trim(name, `"`)
	})
	if len(sql) > maxLength {
		return strings.ToValidUTF8(sql[:maxLength], "") + "…"
	}
	return sql
}

// ReferencedName returns the name of the column that reference reads.
func ReferencedName(reference string) string {
	_, name, _ := strings.Cut(reference, ".")
	if unquoted, ok := strings.CutPrefix(name, `"`); ok {
		return strings.ReplaceAll(unquoted[:len(unquoted)-1], `""`, `"`)
	}
	return name
}
