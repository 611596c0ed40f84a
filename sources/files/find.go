package files

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/sources"
)

const (
	maxFiles = 10_000
	anyDepth = "**"
)

var (
	formats = map[string]string{
		".csv": model.CSV, ".tsv": model.CSV, ".psv": model.CSV, ".tab": model.CSV,
		".jsonl": model.JSONLines, ".ndjson": model.JSONLines, ".json": model.JSONLines,
		".parquet": model.Parquet, ".pq": model.Parquet,
	}
	compressions = []string{".gz", ".gzip", ".zst", ".zstd", ".bz2"}
)

// parseFileName returns the format that the extension of name indicates, or "", and name without
// its extensions.
func parseFileName(name string) (format, stem string) {
	if extension := path.Ext(name); slices.Contains(compressions, strings.ToLower(extension)) {
		name = strings.TrimSuffix(name, extension)
	}
	extension := path.Ext(name)
	return formats[strings.ToLower(extension)], strings.TrimSuffix(name, extension)
}

// A root is the directory that a source reads, and the only file in it if the URL names one.
type root struct {
	dir, onlyFile string
	breaker       *sources.Breaker // for a bucket
}

func newRoot(location string) root {
	plain, _ := objects.Split(location)
	dir, name := path.Split(plain)
	if format, _ := parseFileName(name); format == "" || strings.HasSuffix(dir, "://") {
		return root{dir: location}
	}
	if dir != "/" {
		dir = strings.TrimSuffix(dir, "/")
	}
	return root{dir: dir + strings.TrimPrefix(location, plain), onlyFile: name}
}

// Tables lists the top-level files by their stems, and the top-level directories that contain
// files. A root that is a Delta table is the only table.
func (s *Source) Tables(ctx context.Context) ([]sources.Table, error) {
	if format, err := s.root.detectTableFormat(ctx, "."); err != nil {
		return nil, err
	} else if format == deltaFormat && s.root.onlyFile == "" {
		return []sources.Table{{Name: s.root.baseName(), Default: true, Rows: -1}}, nil
	}
	tables, _, err := s.root.listTables(ctx, anyDepth)
	return tables, err
}

// listTables returns the tables and the files of each, considering only files that match glob.
func (r root) listTables(ctx context.Context, glob string) ([]sources.Table, [][]objects.Entry, error) {
	if r.onlyFile != "" {
		glob = escapeGlob(r.onlyFile) + "/" + anyDepth
	}
	entries, err := r.listFiles(ctx, glob)
	tops, stems := map[string][]objects.Entry{}, map[string]int{}
	for _, entry := range entries {
		if format, _ := parseFileName(entry.Name); format != "" {
			top, _, _ := strings.Cut(entry.Name, "/")
			if tops[top] = append(tops[top], entry); len(tops[top]) == 1 {
				stems[stemOf(top)]++
			}
		}
	}
	var tables []sources.Table
	var contents [][]objects.Entry
	for _, top := range slices.Sorted(maps.Keys(tops)) {
		table := sources.Table{Name: top, Default: true, Rows: -1, Bytes: totalSize(tops[top])}
		if stems[stemOf(top)] == 1 {
			table.Name = stemOf(top)
		}
		tables, contents = append(tables, table), append(contents, tops[top])
	}
	return tables, contents, err
}

func stemOf(name string) string {
	if format, stem := parseFileName(name); format != "" {
		return stem
	}
	return name
}

func totalSize(entries []objects.Entry) (size int64) {
	for _, entry := range entries {
		size += entry.Size
	}
	return size
}

// findFiles returns the files that name refers to, and fails if there is none.
func (r root) findFiles(ctx context.Context, name string) ([]objects.Entry, error) {
	found, err := r.matchFiles(ctx, name)
	if err == nil && len(found) == 0 {
		return r.findTable(ctx, name)
	}
	return found, err
}

func (r root) matchFiles(ctx context.Context, name string) ([]objects.Entry, error) {
	if r.onlyFile != "" && name != r.onlyFile {
		return nil, nil
	}
	found, err := r.listFiles(ctx, path.Join(escapeGlob(name), anyDepth))
	found = slices.DeleteFunc(found, func(entry objects.Entry) bool {
		format, _ := parseFileName(entry.Name)
		return format == "" && entry.Name != name
	})
	if err != nil || len(found) > 0 || !strings.ContainsAny(name, "*?[") {
		return found, err
	}
	if _, err := path.Match(name, ""); err != nil {
		return nil, fault.Permanentf("the glob %q has a [ that is not closed", name)
	}
	if found, err = r.listFiles(ctx, name); err == nil && len(found) == 0 {
		err = fault.Permanentf("no file matches %q in %s", name, objects.StripOptions(r.dir))
	}
	return found, err
}

