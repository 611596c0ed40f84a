// Package collate reproduces the collations of sources in the engine.
//
// Text is stored as the source sent it. A comparison under a collation is translated to a comparison
// of keys, which DuckDB compares as bytes. A key is an ordinary SQL expression of the text, so the
// result cache, projections and cubes need no knowledge of collations, and no zone map or pushed
// filter, which are in byte order, applies to it. Under a deterministic collation equality needs no
// key at all.
//
// ICU's keys come from DuckDB. Those of glibc and MySQL are computed here from weight tables, the
// common ones of which are embedded so that they do not depend on the host. For any collation
// without a key the functions return an error, and never another order.
package collate

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
)

// ErrIndeterminate is returned for text that was computed from columns with different collations.
var ErrIndeterminate = errors.New("could not determine which collation to use")

// SortKeySQL returns an expression that sorts as text, an SQL expression, does under c. It returns
// text itself if c is the byte order.
func SortKeySQL(c parts.Collation, text string) (string, error) {
	return TopKeySQL(c, text, 0)
}

// TopKeySQL is SortKeySQL for the first key of an ORDER BY that retains only the first rowCount of
// all its input rows, or the last -rowCount. The key may be inexact for the other rows. A rowCount of
// 0 retains every row.
func TopKeySQL(c parts.Collation, text string, rowCount int) (key string, err error) {
	var table string
	switch c.Provider {
	case "", parts.ProviderBuiltIn:
		return text, nil
	case parts.ProviderConflict:
		return "", fmt.Errorf("%w, of %s; choose one with a COLLATE clause", ErrIndeterminate, c.Name)
	case parts.ProviderICU:
		key, err = icuKeySQL(c, text)
	case parts.ProviderSQLite:
		key, err = sqliteKeySQL(c, text)
	case parts.ProviderMySQL:
		table, err = findMySQLTable(c.Locale)
	case parts.ProviderLibc:
		table, err = findLibcTable(c)
	default:
		err = fmt.Errorf("its provider %q is unknown", c.Provider)
	}
	switch {
	case err != nil:
		return "", fmt.Errorf(`collation %q cannot be reproduced: %w; add COLLATE "C" to compare bytes, or another collation such as COLLATE "und-x-icu"`,
			cmp.Or(c.Name, c.Locale), err)
	case key != "":
		return key, nil
	case table == byteOrder:
		return text, nil
	case rowCount != 0 && max(rowCount, -rowCount) <= maxTopRows:
		return fmt.Sprintf("larder_top_key(%s, %s, %d)", text, sqltext.String(table), rowCount), nil
	}
	return "larder_sort_key(" + text + ", " + sqltext.String(table) + ")", nil
}

// EqualityKeySQL returns an expression that has one value for all text that is equal under c.
func EqualityKeySQL(c parts.Collation, text string) (string, error) {
	switch {
	case !c.Nondeterministic:
		return text, nil
	case c.Provider == parts.ProviderMySQL && strings.HasSuffix(c.Locale, "_bin"):
		return trimSpacesSQL(text), nil
	}
	return SortKeySQL(c, text)
}

func trimSpacesSQL(text string) string { return "rtrim(" + text + ", ' ')" }

func sqliteKeySQL(c parts.Collation, text string) (string, error) {
	switch c.Locale {
	case "nocase":
		return ChangeCaseSQL(Lower, ASCIICase, text), nil
	case "rtrim":
		return trimSpacesSQL(text), nil
	}
	return "", errors.New("the application that wrote the file defines it")
}

// Find returns the collation that PostgreSQL predefines under name.
func Find(name string) (parts.Collation, bool) {
	c := parts.Collation{Provider: parts.ProviderLibc, Name: name, Locale: name}
	switch tag, isICU := strings.CutSuffix(name, "-x-icu"); {
	case isICU:
		c.Provider, c.Locale = parts.ProviderICU, tag
	case name == "unicode":
		c.Provider, c.Locale = parts.ProviderICU, "und"
	case name == "ucs_basic":
		c.Locale = "C"
	case name == "pg_c_utf8":
		c.Provider, c.Locale = parts.ProviderBuiltIn, "C.UTF-8"
	case name == "pg_unicode_fast":
		c.Provider, c.Locale = parts.ProviderBuiltIn, fullCaseBuiltInLocale
	case !isByteOrderLocale(name) && !libcLocalePattern.MatchString(name):
		return c, false
	}
	return c, true
}
