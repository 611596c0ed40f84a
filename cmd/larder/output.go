package main

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"

	"github.com/larder-cache/larder/model"
)

// print writes result as JSON if --json is set, and otherwise calls text.
func (a *app) print(result any, text func()) error {
	if !a.json {
		text()
		return nil
	}
	encoder := json.NewEncoder(a.stdout)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

// printf writes human-readable results to stdout. A write error cannot be reported, so it is
// ignored.
func (a *app) printf(format string, args ...any) { _, _ = fmt.Fprintf(a.stdout, format, args...) }

// notef writes a diagnostic line to stderr.
func (a *app) notef(format string, args ...any) { _, _ = fmt.Fprintf(a.stderr, format+"\n", args...) }

// printTable writes rows under their column headers, or emptyMessage if there are no rows.
func (a *app) printTable(columns []column, rows [][]string, emptyMessage string) {
	if len(rows) == 0 {
		a.notef("%s", emptyMessage)
		return
	}
	_ = (&table{columns: columns, rows: rows, coloured: supportsColour(a.stdout)}).flush(a.stdout) // as printf
}

// escapeControls escapes control characters, which could break a line or control the terminal.
func escapeControls(text string) string {
	if !strings.ContainsFunc(text, unicode.IsControl) {
		return text
	}
	var escaped strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) {
			escaped.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}

func formatNumber(n int64) string { return humanize.Comma(n) }

func formatSize(bytes int64) string { return humanize.IBytes(uint64(max(0, bytes))) }

func formatCount[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return formatNumber(int64(n)) + " " + noun
}

func orEmpty[T ~string](text *T) string {
	if text == nil {
		return ""
	}
	return string(*text)
}

// formatRelativeTime formats t relative to the current time.
func formatRelativeTime(t *time.Time) string {
	if t == nil {
		return "-"
	}
	return humanize.Time(*t)
}

func formatDuration(run model.Run) string {
	if run.StartedAt == nil || run.FinishedAt == nil {
		return "-"
	}
	elapsed := run.FinishedAt.Sub(*run.StartedAt)
	if elapsed < time.Second {
		return elapsed.Round(time.Millisecond).String()
	}
	return elapsed.Round(100 * time.Millisecond).String()
}
