package propose

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/model/config"
)

// The first line gives editors the schema that init writes next to the file.
const heading = "# yaml-language-server: $schema=./" + config.SchemaFile + `
#
# Proposed by "larder init" from the source's sizes, columns and indexes.
# Delete the mappings that you do not need, check the others, and then:
#
#   larder plan             shows what this file asks for
#   larder refresh --all    loads every cache
#   larder serve            refreshes them and serves SQL

`

const schedule = `
jobs:
  nightly:  # runs under "larder serve"
    schedule: daily
    refresh: ["*"]
`

// Cluster names the Spark source through which a proposed jdbc: source is read.
const Cluster = "spark_cluster"

// RenderFile returns a larder.yaml for the source. url, and sparkURL for a jdbc: source, are
// written as given. variables are the environment variables that replace their passwords.
func (s Source) RenderFile(url, sparkURL string, variables []string) string {
	var mappings, skipped strings.Builder
	for _, t := range s.Tables {
		if t.Error != "" {
			skipped.WriteString("\n" + formatComment(t.Table+" is left out: "+t.Error))
		} else {
			mappings.WriteString("\n" + t.renderMapping(s.Name))
		}
	}
	text := heading + "sources:\n  " + formatScalar(s.Name) + ":\n"
	if len(variables) > 0 {
		text += "    " + formatComment("Set "+strings.Join(variables, " and ")+" in the environment of the larder that connects.")
	}
	text += "    url: " + formatScalar(url) + "\n"
	if sparkURL != "" {
		text += "    spark: " + Cluster + "\n  " + Cluster + ":\n    url: " + formatScalar(sparkURL) + "\n"
	}
	if mappings.Len() > 0 {
		text += "\nmappings:" + mappings.String() + schedule
	}
	return text + skipped.String()
}

func (t *Table) renderMapping(source string) string {
	var b strings.Builder
	line := func(format string, args ...any) { b.WriteString("  " + fmt.Sprintf(format, args...) + "\n") }
	for sentence := range strings.SplitAfterSeq(t.formatSize()+t.Reason, ". ") {
		b.WriteString("  " + formatComment(sentence))
	}
	line("%s:", formatScalar(t.Name))
	line("  source: %s", formatScalar(source))
	line("  table: %s", formatScalar(t.Table))
	if len(t.Key) > 0 {
		line("  key: [%s]", joinFormatted(t.Key, formatScalar))
	}
	cache := fmt.Sprintf("tier: %s, refresh: %s", t.Tier, t.Refresh)
	switch t.Refresh {
	case model.CDC:
		cache += ", watermark: " + formatScalar(t.Column)
	case model.Partitions:
		cache += fmt.Sprintf(", partition: {column: %s, by: month}, window: %s", formatScalar(t.Column), window)
		if len(t.Key) > 0 {
			cache += ", validate: weekly"
		}
	}
	line("  cache: {%s}", cache)
	if len(t.Relationships) > 0 {
		line("  relationships:")
	}
	for _, name := range slices.Sorted(maps.Keys(t.Relationships)) {
		r := t.Relationships[name]
		pair := func(own string) string { return formatScalar(own) + ": " + formatScalar(r.Join[own]) }
		line("    %s: {to: %s, join: {%s}}", formatScalar(name), formatScalar(r.To), joinFormatted(slices.Sorted(maps.Keys(r.Join)), pair))
	}
	return b.String()
}

func (t *Table) formatSize() string {
	switch {
	case t.Rows >= 0 && t.Bytes >= 0:
		return fmt.Sprintf("About %s %s, %s. ", humanize.Comma(t.Rows), english.PluralWord(int(t.Rows), "row", ""), humanize.IBytes(uint64(t.Bytes)))
	case t.Bytes >= 0:
		return humanize.IBytes(uint64(t.Bytes)) + ". "
	}
	return ""
}

func joinFormatted(items []string, write func(string) string) string {
	written := make([]string, len(items))
	for i, item := range items {
		written[i] = write(item)
	}
	return strings.Join(written, ", ")
}

var (
	plainScalar = regexp.MustCompile(`^[A-Za-z_][\w.]*$`)
	yamlWord    = regexp.MustCompile(`(?i)^(?:y|n|yes|no|on|off|true|false|null)$`)
)

// formatScalar formats text as a YAML scalar. YAML's escapes are a superset of Go's.
func formatScalar(text string) string {
	if plainScalar.MatchString(text) && !yamlWord.MatchString(text) {
		return text
	}
	return strconv.Quote(text)
}

// formatComment formats text as a one-line comment, so that a name in it cannot inject YAML.
func formatComment(text string) string {
	return "# " + strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ") + "\n"
}
