package main

import (
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/larder-cache/larder/model"
)

// asTerminal returns w if it is a terminal that supports escape codes, and otherwise nil.
func asTerminal(w io.Writer) *os.File {
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		return file
	}
	return nil
}

// supportsColour follows the NO_COLOR convention.
func supportsColour(w io.Writer) bool { return asTerminal(w) != nil && os.Getenv("NO_COLOR") == "" }

// A style is the ANSI escape code of a colour or a font weight.
type style string

const (
	plain  style = ""
	bold   style = "\x1b[1m"
	red    style = "\x1b[31m"
	green  style = "\x1b[32m"
	yellow style = "\x1b[33m"
)

func (t style) apply(text string) string {
	if t == plain || text == "" {
		return text
	}
	return string(t) + text + "\x1b[0m"
}

// chooseStyle colours the cells that show a run's final status or a stale cache.
func chooseStyle(header, cell string) style {
	switch header {
	case "STATUS", "LAST RUN":
		status, _, _ := strings.Cut(cell, " ")
		return map[model.Status]style{
			model.Succeeded: green, model.Failed: red, model.Cancelled: yellow, model.Skipped: yellow,
		}[model.Status(status)]
	case "FRESH AS OF":
		if strings.HasSuffix(cell, "stale") {
			return red
		}
	}
	return plain
}
