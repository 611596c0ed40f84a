package mysql

import (
	"regexp"
	"strings"

	"github.com/larder-cache/larder/parts"
)

var (
	labelPattern   = regexp.MustCompile(`(?s)'((?:[^'\\]|''|\\.)*)'`)
	labelUnescaper = strings.NewReplacer(`''`, `'`, `\\`, `\`, `\n`, "\n", `\r`, "\r", `\0`, "\x00")
)

// parseLabels returns the labels in a column type such as enum('a','b').
func parseLabels(columnType string) (labels []string) {
	for _, match := range labelPattern.FindAllStringSubmatch(columnType, -1) {
		labels = append(labels, labelUnescaper.Replace(match[1]))
	}
	return labels
}

// describeCollation returns the column's collation, or the zero Collation if the server compares its
// bytes.
func (c column) describeCollation() parts.Collation {
	if !c.isString() || c.collation == "" || c.declared == "uuid" || strings.HasPrefix(c.declared, "inet") {
		return parts.Collation{}
	}
	// Most binary collations ignore trailing spaces.
	isExact := strings.HasSuffix(c.collation, "_nopad_bin") || strings.HasSuffix(c.collation, "_0900_bin")
	collation := parts.Collation{Provider: parts.ProviderMySQL, Name: c.collation, Locale: c.collation, Nondeterministic: !isExact}
	if c.field.HasLabels {
		collation.Enum = &parts.Enum{Labels: c.labels, IsSet: c.declared == "set"}
	}
	return collation
}

// equivalenceSQL returns the condition that the column equals one of values under its collation.
func (c column) equivalenceSQL(values []string) string {
	literals := make([]string, len(values))
	for i, value := range values {
		literals[i] = c.collatedLiteral(value)
	}
	return quoteName(c.Name) + " in (" + strings.Join(literals, ",") + ")"
}
