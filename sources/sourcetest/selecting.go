package sourcetest

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/testenv"
)

func (s suite) readIDs(t *testing.T, filter parts.Filter, keys *sources.Keys) [][]string {
	t.Helper()
	q := s.sampleQuery()
	q.Columns, q.Filter, q.Keys = []string{"id"}, filter, keys
	return Read(t, s.Source, q)
}

func (s suite) randomFiltersSelectTheirRows(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for pool := range valuePools {
		for _, depth := range []int{0, 0, 1, 2} {
			filter := randomFilter(random, pool, depth)
			assert.ElementsMatch(t, s.filterIDs(func(row []string) bool { return evaluateFilter(filter, row) }), s.readIDs(t, filter, nil), filter.SQL())
		}
	}
	for _, filter := range []parts.Filter{parts.In("word", "a"), parts.Not(parts.In("word", "a", "7")), parts.In("word"), parts.Not(parts.Or())} {
		assert.ElementsMatch(t, s.filterIDs(func(row []string) bool { return evaluateFilter(filter, row) }), s.readIDs(t, filter, nil), filter.SQL())
	}
}

func (s suite) filtersAcceptOutOfRangeBounds(t *testing.T) {
	for name, bounds := range map[string][2]string{
		"day": {"0044-03-15 BC", "12000-01-01"}, "wall": {"-infinity", "infinity"}, "ratio": {"-Infinity", "Infinity"},
	} {
		index, _ := findPool(name)
		between := parts.And(parts.Compare(name, parts.OpGreater, bounds[0]), parts.Compare(name, parts.OpLess, bounds[1]))
		assert.ElementsMatch(t, s.filterIDs(func(row []string) bool { return row[index] != testenv.Null }), s.readIDs(t, between, nil), name)
	}
}

func (s suite) keysSelectTheirRows(t *testing.T) {
	for _, names := range [][]string{{"word"}, {"n", "at", "bytes"}, {"total", "day", "flag", "wall", "ratio"}} {
		extractTuple := func(row []string) (tuple []string) {
			for _, name := range names {
				index, _ := findPool(name)
				tuple = append(tuple, row[index])
			}
			return tuple
		}
		keys := &sources.Keys{Columns: names}
		for _, row := range s.sample.Rows {
			if tuple := extractTuple(row); len(keys.Tuples) < 4*len(names) && !slices.Contains(tuple, testenv.Null) {
				keys.Tuples = append(keys.Tuples, tuple, tuple)
			}
		}
		expected := s.filterIDs(func(row []string) bool {
			return slices.ContainsFunc(keys.Tuples, func(tuple []string) bool { return slices.Equal(tuple, extractTuple(row)) })
		})
		assert.ElementsMatch(t, expected, s.readIDs(t, parts.Filter{}, keys), names)
	}
	many := &sources.Keys{Columns: []string{"id"}}
	assert.Empty(t, s.readIDs(t, parts.Filter{}, many))
	for id := sampleRows - 2; id < 2500; id++ {
		many.Tuples = append(many.Tuples, []string{strconv.Itoa(id)})
	}
	assert.ElementsMatch(t, many.Tuples[:2], s.readIDs(t, parts.Filter{}, many))
}

func (s suite) maxAndDistinctUseFilterFormat(t *testing.T) {
	for _, name := range []string{"n", "day", "wall", "at"} {
		_, values := findPool(name)
		q := s.sampleQuery()
		q.Filter = parts.Compare(name, parts.OpLess, values[len(values)-1])
		maxValue, err := s.Source.Max(t.Context(), q, name)
		require.NoError(t, err)
		assert.Equal(t, values[len(values)-2], maxValue)
	}
	for _, pool := range valuePools {
		found, err := s.Source.Distinct(t.Context(), s.sampleQuery(), model.Partition{Column: pool.Name, By: model.ByValue}, "UTC", 100)
		require.NoError(t, err)
		switch pool.Type.Kind {
		case parts.Text:
			assert.ElementsMatch(t, pool.values, found)
		case parts.Decimal, parts.Float64: // zeros and exponents may be formatted differently
			assert.Equal(t, parseFloats(t, pool.values), parseFloats(t, found))
		default:
			assert.Equal(t, pool.values, found)
		}
	}
}

func parseFloats(t *testing.T, texts []string) []float64 {
	values := make([]float64, len(texts))
	for i, text := range texts {
		var err error
		values[i], err = strconv.ParseFloat(text, 64)
		require.NoError(t, err)
	}
	return values
}

func (s suite) periodsUseTheTimeZone(t *testing.T) {
	const paris, limit = "Europe/Paris", 4
	for _, c := range []struct {
		model.Partition
		zone     string
		expected []string
	}{
		{model.Partition{Column: "day", By: model.ByMonth}, paris, []string{"1582-10-01", "1969-12-01", "2024-02-01", "2024-03-01"}},
		{model.Partition{Column: "wall", By: model.ByHour}, paris, []string{"1969-12-31 23:00:00", "2026-03-29 02:00:00", "2026-03-29 10:00:00"}},
		{model.Partition{Column: "at", By: model.ByYear}, "UTC", []string{"2025-01-01 00:00:00+00", "2026-01-01 00:00:00+00"}},
		{model.Partition{Column: "at", By: model.ByDay}, paris, []string{"2025-12-30 23:00:00+00", "2025-12-31 23:00:00+00", "2026-10-24 22:00:00+00"}},
		// Daylight saving time ends, so two of these hours have the same local time.
		{model.Partition{Column: "at", By: model.ByHour}, paris, []string{
			"2025-12-31 22:00:00+00", "2025-12-31 23:00:00+00", "2026-10-25 00:00:00+00", "2026-10-25 01:00:00+00",
		}},
	} {
		starts, err := s.Source.Distinct(t.Context(), s.sampleQuery(), c.Partition, c.zone, limit)
		require.NoError(t, err)
		assert.Equal(t, c.expected, starts, c.Partition)
	}
}
