package definitions

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/coordinator/internal/draft"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/internal/suggest"
	"github.com/larder-cache/larder/model"
)

// findDatasets returns the exact names of the datasets that request selects. For a request with a
// source's URL, it adds that source to the draft.
func (s *Service) findDatasets(ctx context.Context, d *draft.Draft, request CacheRequest) ([]string, error) {
	var name string
	var err error
	switch {
	case strings.TrimSpace(request.Name) == "":
		err = apierror.Usagef("name the dataset to cache")
	case request.Source != "":
		name, err = s.findInNewSource(ctx, d, request)
	case model.IsGlob(request.Name) && !d.After.HasDataset(request.Name):
		return s.findByGlob(ctx, d, request.Name)
	default:
		name, err = s.findByName(ctx, d, request.Name)
	}
	return []string{name}, err
}

// findByGlob omits the caches that the file declares or forbids. A glob matches a source's tables
// only if it names the source's schema.
func (s *Service) findByGlob(ctx context.Context, d *draft.Draft, glob string) ([]string, error) {
	if within, err := d.After.Dataset(glob); err == nil && d.After.ForbiddenBy(glob) == "" {
		if _, err := s.listTablesIntoDraft(ctx, d, within.Source); err != nil {
			return nil, fmt.Errorf("cache %s: %w", glob, err)
		}
	}
	names := slices.DeleteFunc(d.After.Names(), func(name string) bool {
		return !model.Match(glob, name) || strings.Contains(name, ".") != strings.Contains(glob, ".") ||
			d.After.CacheDeclaredAt(name) != "" || d.After.ForbiddenBy(name) != ""
	})
	if len(names) == 0 {
		return nil, apierror.NotFoundf("%q matches no dataset whose cache the file leaves to commands", glob)
	}
	return names, nil
}

func (s *Service) findByName(ctx context.Context, d *draft.Draft, name string) (string, error) {
	dataset, err := d.After.Dataset(name)
	if err != nil {
		return "", apierror.FromModel(err)
	}
	if dataset.Kind != model.KindTable || dataset.Cache != nil || d.After.ForbiddenBy(dataset.Name) != "" {
		return dataset.Name, nil
	}
	tables, err := s.listTablesIntoDraft(ctx, d, dataset.Source)
	if err != nil {
		return "", fmt.Errorf("cache %s: %w", dataset.Name, err)
	}
	table, err := findTable(tables, dataset.Name, func(t model.SourceTable) []string {
		return []string{t.Dataset(dataset.Source), dataset.Source + "_" + t.Schema + "." + t.Name}
	})
	return table.Dataset(dataset.Source), err
}

// listTablesIntoDraft lists a source's tables and records them in d.
func (s *Service) listTablesIntoDraft(ctx context.Context, d *draft.Draft, name string) ([]model.SourceTable, error) {
	source, release, err := s.backends.AcquireSource(ctx, d.After, d.State.Secrets, name)
	if err != nil {
		return nil, err
	}
	defer release()
	if d.Listed[name], err = s.backends.ListTables(ctx, source, name); err != nil {
		return nil, err
	}
	return d.Listed[name], d.Merge()
}

// findTable returns the table that has name among its aliases, or else the only case-insensitive
// match.
func findTable(tables []model.SourceTable, name string, aliasesOf func(model.SourceTable) []string) (model.SourceTable, error) {
	var matches []model.SourceTable
	var choices []string
	for _, table := range tables {
		if table.Dropped {
			continue
		}
		aliases := aliasesOf(table)
		if slices.Contains(aliases, name) {
			return table, nil
		}
		if slices.ContainsFunc(aliases, func(s string) bool { return strings.EqualFold(s, name) }) {
			matches = append(matches, table)
		}
		choices = append(choices, aliases...)
	}
	if len(matches) == 1 {
		return matches[0], nil
	}
	return model.SourceTable{}, apierror.NotFoundf("no table %q%s", name, suggest.DidYouMean(name, choices))
}

