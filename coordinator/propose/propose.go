// Package propose inspects a source's tables and proposes how to cache each. It implements `larder
// init` and `larder discover`, and needs no server.
package propose

import (
	"context"
	"fmt"
	"strings"

	"github.com/larder-cache/larder/backends"
	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
)

// A Source is the result of inspecting one source.
type Source struct {
	Name   string   `json:"name"`
	Tables []*Table `json:"tables"`
}

// A Table is a table or a view, and the mapping that is proposed for it.
type Table struct {
	Name  string `json:"name"`  // of the mapping
	Table string `json:"table"` // as `table:` takes it
	View  bool   `json:"view"`
	Rows  int64  `json:"rows"`  // an estimate, or -1
	Bytes int64  `json:"bytes"` // an estimate, or -1

	Key           []string                      `json:"key"`
	Watermarks    []string                      `json:"watermarks"` // candidates, the best first
	Relationships map[string]model.Relationship `json:"relationships"`
	Proposal

	// Error is the reason that the table cannot be read. It then has no proposal.
	Error string `json:"error,omitempty"`

	schema parts.Schema
}

// InspectSource describes every table of one of a file's sources.
func InspectSource(ctx context.Context, defs *model.Definitions, name string) (Source, error) {
	found := Source{Name: name, Tables: []*Table{}}
	err := backends.WithSource(defs, name, func(source sources.Source) error {
		if err := found.inspect(ctx, source); err != nil {
			return fmt.Errorf("source %s: %w", name, err)
		}
		return nil
	})
	return found, err
}

type tableID struct{ schema, name string }

func (s *Source) inspect(ctx context.Context, source sources.Source) error {
	listed, err := source.Tables(ctx)
	if err != nil {
		return err
	}
	var keys map[string][]string
	if lister, ok := source.(sources.KeyLister); ok {
		if keys, err = lister.PrimaryKeys(ctx); err != nil {
			return err
		}
	}
	names, readable := nameTables(listed), map[tableID]*Table{}
	for i, entry := range listed {
		table, err := describeTable(ctx, source, entry, keys[entry.Name])
		if err != nil {
			return err
		}
		table.Name, s.Tables = names[i], append(s.Tables, table)
		if table.Error == "" {
			readable[tableID{entry.Schema, entry.Name}] = table
		}
	}
	linker, ok := source.(sources.ForeignKeyLister)
	if !ok {
		return nil
	}
	links, err := linker.ListForeignKeys(ctx)
	addRelationships(readable, links)
	return err
}

func describeTable(ctx context.Context, source sources.Source, entry sources.Table, listedKey []string) (*Table, error) {
	table := &Table{
		Table: model.SourceTable{Schema: entry.Schema, Name: entry.Name, Default: entry.Default}.NameInSource(),
		View:  entry.View, Rows: -1, Bytes: -1,
		Key: []string{}, Watermarks: []string{}, Relationships: map[string]model.Relationship{},
	}
	described, err := source.Describe(ctx, sources.Query{Table: table.Table})
	if err == nil {
		err = fault.Permanent(parts.CheckNames(described.Schema.Names()))
	}
	switch {
	case fault.IsPermanent(err):
		table.Error = err.Error()
		return table, nil
	case err != nil:
		return nil, fmt.Errorf("%s: %w", table.Table, err)
	}
	if table.schema = described.Schema; !entry.View {
		table.Rows, table.Bytes = described.Rows, described.Bytes
	}
	table.Key = append(append(table.Key, described.Key...), listedKey...)
	table.Watermarks = append(table.Watermarks, findWatermarks(described)...)
	table.Proposal = chooseStrategy(table, described.Indexed)
	return table, nil
}

// nameTables gives each table a name that is unique in SQL. Tables whose own name is valid take
// precedence.
func nameTables(tables []sources.Table) []string {
	names, taken := make([]string, len(tables)), map[string]bool{}
	for i, t := range tables {
		if t.Default && t.Name == model.NormalizeName(t.Name) && !taken[t.Name] {
			names[i], taken[t.Name] = t.Name, true
		}
	}
	for i, t := range tables {
		if names[i] != "" {
			continue
		}
		preferred := t.Name
		if !t.Default {
			preferred = t.Schema + "_" + t.Name
		}
		names[i] = findUnusedName(func(name string) bool { return taken[name] }, preferred)
		taken[names[i]] = true
	}
	return names
}

// findUnusedName returns the first of choices that is not taken, or else the last with a numeric
// suffix.
func findUnusedName(taken func(string) bool, choices ...string) string {
	var name string
	for _, choice := range choices {
		if name = model.NormalizeName(choice); name == "" || strings.IndexAny(name, "0123456789") == 0 {
			name = "t" + name
		}
		if !taken(name) {
			return name
		}
	}
	for n := 2; ; n++ {
		if numbered := fmt.Sprint(name, "_", n); !taken(numbered) {
			return numbered
		}
	}
}
