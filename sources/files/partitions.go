package files

import (
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/larder-cache/larder/internal/sqltext"
)

const nullPartitionValue = "__HIVE_DEFAULT_PARTITION__"

// A partitionValue is a column's value in all rows of a file.
type partitionValue struct{ Name, Value string }

func (p partitionValue) valueSQL() string {
	return fmt.Sprintf("nullif(%s, '%s')", sqltext.String(p.Value), nullPartitionValue)
}

// parsePartitionValues returns the name=value directories above the file called fileName. Of two
// with the same name, the inner one applies.
func parsePartitionValues(fileName string) (values []partitionValue) {
	for dir := range strings.SplitSeq(path.Dir(fileName), "/") {
		if name, value, ok := strings.Cut(dir, "="); ok && name != "" {
			if plain, err := url.PathUnescape(value); err == nil {
				value = plain
			}
			values = slices.DeleteFunc(values, func(outer partitionValue) bool { return strings.EqualFold(outer.Name, name) })
			values = append(values, partitionValue{name, value})
		}
	}
	return values
}

func (f *file) findPartition(name string) (partitionValue, bool) {
	i := slices.IndexFunc(f.partitions, func(p partitionValue) bool { return strings.EqualFold(p.Name, name) })
	if i < 0 {
		return partitionValue{}, false
	}
	return f.partitions[i], true
}

func (f *file) hasPartition(name string) bool {
	_, ok := f.findPartition(name)
	return ok
}

// hasColumn reports whether a CSV or Parquet file stores a column called name.
func (f *file) hasColumn(name string) bool {
	if f.csv != nil {
		return containsFold(f.csv.columnNames(), name)
	}
	return f.parquet != nil && slices.ContainsFunc(f.parquet.columns, func(c parquetColumn) bool { return strings.EqualFold(c.name, name) })
}

func containsFold(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

// withPartitionValues adds a column for each partition value, unless the files have that column or
// it is one of jsonKeys.
func (g fileGroup) withPartitionValues(rows string, jsonKeys []string) string {
	list := []string{"*"}
	for _, p := range g[0].partitions {
		if !g[0].hasColumn(p.Name) && !containsFold(jsonKeys, p.Name) {
			list = append(list, p.valueSQL()+" as "+sqltext.Name(p.Name))
		}
	}
	if len(list) == 1 {
		return rows
	}
	return "select " + strings.Join(list, ", ") + " from (" + rows + ")"
}

// isDirectoryColumn reports whether a directory's name supplies the column called name to any file.
func (b *batch) isDirectoryColumn(name string) bool {
	return b.delta == nil && slices.ContainsFunc(b.files, func(f *file) bool { return f.hasPartition(name) && !f.hasColumn(name) })
}
