package files

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
)

var stringLiteral = regexp.MustCompile(`'[^']*'`)

// mentionsColumn reports whether the condition where has name as a word outside string literals.
func mentionsColumn(where, name string) bool {
	isMatch, _ := regexp.MatchString(`(^|\W)`+regexp.QuoteMeta(name)+`($|\W)`, stringLiteral.ReplaceAllString(where, "''")) // a quoted pattern is valid
	return isMatch
}

// listUnusedColumns returns the excluded columns that q.Where does not read. Their values cannot
// fail a load.
func listUnusedColumns(q sources.Query) []string {
	return slices.DeleteFunc(slices.Clone(q.Exclude), func(name string) bool { return mentionsColumn(strings.ToLower(q.Where), strings.ToLower(name)) })
}

// listShadowed returns the excluded names that equal another of names, ignoring case. DuckDB cannot
// distinguish such columns, so they are omitted from its relations.
func (b *batch) listShadowed(names []string) (shadowed []string) {
	for i, name := range names {
		if slices.Contains(b.excluded, name) && (containsFold(names[:i], name) || containsFold(names[i+1:], name)) {
			shadowed = append(shadowed, name)
		}
	}
	return shadowed
}

// checkCSVNames gives each shadowed column an internal name, and rejects any remaining duplicate.
func (b *batch) checkCSVNames(files []*file) error {
	b.shadowed = nil
	for _, f := range files {
		b.shadowed = append(b.shadowed, b.listShadowed(f.csv.names)...)
	}
	for _, f := range files {
		for i, name := range f.csv.names {
			if slices.Contains(b.shadowed, name) {
				f.csv.names[i] = fmt.Sprint(allowedPrefix, i, " shadowed")
			}
		}
		if err := parts.CheckNames(f.csv.columnNames()); err != nil {
			return fault.Permanentf("%s:%d: two columns have one name; name them all in `names:` (%w)", f.name, f.csv.headerLine, err)
		}
	}
	return nil
}

// project returns the columns that q reads.
func (l *layout) project(q sources.Query) (parts.Schema, error) {
	for _, name := range l.Shadowed {
		if mentionsColumn(q.Where, name) {
			return nil, fault.Permanentf("where: it cannot read the excluded column %q, since another column has that name in a different case", name)
		}
	}
	q.Exclude = slices.DeleteFunc(slices.Clone(q.Exclude), func(name string) bool { return slices.Contains(l.Shadowed, name) })
	return q.Project(l.schema())
}
