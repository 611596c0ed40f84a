package lake

import (
	"context"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers/lake/bounds"
	"github.com/larder-cache/larder/tiers/lake/format"
)

// A merge applies a change that retains existing rows. It finds the files that contain rows to
// remove or replace, by their bounds and then by their keys, and rewrites only those.
type merge struct {
	*fileWriter
	files []format.File
	added []input
	where *parts.Filter

	written, deleted int64

	// Engine tables of a keyed merge: the rows that are removed or replaced, and the keys of those
	// that are added again unchanged.
	matchesTable, unchangedTable string
	filePaths                    map[string]string // by file name, the paths that the engine reads
	cleanup                      []func(context.Context)

	wideCopyMutex sync.Mutex // limits the copying of wide rows to one row group at a time
}

// A matchCounts counts the rows of one file that a change affects.
type matchCounts struct {
	format.File
	matched   int64 // removed or replaced
	readded   int64 // of those, added again under the same key
	unchanged int64 // of those, added again unchanged
}

func (m *merge) close(ctx context.Context) {
	for _, step := range m.cleanup {
		step(context.WithoutCancel(ctx))
	}
}

// run returns the table's files after the change.
func (m *merge) run(ctx context.Context, keys []parts.Part) ([]format.File, error) {
	removed, err := m.readFooters(ctx, keys)
	if err != nil {
		return nil, err
	}
	affected, err := m.countMatches(ctx, removed)
	if err != nil {
		return nil, err
	}
	for _, t := range affected {
		m.written, m.deleted = m.written-t.unchanged, m.deleted+t.matched-t.readded
	}
	if m.written == 0 && m.deleted == 0 {
		return m.files, nil
	}
	// Using the added parts as they are is cheapest, unless it requires rewriting a file in which
	// no row changes.
	var newFiles []format.File
	if slices.ContainsFunc(affected, func(t matchCounts) bool { return t.matched == t.unchanged && t.matched < t.Rows }) {
		affected = slices.DeleteFunc(affected, func(t matchCounts) bool { return t.matched == t.unchanged })
		newFiles, err = m.writeChangedOnly(ctx)
		for i := range affected {
			affected[i].matched -= affected[i].unchanged
		}
	} else {
		newFiles, err = m.addInputs(ctx, m.added)
	}
	if err != nil {
		return nil, err
	}
	retained, err := m.rewriteUnmatched(ctx, affected)
	return append(retained, newFiles...), err
}

// countMatches returns the counts of each file that contains rows which the change affects.
func (m *merge) countMatches(ctx context.Context, removed []input) ([]matchCounts, error) {
	coverageOf := bounds.Compile(m.filter(), m.schema)
	var key []int
	for _, name := range m.key {
		key = append(key, slices.Index(m.schema.Names(), name))
	}
	keyed := slices.Concat(m.added, removed)
	overlaps := func(file format.File, inputs []input) bool {
		return len(key) > 0 && slices.ContainsFunc(inputs, func(in input) bool { return file.Overlaps(in.file.File, key) })
	}
	var fullyMatched []matchCounts
	var candidates []format.File
	for _, file := range m.files {
		switch coverage := coverageOf(file.File); {
		case coverage == bounds.All && !overlaps(file, m.added):
			fullyMatched = append(fullyMatched, matchCounts{File: file, matched: file.Rows})
		case coverage != bounds.None || overlaps(file, keyed):
			candidates = append(candidates, file)
		}
	}
	if len(candidates) == 0 {
		return fullyMatched, nil
	}
	read, err := m.countByReading(ctx, candidates, partsIn(removed))
	return append(fullyMatched, read...), err
}

// filter selects the rows that the change removes regardless of key.
func (m *merge) filter() parts.Filter {
	if m.where == nil {
		return parts.Or()
	}
	return *m.where
}

// rewriteUnmatched returns the table's files, rewritten without their matched rows.
func (m *merge) rewriteUnmatched(ctx context.Context, affected []matchCounts) ([]format.File, error) {
	replaced := make([]format.File, len(affected))
	copies := make([][]format.File, len(affected))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(runtime.GOMAXPROCS(0), 4))
	for i, t := range affected {
		if replaced[i] = t.File; t.matched == t.Rows {
			continue
		}
		group.Go(func() (err error) {
			copies[i], err = m.copyRows(ctx, partsOf(m.loc, replaced[i:i+1]), engine.Grouping{SinglePart: true},
				func(rows string) string { return m.unmatchedRowsSQL(rows, t.File) })
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return append(format.SubtractFiles(m.files, replaced), slices.Concat(copies...)...), nil
}
