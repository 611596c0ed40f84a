package files

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/model"
)

const deltaFormat = "Delta"

// A tableFormat stores a table in a directory that also retains the files of earlier versions.
type tableFormat struct {
	name string
	// The table's directory has the subdirectory metadataDir, with a file whose name ends in
	// metadataSuffix.
	metadataDir, metadataSuffix string
}

// tableFormats are in order of precedence: a Delta table may also have Iceberg or Hudi metadata.
var tableFormats = []tableFormat{
	{deltaFormat, "_delta_log", ""},
	{"Iceberg", "metadata", ".metadata.json"},
	{"Hudi", ".hoodie", ""},
}

// A tableDir is the directory of a table, relative to the root, and the name of its format.
type tableDir struct{ dir, format string }

// detectTableFormat returns the name of the format of the table in dir, or "".
func (r root) detectTableFormat(ctx context.Context, dir string) (string, error) {
	for _, format := range tableFormats {
		entries, err := r.listSubdirectory(ctx, path.Join(dir, format.metadataDir))
		if err != nil {
			return "", err
		}
		if slices.ContainsFunc(entries, func(entry objects.Entry) bool { return strings.HasSuffix(entry.Name, format.metadataSuffix) }) {
			return format.name, nil
		}
	}
	return "", nil
}

// findTableDir returns the first table that contains a Parquet file of entries, or the zero value.
func (r root) findTableDir(ctx context.Context, entries []objects.Entry) (tableDir, error) {
	dirs, err := r.listCandidateDirs(ctx, entries)
	if err != nil {
		return tableDir{}, err
	}
	found := make([]string, len(dirs))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(objects.MaxConcurrency)
	for i, dir := range dirs {
		group.Go(func() (err error) {
			found[i], err = r.detectTableFormat(ctx, dir)
			return err
		})
	}
	err = group.Wait()
	if i := slices.IndexFunc(found, func(format string) bool { return format != "" }); i >= 0 {
		return tableDir{dirs[i], found[i]}, err
	}
	return tableDir{}, err
}

// listCandidateDirs returns the ancestor directories of the Parquet files in entries. In a bucket,
// where each costs requests, one listing eliminates those below the deepest common ancestor.
func (r root) listCandidateDirs(ctx context.Context, entries []objects.Entry) ([]string, error) {
	fileCounts := map[string]int{}
	for _, entry := range entries {
		if format, _ := parseFileName(entry.Name); format == model.Parquet {
			for dir := entry.Name; dir != "."; fileCounts[dir]++ {
				dir = path.Dir(dir)
			}
		}
	}
	var common, others []string
	for _, dir := range slices.Sorted(maps.Keys(fileCounts)) {
		if fileCounts[dir] == fileCounts["."] {
			common = append(common, dir)
		} else {
			others = append(others, dir)
		}
	}
	if objects.IsLocal(r.dir) || len(others) == 0 {
		return append(common, others...), nil
	}
	deepest := common[len(common)-1]
	listed, err := r.listSubdirectory(ctx, deepest)
	parents := map[string]bool{}
	for _, entry := range listed {
		for _, format := range tableFormats {
			if parent, _, ok := strings.Cut(entry.Name, "/"+format.metadataDir+"/"); ok {
				parents[path.Join(deepest, parent)] = true
			}
		}
	}
	return append(common, slices.DeleteFunc(others, func(dir string) bool { return !parents[dir] })...), err
}
