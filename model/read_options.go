package model

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/text/encoding/htmlindex"
)

// ReadOptions holds the mapping settings that apply only to some kinds of source.
type ReadOptions struct {
	FileOptions

	// DependsOn names the lake caches that a Spark source's SQL reads.
	DependsOn []string `json:"depends_on,omitempty"`
	// ReadBy is the column by whose ranges a jdbc: source is read in parallel.
	ReadBy string `json:"read_by,omitempty"`
	// RowSecurity accepts that PostgreSQL's policies hide rows from larder's role.
	RowSecurity bool `json:"row_security,omitempty"`
}

// FileOptions override what is inferred from files.
type FileOptions struct {
	Format  string            `json:"format,omitempty"`
	Columns map[string]string `json:"columns,omitempty"` // types, by name; also for SQLite

	Encoding   string   `json:"encoding,omitempty"`
	Delimiter  string   `json:"delimiter,omitempty"`
	Quote      string   `json:"quote,omitempty"`
	Escape     string   `json:"escape,omitempty"`
	Skip       *int     `json:"skip,omitempty"` // lines above the header
	Header     *bool    `json:"header,omitempty"`
	Units      *bool    `json:"units,omitempty"`  // whether the row below the header holds units
	Totals     *bool    `json:"totals,omitempty"` // whether the last row sums up the others
	Names      []string `json:"names,omitempty"`  // column names that override the header
	Nulls      []string `json:"nulls,omitempty"`
	Decimal    string   `json:"decimal,omitempty"`
	DateFormat string   `json:"date_format,omitempty"`
}

// The formats of files.
const (
	CSV       = "csv"
	JSONLines = "jsonl"
	Parquet   = "parquet"
)

// Separator returns the delimiter, which may be written tab or \t.
func (o FileOptions) Separator() string {
	if o.Delimiter == `\t` || strings.EqualFold(o.Delimiter, "tab") {
		return "\t"
	}
	return o.Delimiter
}

// fingerprintParts returns nil if no file option is set, so that other datasets' fingerprints are
// unaffected.
func (r ReadOptions) fingerprintParts() []string {
	if reflect.ValueOf(r.FileOptions).IsZero() {
		return nil
	}
	text, _ := json.Marshal(r.FileOptions) // FileOptions is always serializable
	return []string{string(text)}
}

func (c *checker) checkReadOptions(path string, m Mapping) {
	source, exists := c.Sources[m.Source]
	kind := SourceKind(source.URL)
	requireKind := func(key, what string, kinds ...string) {
		if c.hasKey(path+"."+key) && exists && !needsExpansion(source.URL) && !slices.Contains(kinds, kind) {
			c.report(path+"."+key, "is only for %s, and %s is not one", what, m.Source)
		}
	}
	for key := range KeysOf(reflect.TypeFor[FileOptions]()) {
		if key == "columns" {
			requireKind(key, "a source of files or a SQLite source", KindFiles, SchemeSQLite)
		} else {
			requireKind(key, "a source of files", KindFiles)
		}
	}
	requireKind("depends_on", "a Spark source", SchemeSpark)
	requireKind("row_security", "a PostgreSQL source", SchemePostgres)
	requireKind("read_by", "a jdbc: source", SchemeJDBC)
	if kind == KindFiles && m.SQL != "" {
		c.report(path+".sql", "files take `table:`, a name or a glob; put the SQL in a view that reads this mapping")
	}
	for name, declared := range m.Columns {
		t, err := ParseColumnType(declared)
		if c.reportErr(path+".columns."+name, err); t.Unit != 0 && kind == KindFiles {
			c.report(path+".columns."+name, "%s is only for a SQLite source; convert the number with to_timestamp() in a view", declared)
		}
	}
	c.checkFileOptions(path, m.FileOptions)
}

func (c *checker) checkFileOptions(path string, o FileOptions) {
	if o.Format != "" {
		c.reportErr(path+".format", checkOneOf(o.Format, keyChoices["FileOptions.format"]))
	}
	if _, err := htmlindex.Get(o.Encoding); err != nil && o.Encoding != "" {
		c.report(path+".encoding", "no encoding %q; write one such as utf-8, utf-16, windows-1252 or shift_jis", o.Encoding)
	}
	for key, character := range map[string]string{"delimiter": o.Separator(), "quote": o.Quote, "escape": o.Escape} {
		if c.hasKey(path+"."+key) && (len(character) != 1 || character == "\n" || character == "\r") && (key != "quote" || character != "none") {
			c.report(path+"."+key, `must be one ASCII character in quotes, such as ";"`)
		}
	}
	if c.hasKey(path+".decimal") && o.Decimal != "." && o.Decimal != "," {
		c.report(path+".decimal", `must be "." or ","`)
	}
	if o.DateFormat != "" && !strings.Contains(o.DateFormat, "%") {
		c.report(path+".date_format", `is written with %%, as in "%%d/%%m/%%Y" or "%%m/%%d/%%y"`)
	}
}

// checkSpark checks the settings that tie a jdbc: source to a Spark source.
func (c *checker) checkSpark(path string, source Source) {
	kind := SourceKind(source.URL)
	switch {
	case kind == SchemeJDBC && source.Spark == "":
		c.report(path+".spark", "is missing; a jdbc: source is read through Spark, so name a source with an sc:// URL")
	case source.Spark != "" && source.CachesAll():
		c.report(path+".cache", "a jdbc: source cannot be cached whole; name each table in a mapping, as `larder init` does")
	case kind != SchemeJDBC && kind != "" && (source.Spark != "" || source.Driver != ""):
		c.report(path+".url", "must start with jdbc: in a source with `spark:` or `driver:`")
	case source.Spark != "" && c.checkSource(path+".spark", source.Spark):
		if sparkKind := SourceKind(c.Sources[source.Spark].URL); sparkKind != SchemeSpark && sparkKind != "" {
			c.report(path+".spark", "%s is not a Spark source, whose URL starts with sc://", source.Spark)
		}
	}
}

// checkDependsOn checks that Spark will find a mapping's inputs in storage.
func (c *checker) checkDependsOn() {
	for name, m := range c.Mappings {
		for i, input := range m.DependsOn {
			if dataset, err := c.Dataset(input); err == nil && (dataset.Cache == nil || dataset.Cache.Tier != Lake) {
				c.report(fmt.Sprintf("mappings.%s.depends_on[%d]", name, i), "Spark reads only the lake tier; give %s `cache: {tier: lake}`", input)
			}
		}
	}
}
