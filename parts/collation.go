package parts

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// A Provider is the implementation that defines a collation.
type Provider string

// The providers.
const (
	ProviderLibc    Provider = "libc"
	ProviderICU     Provider = "icu"
	ProviderBuiltIn Provider = "builtin" // PostgreSQL's own
	ProviderMySQL   Provider = "mysql"
	ProviderSQLite  Provider = "sqlite"
	// ProviderConflict marks text that was computed from columns with different collations.
	ProviderConflict Provider = "conflict"
)

// A Collation describes how a source compares a column's text. The zero Collation compares bytes.
// It is not part of a Type, because it does not affect how values are stored.
type Collation struct {
	Provider Provider `json:"provider,omitempty"`
	// Name is the source's name for it, and is empty for a database's default.
	Name string `json:"name,omitempty"`
	// Locale defines the order. CType defines letter case and character classes, where it differs.
	Locale string `json:"locale,omitempty"`
	CType  string `json:"ctype,omitempty"`
	// Nondeterministic is set if different strings can be equal.
	Nondeterministic bool `json:"nondeterministic,omitempty"`
	// ProbeDigest is the DigestProbes of the order in which the source sorts CollationProbes. It
	// distinguishes the C libraries that give one locale name different orders.
	ProbeDigest string `json:"probe_digest,omitempty"`
	// Enum is set for a MySQL enum or set, which compares as text but sorts by its labels.
	Enum *Enum `json:"enum,omitempty"`
}

// An Enum is the declaration of a MySQL enum or set.
type Enum struct {
	Labels []string `json:"labels,omitempty"` // empty if the source does not report them
	IsSet  bool     `json:"is_set,omitempty"`
}

// Collations holds the collations of a dataset's text.
type Collations struct {
	// Default is that of the source's database. It applies to the columns that are not in Columns.
	Default Collation            `json:"default,omitzero"`
	Columns map[string]Collation `json:"columns,omitempty"`
}

// Of returns the collation of the column called name.
func (c Collations) Of(name string) Collation {
	if collation, ok := c.Columns[name]; ok {
		return collation
	}
	return c.Default
}

// Set records the collation of the column called name.
func (c *Collations) Set(name string, collation Collation) {
	if collation == c.Default {
		return
	}
	if c.Columns == nil {
		c.Columns = map[string]Collation{}
	}
	c.Columns[name] = collation
}

// collationProbes must never change, because heads store digests of their order.
var collationProbes = strings.Split("| | a|_x|-x|.x|#x|$x|(x|+x|@x|~x|x_|x-|x.|1|1-1|11|1 2|10|2|a|A|a b|ab|aB|Ab|a-c|a_b|a.b|a/b|a'b|"+
	"aa|az|b|B|ch|cs|cz|d|Dean|de la Cruz|dz|e|gy|h|i|I|ij|j|k|ll|lz|n|ng|nz|o|oe|s|ss|sz|t|th|u|ue|v|va|w|wa|vb|x|y|z|Z|Zoe|"+
	"á|à|â|ä|å|ã|æ|ç|č|ð|é|è|Émile|ę|ı|İ|í|ł|ñ|ó|ö|ø|ő|œ|ř|š|ß|þ|ú|ü|ý|ž|cote|coté|côte|côté|α|Ω|а|Б|е|ё|і|я|א|ا|中|国|一", "|")

// CollationProbes returns strings whose order differs between locales and between C libraries.
// asciiOnly selects those that every encoding can represent.
func CollationProbes(asciiOnly bool) []string {
	return slices.DeleteFunc(slices.Clone(collationProbes), func(probe string) bool {
		return asciiOnly && utf8.RuneCountInString(probe) != len(probe)
	})
}

// DigestProbes identifies an order of CollationProbes.
func DigestProbes(sorted []string) string {
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(strings.Join(sorted, "|"))))
}
