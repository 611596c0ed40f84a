package main

import (
	"bufio"
	"io"
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

// maxPadding prevents one huge value from widening every row.
const maxPadding = 120

// A column is a table's column header. Numeric columns are right-aligned.
type column struct {
	name    string
	numeric bool
}

// A table aligns rows. It can be flushed repeatedly to bound memory; its columns then widen as
// needed.
type table struct {
	columns []column
	rows    [][]string
	widths  []int
	// coloured is for larder's own tables, on a terminal.
	coloured bool
}

func (t *table) flush(w io.Writer) error {
	includesHeader := t.widths == nil
	if includesHeader {
		t.widths = make([]int, len(t.columns))
		headers := make([]string, len(t.columns))
		for i, c := range t.columns {
			headers[i] = c.name
		}
		t.rows = append([][]string{headers}, t.rows...)
	}
	for _, row := range t.rows {
		for i := range row {
			row[i] = escapeControls(row[i])
			t.widths[i] = max(t.widths[i], min(maxPadding, displayWidth(row[i])))
		}
	}

	out := bufio.NewWriter(w)
	for line, row := range t.rows {
		for i, cell := range row {
			padding := strings.Repeat(" ", max(0, t.widths[i]-displayWidth(cell)))
			if t.coloured && includesHeader && line == 0 {
				cell = bold.apply(cell)
			} else if t.coloured {
				cell = chooseStyle(t.columns[i].name, cell).apply(cell)
			}
			if row[i] = cell + padding; t.columns[i].numeric {
				row[i] = padding + cell
			}
		}
		_, _ = out.WriteString(strings.TrimRight(strings.Join(row, "  "), " ") + "\n") // Flush returns the error
	}
	t.rows = t.rows[:0]
	return out.Flush()
}

func displayWidth(text string) (cells int) {
	for _, r := range text {
		if r <= unicode.MaxASCII {
			cells++
			continue
		}
		switch kind := width.LookupRune(r).Kind(); {
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			cells += 2
		case !unicode.Is(unicode.Mn, r):
			cells++
		}
	}
	return cells
}
