package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A Problem is an error or a note about a definition, with its location.
type Problem struct {
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Path    string `json:"path,omitempty"` // such as mappings.orders.cache.tier
	Message string `json:"message"`
}

func (p Problem) String() string {
	location := p.File
	if p.Line > 0 {
		location = fmt.Sprintf("%s:%d", p.File, p.Line)
	}
	fields := slices.DeleteFunc([]string{location, p.Path, p.Message}, func(s string) bool { return s == "" })
	return strings.Join(fields, ": ")
}

// Problems is an error with one line for each problem.
type Problems []Problem

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// Sorted returns the problems in file order, without duplicates.
func (ps Problems) Sorted() Problems {
	return slices.Compact(slices.SortedFunc(slices.Values(ps), func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Path, b.Path), cmp.Compare(a.Message, b.Message))
	}))
}

// Err returns the sorted problems as an error, or nil if there are none.
func (ps Problems) Err() error {
	if len(ps) == 0 {
		return nil
	}
	return ps.Sorted()
}

// A SourceMap records the line of each path in a file.
type SourceMap struct {
	File  string
	Lines map[string]int
	// EntryIndexes holds the index of each map entry, in file order.
	EntryIndexes map[string]int
}

// Problemf returns a Problem for the definition at path, with the line of the longest prefix of
// path that is in the file.
func (d *Definitions) Problemf(path, format string, args ...any) Problem {
	p := Problem{Path: path, Message: fmt.Sprintf(format, args...)}
	for d.sourceMap != nil && path != "" {
		if line, ok := d.sourceMap.Lines[path]; ok {
			p.File, p.Line = d.sourceMap.File, line
			break
		}
		path = ParentPath(path)
	}
	return p
}

// JoinPath appends key to path, which may be empty.
func JoinPath(path, key string) string { return strings.TrimPrefix(path+"."+key, ".") }

// ParentPath removes the last key or index from path.
func ParentPath(path string) string { return path[:max(0, strings.LastIndexAny(path, ".["))] }

// An UnknownError reports that no dataset has Name.
type UnknownError struct {
	Name string
	Hint string
}

func (e UnknownError) Error() string { return fmt.Sprintf("no dataset %q%s", e.Name, e.Hint) }
