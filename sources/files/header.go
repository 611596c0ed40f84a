package files

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/model"
)

// DuckDB's dialect detection is not used: given one malformed row, it may drop the preceding rows
// or parse the whole file as one column.
const (
	headRecords  = 100
	headBytes    = 1 << 20
	maxTitleRows = 10
	maxColumns   = 10_000
	notUTF8      = "is not UTF-8; name its encoding, as in `encoding: windows-1252`"
)

var (
	delimiters   = []byte{'\t', ';', '|', ','} // ordered from least to most common in text
	valuePattern = regexp.MustCompile(`^[-+]?\d[\d.,:/ TZ+-]*$`)
)

// detectDialect finds the delimiter and header of a CSV file, unless o specifies them.
func detectDialect(f *file, o model.FileOptions) (*dialect, error) {
	base := dialect{quote: cmp.Or(o.Quote, `"`)[0], escape: cmp.Or(o.Escape, o.Quote, `"`)[0]}
	if o.Quote == "none" {
		base.quote, base.escape = 0, 0
	}
	choices := delimiters
	if o.Delimiter != "" {
		choices = []byte(o.Separator())
	}
	var best fileHead
	for i, delimiter := range choices {
		base.delimiter = delimiter
		h, err := readHead(f, base, o)
		if err != nil {
			return nil, err
		}
		// A single-column file is parsed as comma-delimited, so that an unquoted comma is an error.
		if i == 0 || h.score > best.score || best.score == 0 {
			best = h
		}
	}
	return best.buildDialect(f.name, o)
}

// A fileHead is the start of a file, parsed with one delimiter.
type fileHead struct {
	baseDialect dialect
	records     []record
	first       int // the index of the header, or of the first row of a file without one
	score       int // the number of records as wide as records[first]; 0 for a single column
}

func readHead(f *file, d dialect, o model.FileOptions) (fileHead, error) {
	h := fileHead{baseDialect: d}
	for r, err := range d.readRecords(f.path, headBytes) {
		if err != nil {
			return h, err
		}
		if o.Skip != nil && r.line <= *o.Skip || len(h.records) == h.first && r.nonBlankCount() == 0 {
			h.first++
		}
		if h.records = append(h.records, r); len(h.records) >= h.first+headRecords {
			break
		}
	}
	if o.Skip == nil && (o.Header == nil || *o.Header) {
		h.first += countTitleRows(h.records[h.first:])
	}
	if h.first < len(h.records) && len(h.records[h.first].fields) > 1 {
		for _, r := range h.records[h.first:] {
			if len(r.fields) == len(h.records[h.first].fields) && r.problem == "" {
				h.score++
			}
		}
	}
	return h, nil
}

// countTitleRows counts the records before a header: those that are blank or have one or two
// leading non-empty fields, if a clearly wider table follows them.
func countTitleRows(records []record) int {
	titles := 0
	for i, r := range records {
		if r.nonBlankCount() == 0 {
			continue
		}
		if !isTitle(r, records[i+1:]) {
			if i > 0 && len(r.fields) < 2 {
				return 0
			}
			return i
		}
		if titles++; titles > maxTitleRows {
			break
		}
	}
	return 0
}

func isTitle(r record, below []record) bool {
	first := strings.TrimSpace(r.fields[0])
	if strings.EqualFold(first, "sep=") || strings.HasPrefix(first, "# ") {
		return true
	}
	wider := 0
	for _, other := range below {
		if other.nonBlankCount() >= 2*r.nonBlankCount() && r.nonBlankCount() <= 2 {
			wider++
		}
	}
	return first != "" && wider >= 2 // a header and a row
}

func (h fileHead) buildDialect(name string, o model.FileOptions) (*dialect, error) {
	if h.first >= len(h.records) {
		return nil, fault.Permanentf("%s has no rows, not even a header", name)
	}
	d, top, hasHeader := h.baseDialect, h.records[h.first], o.Header == nil || *o.Header
	whole := strings.Join(top.fields, "")
	switch {
	case !utf8.ValidString(whole) || strings.ContainsRune(whole, 0):
		return nil, errorAt(name, top.line, notUTF8)
	case top.problem != "":
		return nil, errorAt(name, top.line, top.problem)
	case len(top.fields) > maxColumns:
		return nil, errorAt(name, top.line, "has more than 10,000 columns")
	case o.Names != nil && len(o.Names) != len(top.fields):
		return nil, fault.Permanentf("%s:%d: has %d fields, and `names:` has %d", name, top.line, len(top.fields), len(o.Names))
	}
	d.skip, d.headerLine, d.names = h.first, top.line, make([]string, len(top.fields))
	if hasHeader {
		d.skip++
		d.padded = len(top.fields) > 1 && !slices.ContainsFunc(top.fields[1:], func(field string) bool { return !strings.HasPrefix(field, " ") })
		for i, field := range top.fields {
			if d.names[i] = strings.TrimSpace(field); o.Header == nil && valuePattern.MatchString(d.names[i]) {
				return nil, fault.Permanentf("%s:%d: %q looks like a value, not a column's name; set `header: true` if this line is the header, "+
					"`header: false` if there is none, or `skip:` to the number of lines above it", name, top.line, field)
			}
		}
	}
	switch below := h.records[d.skip:]; {
	case o.Units == nil && hasHeader && startsWithUnits(below, o.Nulls):
		return nil, errorAt(name, below[0].line, "looks like a row of units; set `units: true` to exclude it, or `units: false` to include it")
	case o.Units != nil && *o.Units && len(below) > 0:
		d.skip++
	}
	d.mixedLineEndings = slices.ContainsFunc(h.records[:min(d.skip+1, len(h.records))], func(r record) bool {
		return r.lineEnding != h.records[0].lineEnding && r.lineEnding != "" || r.problem != "" || strings.ContainsAny(strings.Join(r.fields, ""), "\r\n")
	})
	if o.Names != nil {
		d.names = slices.Clone(o.Names)
	}
	return &d, nil
}

// columnNames returns the names, with column1 and so on for those that the header lacks.
func (d dialect) columnNames() []string {
	names := slices.Clone(d.names)
	for i, name := range names {
		names[i] = cmp.Or(name, "column"+strconv.Itoa(i+1))
	}
	return names
}

func errorAt(file string, line int, problem string) error {
	return fault.Permanentf("%s:%d: %s", file, line, problem)
}
