package tiertest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers"
)

// RandomChangesMatchAReferenceModel uses few distinct values, so that changes often overlap.
func (suite) RandomChangesMatchAReferenceModel(f *Fixture) {
	byDay := []model.Partition{{Column: "day", By: model.ByDay}}
	for seed, table := range []tiers.Table{
		{Name: "keyed", Key: []string{"id", "line"}},
		{Name: "keyed by day", Key: []string{"id", "line"}, Partition: byDay},
		{Name: "plain by day", Partition: byDay},
	} {
		schema := parts.Schema{Column("id", parts.Int32), Column("line", parts.Text), Column("day", parts.Date), Column("note", parts.Text)}
		w := modelChecker{Cache: &Cache{f, table, schema}, random: rand.New(rand.NewPCG(uint64(seed), 1))}
		w.Apply(All, "")
		for step := range 30 {
			w.runStep(fmt.Sprintf("%s, step %d", table.Name, step))
		}
	}
}

// A modelChecker applies the same changes to a cache and to an in-memory list of rows.
type modelChecker struct {
	*Cache
	random *rand.Rand
	rows   [][]string
}

func (w *modelChecker) pickRandom(choices ...string) string {
	return choices[w.random.IntN(len(choices))]
}
func (w *modelChecker) oneIn(n int) bool { return w.random.IntN(n) == 0 }
func (w *modelChecker) randomDay() string {
	return w.pickRandom("2026-03-01", "2026-03-02", "2026-03-03")
}

// hasKey reports whether the table has a key and rows contains the key of row.
func (w *modelChecker) hasKey(rows [][]string, row []string) bool {
	return len(w.Table.Key) > 0 && slices.ContainsFunc(rows, func(r []string) bool { return slices.Equal(r[:2], row[:2]) })
}

func (w *modelChecker) randomRows(maxCount int) [][]string {
	var rows [][]string
	for range w.random.IntN(maxCount + 1) {
		row := []string{strconv.Itoa(w.random.IntN(8)), w.pickRandom("a", "A"), w.pickRandom(w.randomDay(), w.randomDay(), Null), w.pickRandom("", "x", Null)}
		if len(w.rows) > 0 && w.oneIn(3) {
			row = w.rows[w.random.IntN(len(w.rows))]
		}
		if !w.hasKey(rows, row) {
			rows = append(rows, row)
		}
	}
	return rows
}

func (w *modelChecker) randomFilter() (parts.Filter, func(row []string) bool) {
	day := w.randomDay()
	since := parts.Compare("day", parts.OpGreaterOrEqual, day)
	isSince := func(row []string) bool { return row[2] != Null && row[2] >= day }
	switch w.random.IntN(4) {
	case 0:
		return parts.Or(since, parts.Null("day")), func(row []string) bool { return isSince(row) || row[2] == Null }
	case 1:
		return parts.Not(since), func(row []string) bool { return !isSince(row) }
	case 2:
		return parts.And(since, parts.In("note", "x", "")), func(row []string) bool { return isSince(row) && row[3] != Null }
	default:
		return parts.In("day", day), func(row []string) bool { return row[2] == day }
	}
}

func (w *modelChecker) randomSelection() (tiers.Selection, func(row []string) bool) {
	if w.oneIn(10) {
		return All, func([]string) bool { return true }
	}
	var s tiers.Selection
	var keys [][]string
	if len(w.Table.Key) > 0 && w.oneIn(3) {
		for _, row := range w.randomRows(4) {
			keys = append(keys, row[:2])
		}
		s = w.Keys(keys)
	}
	filter, matches := w.randomFilter()
	if w.oneIn(3) {
		s.Where = &filter
	}
	return s, func(row []string) bool { return w.hasKey(keys, row) || s.Where != nil && matches(row) }
}

func (w *modelChecker) runStep(description string) {
	before := w.Head()
	switch {
	case w.oneIn(8):
		require.Equal(w, before.Version, w.Maintain().Version, description)
	case w.oneIn(10):
		w.Restart()
	case w.oneIn(12):
		w.Schema = slices.Concat(parts.Schema{Column("id", parts.Int64)}, w.Schema[1:])
	}
	remove, removes := w.randomSelection()
	added := w.randomRows(8)
	head := w.Commit(w.Change(remove, added))

	var written, deleted int64
	next := slices.Clone(added)
	for _, row := range added {
		if len(w.Table.Key) == 0 || !slices.ContainsFunc(w.rows, func(r []string) bool { return slices.Equal(r, row) }) {
			written++
		}
	}
	for _, row := range w.rows {
		switch {
		case w.hasKey(added, row):
		case removes(row):
			deleted++
		default:
			next = append(next, row)
		}
	}
	if remove.All {
		written, deleted = int64(len(added)), int64(max(0, len(w.rows)-len(added)))
	}
	w.rows = next

	require.Equal(w, []int64{int64(len(next)), written, deleted}, []int64{head.Rows, head.Written, head.Deleted}, description)
	require.Equal(w, written+deleted > 0 || !slices.Equal(before.Schema, head.Schema), head.Version > before.Version, description)
	require.ElementsMatch(w, next, w.Select(tiers.Scan{}), description)
	filter, matches := w.randomFilter()
	matching := slices.DeleteFunc(slices.Clone(next), func(row []string) bool { return !matches(row) })
	require.ElementsMatch(w, matching, w.Select(tiers.Scan{Filter: filter}), description)
}