// findInNewSource creates a dataset that SQL can read as request.Name. A table's own name, with or
// without its schema, becomes a mapping; in any other name with a dot, the first part becomes the
// source's name.
func (s *Service) findInNewSource(ctx context.Context, d *draft.Draft, request CacheRequest) (string, error) {
	source := request.Source
	if _, named := d.After.Sources[source]; !named {
		address, err := model.ResolveSourceURL(source, request.Dir)
		if err != nil {
			return "", apierror.Usagef("--source %w", err)
		}
		source = addSource(d, address)
	}
	if err := d.Merge(); err != nil {
		return "", err
	}
	tables, err := s.listTablesIntoDraft(ctx, d, source)
	if err != nil {
		return "", fmt.Errorf("cache %s: %w", request.Name, err)
	}
	table, err := findTable(tables, request.Name, model.SourceTable.Aliases)
	if err == nil {
		return addMapping(d, source, table)
	}
	prefix, rest, _ := strings.Cut(request.Name, ".")
	table, restErr := findTable(tables, rest, model.SourceTable.Aliases)
	if restErr != nil || model.CheckSourceName(prefix) != nil {
		return "", err
	}
	if prefix != source {
		if _, exists := d.Before.Sources[source]; exists || isSourceNameTaken(d, prefix) {
			return "", apierror.Usagef("this URL cannot be called %s: leave out the part before the dot, or write %s", prefix, table.Dataset(source))
		}
		runtime := d.State.Runtime
		runtime.Sources[prefix], d.Listed[prefix] = runtime.Sources[source], tables
		delete(runtime.Sources, source)
	}
	return table.Dataset(prefix), d.Merge()
}

// addSource returns the name of the source at address. A new source is named after its database.
func addSource(d *draft.Draft, address string) string {
	runtime := d.State.Runtime
	for _, name := range slices.Sorted(maps.Keys(d.After.Sources)) {
		if isSameData(d, d.After.Sources[name].URL, address) {
			if _, inFile := d.State.File.Sources[name]; inFile {
				d.Notes = append(d.Notes, fmt.Sprintf("--source is the file's source %s, so the file's URL and password are used", name))
			} else {
				runtime.Sources[name] = model.Source{URL: d.State.Secrets.Extract("made."+name, address)}
			}
			return name
		}
	}
	stem := model.DeriveSourceName(address)
	name := stem
	for n := 2; isSourceNameTaken(d, name); n++ {
		name = fmt.Sprintf("%s%d", stem, n)
	}
	runtime.Sources[name] = model.Source{URL: d.State.Secrets.Extract("made."+name, address)}
	return name
}

// isSameData compares two URLs after expanding ${NAME}, so that a source's `cache: none` applies
// however its URL is written.
func isSameData(d *draft.Draft, declared, requested string) bool {
	resolved := func(address string) string {
		expanded, err := d.State.Secrets.Expand(address, os.LookupEnv)
		if err != nil {
			return address
		}
		expanded, _ = model.ResolveSourceURL(expanded, d.After.Dir)
		return cmp.Or(expanded, address)
	}
	return model.IsSameData(resolved(declared), resolved(requested))
}

func isSourceNameTaken(d *draft.Draft, name string) bool {
	names := slices.AppendSeq(slices.Collect(maps.Keys(d.Before.Sources)), maps.Keys(d.Before.Runtime.Retired))
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

func addMapping(d *draft.Draft, source string, table model.SourceTable) (string, error) {
	if strings.Contains(table.Name, ".") {
		return table.Dataset(source), nil
	}
	mapping := model.Mapping{Source: source, Table: sqltext.Name(table.Name)}
	if !table.Default && table.Schema != "" {
		mapping.Table = sqltext.Name(table.Schema, table.Name)
	}
	if other, err := d.After.Dataset(table.Name); err == nil {
		if other.Source != source || other.Table != mapping.Table {
			return "", apierror.Usagef("%s is already another dataset; put a name for this source before it, as in %s", other.Name, table.Dataset(source))
		}
		return other.Name, nil
	}
	d.State.Runtime.Mappings[table.Name] = mapping
	return table.Name, d.Merge()
}