func (r root) findTable(ctx context.Context, name string) (found []objects.Entry, err error) {
	// Trying the top level first avoids a walk through every directory.
	for _, glob := range []string{"*", anyDepth} {
		tables, contents, listErr := r.listTables(ctx, glob)
		if listErr != nil {
			return nil, listErr
		}
		var i int
		if i, err = sources.FindTable(tables, name); err == nil {
			return contents[i], nil
		}
	}
	return nil, fault.Permanentf("%s: %w", objects.StripOptions(r.dir), err)
}

func escapeGlob(name string) string {
	return strings.NewReplacer("*", "[*]", "?", "[?]", "[", "[[]").Replace(name)
}

// listFiles returns the files that match glob, sorted by name.
func (r root) listFiles(ctx context.Context, glob string) (found []objects.Entry, err error) {
	pattern := strings.Split(glob, "/")
	if objects.IsLocal(r.dir) {
		if info, err := os.Stat(r.dir); err != nil || !info.IsDir() {
			return nil, fault.Permanentf("%s is not a readable directory", r.dir)
		}
		err = r.walkDir(ctx, "", pattern, &found)
	} else {
		err = r.breaker.Connect(ctx, sources.IsTransient, func() (err error) {
			found, err = r.listBucket(ctx, pattern)
			return err
		})
	}
	slices.SortFunc(found, func(a, b objects.Entry) int { return strings.Compare(a.Name, b.Name) })
	return found, err
}

// listSubdirectory returns all files below dir, including hidden ones, with names relative to it.
func (r root) listSubdirectory(ctx context.Context, dir string) (entries []objects.Entry, err error) {
	location := objects.Join(r.dir, dir)
	if objects.IsLocal(location) {
		if info, err := os.Stat(location); err != nil || !info.IsDir() {
			return nil, nil
		}
		return objects.List(ctx, location)
	}
	err = r.breaker.Connect(ctx, sources.IsTransient, func() (err error) {
		entries, err = objects.List(ctx, location)
		return err
	})
	return entries, err
}

func (r root) listBucket(ctx context.Context, pattern []string) ([]objects.Entry, error) {
	// The last path segment before a wildcard may be a file, so its parent directory is listed.
	plain := slices.IndexFunc(append(slices.Clip(pattern), "*"), func(part string) bool { return strings.ContainsAny(part, "*?[") })
	if plain == len(pattern) || pattern[plain] == anyDepth {
		plain = max(plain-1, 0)
	}
	entries, err := objects.List(ctx, objects.Join(r.dir, pattern[:plain]...))
	var found []objects.Entry
	for _, entry := range entries {
		entry.Name = path.Join(path.Join(pattern[:plain]...), entry.Name)
		if isMatch, _ := matchPath(pattern, strings.Split(entry.Name, "/")); isMatch {
			found = append(found, entry)
		}
	}
	return found, err
}

// walkDir enters only the directories that can contain a match, and follows symbolic links.
func (r root) walkDir(ctx context.Context, dir string, pattern []string, found *[]objects.Entry) error {
	entries, err := os.ReadDir(path.Join(r.dir, dir))
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		isMatch, mayMatchBelow := matchPath(pattern, strings.Split(name, "/"))
		if !isMatch && !mayMatchBelow {
			continue
		}
		location := path.Join(r.dir, name)
		info, err := os.Stat(location)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			err = nil
		case err != nil:
		case info.IsDir() && mayMatchBelow:
			err = r.walkDir(ctx, name, pattern, found)
		case info.Mode().IsRegular() && isMatch:
			*found = append(*found, objects.Entry{Location: location, Name: name, Size: info.Size(), Modified: info.ModTime()})
		}
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		}
	}
	return err
}

// matchPath reports whether name matches pattern, and whether paths below it may. Wildcards skip
// hidden and temporary names, such as .part and _SUCCESS.
func matchPath(pattern, name []string) (isMatch, mayMatchBelow bool) {
	switch {
	case len(name) == 0:
		return len(pattern) == 0 || len(pattern) == 1 && pattern[0] == anyDepth, len(pattern) > 0
	case len(pattern) == 0:
		return false, false
	case pattern[0] == anyDepth:
		if isMatch, mayMatchBelow = matchPath(pattern[1:], name); isHidden(name[0]) {
			return isMatch, mayMatchBelow
		}
		restMatches, restMayMatchBelow := matchPath(pattern, name[1:])
		return isMatch || restMatches, mayMatchBelow || restMayMatchBelow
	}
	same, _ := path.Match(strings.ReplaceAll(pattern[0], `\`, `\\`), name[0]) // an invalid pattern matches nothing
	if !same || isHidden(name[0]) && !isHidden(pattern[0]) {
		return false, false
	}
	return matchPath(pattern[1:], name[1:])
}

func isHidden(name string) bool { return strings.IndexAny(name, "._~") == 0 }
