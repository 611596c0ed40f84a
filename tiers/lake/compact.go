package lake

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/larder-cache/larder/tiers/lake/bounds"
	"github.com/larder-cache/larder/tiers/lake/format"
)

const (
	// smallFileBytes is the size below which files are merged. Upserts rewrite whole files, so
	// larger ones are not merged.
	smallFileBytes = 4 << 20
	// smallFileThreshold is the number of small files in one partition that triggers maintenance.
	smallFileThreshold = 16
)

// planCompactions lists, for each partition that has several, the files to merge. With a partCount,
// these are the smallest files in excess of the partition's quota.
func planCompactions(files []format.File, p bounds.Partitioning, partCount int) [][]format.File {
	partitions := map[string][]format.File{}
	for _, file := range files {
		if name, ok := p.PartitionOf(file.File); ok {
			partitions[name] = append(partitions[name], file)
		}
	}
	var merges [][]format.File
	for list := range maps.Values(partitions) {
		slices.SortFunc(list, func(a, b format.File) int { return cmp.Compare(a.Bytes, b.Bytes) })
		if partCount > 0 {
			list = list[:max(0, len(list)-max(1, partCount/len(partitions))+1)]
		} else {
			list = slices.DeleteFunc(list, func(f format.File) bool { return f.Bytes >= smallFileBytes })
		}
		if len(list) > 1 {
			merges = append(merges, list)
		}
	}
	return merges
}

// compact returns the table's files with the small ones of each partition merged.
func (w *fileWriter) compact(ctx context.Context) ([]format.File, error) {
	small := slices.Concat(planCompactions(w.base.Files, w.partitioning, w.record.PartCount)...)
	g := w.groupByPartition()
	g.Order, g.SinglePart = w.key, w.record.PartCount > 0
	merged, err := w.copyParts(ctx, partsOf(w.loc, small), g)
	return append(format.SubtractFiles(w.base.Files, small), merged...), err
}
