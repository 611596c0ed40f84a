package files

import (
	"context"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/sources"
)

// A fileSet is the files that a Query.Table refers to.
type fileSet struct {
	entries []objects.Entry
	delta   *deltaTable // nil unless they belong to a Delta table
}

// resolveTable returns the files that rawName, a Query.Table, refers to: a file, a directory, a
// glob or a stem. Within a Delta table, those are only the files of its current version.
func (r root) resolveTable(ctx context.Context, rawName string) (fileSet, error) {
	if schema, name := sources.SplitName(rawName); schema == "" {
		rawName = name
	}
	name := path.Clean(rawName)
	if !fs.ValidPath(name) {
		return fileSet{}, fault.Permanentf("table %q is outside the source's directory; use a relative path with no ..", rawName)
	}
	var set fileSet
	found, err := r.findFiles(ctx, name)
	if fault.IsPermanent(err) {
		set, err = r.findDeltaTable(ctx, name, err)
	} else if err == nil {
		set, err = r.applyTableFormat(ctx, name, found)
	}
	if len(set.entries) > maxFiles {
		return fileSet{}, fault.Permanentf("%q has %d files, and a mapping reads at most %d; narrow it with a glob", rawName, len(set.entries), maxFiles)
	}
	return set, err
}

// findDeltaTable resolves a name that matches no file: that of a Delta table with no data files, or
// of the root if that is a Delta table. It returns notFound for any other name.
func (r root) findDeltaTable(ctx context.Context, name string, notFound error) (fileSet, error) {
	if strings.EqualFold(name, r.baseName()) {
		name = "."
	}
	if format, err := r.detectTableFormat(ctx, name); err != nil || format != deltaFormat || r.onlyFile != "" {
		return fileSet{}, notFound
	}
	return r.readDeltaTable(ctx, name, func(string) bool { return true })
}

func (r root) baseName() string { return path.Base(objects.StripOptions(r.dir)) }

// applyTableFormat returns found, the files that match name, unless they belong to a table whose
// metadata selects its files.
func (r root) applyTableFormat(ctx context.Context, name string, found []objects.Entry) (fileSet, error) {
	if found[0].Name == name { // a file that is named exactly is read in any directory
		return fileSet{entries: found}, nil
	}
	table, err := r.findTableDir(ctx, found)
	location := objects.StripOptions(objects.Join(r.dir, table.dir))
	switch {
	case err != nil || table.format == "":
		return fileSet{entries: found}, err
	case table.format != deltaFormat:
		return fileSet{}, fault.Permanentf("%s is a table in the %s format, whose files include deleted rows and whose metadata larder does not read; %s",
			location, table.format, exportRemedy)
	case slices.ContainsFunc(found, func(entry objects.Entry) bool { return !isWithin(table.dir, entry.Name) }):
		return fileSet{}, fault.Permanentf("%q includes the Delta table %s and other files; give the table a mapping of its own, with `table: %s`", name, location, table.dir)
	}
	// The log may be newer than found, so its files are matched with name again.
	isSelected := func(file string) bool { return isWithin(name, file) }
	switch {
	case isSelected(found[0].Name):
	case strings.ContainsAny(name, "*?["):
		isSelected = func(file string) bool {
			isMatch, _ := matchPath(strings.Split(name, "/"), strings.Split(file, "/"))
			return isMatch
		}
	default: // name is a stem, or differs in case
		name, _, _ = strings.Cut(found[0].Name, "/")
	}
	return r.readDeltaTable(ctx, table.dir, isSelected)
}

func isWithin(dir, name string) bool { return dir == "." || strings.HasPrefix(name+"/", dir+"/") }
