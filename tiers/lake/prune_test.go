package lake_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/tiers/tiertest"
)

// The expected result is the filter applied to all files, without pruning.
func TestPruningNeverChangesWhatAFilterSelects(t *testing.T) {
	long := strings.Repeat("é", 31) + "z"
	pools := [][]string{
		{"false", "true"},
		{"-2147483648", "-1", "0", "127", "128", "256"},
		{"-99999999999999999999.999999999", "-1.280000000", "-0.000000001", "0.000000000", "0.000000128", "32.768000000"},
		{"NaN", "-Infinity", "0", "1.5"},
		{"0001-01-01", "1969-12-31", "1970-01-01", "2026-03-01"},
		{"1969-12-31 23:59:59.999999+00", "2026-03-01 10:00:00+00", "2026-03-01 10:00:00.0005+00", "2026-03-01 10:00:00.0009+00"},
		{"", "A", "a", long, long + "a", long + "ab", long + "\U0010ffff\U0010ffff", long + "é"},
		{`\x`, `\x7f`, `\x80`, `\x` + strings.Repeat("ff", 70), `\x01` + strings.Repeat("ff", 70)},
		{"00000000-0000-0000-0000-000000000001", "7fffffff-0000-4000-8000-000000000001", "80000000-0000-4000-8000-000000000001"},
	}
	schema := everyKind.Select([]string{"flag", "small", "wide", "twice", "born", "instant", "note", "raw", "token"})
	runInBothFormats(t, func(f fixture) {
		random := rand.New(rand.NewPCG(1, 2))
		pick := func(column int) string { return pools[column][random.IntN(len(pools[column]))] }
		var filter func(depth int) parts.Filter
		filter = func(depth int) parts.Filter {
			column := random.IntN(len(schema))
			name := schema[column].Name
			switch choice := random.IntN(6 + 3*min(depth, 1)); choice {
			case 0, 1, 2, 3:
				return parts.Compare(name, []parts.Op{parts.OpLess, parts.OpLessOrEqual, parts.OpGreater, parts.OpGreaterOrEqual}[choice], pick(column))
			case 4:
				return parts.In(name, pick(column), pick(column))
			case 5:
				return parts.Null(name)
			case 6:
				return parts.Not(filter(depth - 1))
			case 7:
				return parts.And(filter(depth-1), parts.Not(filter(depth-1)))
			default:
				return parts.Or(filter(depth-1), filter(depth-1))
			}
		}

		c := f.Cache("values")
		c.Schema = schema
		change := newWrittenChange(c, tiertest.All)
		for range 12 {
			rows := make([][]string, 1+random.IntN(2))
			for i := range rows {
				for column := range schema {
					if rows[i] = append(rows[i], pick(column)); random.IntN(5) == 0 {
						rows[i][column] = tiertest.Null
					}
				}
			}
			change.Add.Parts = append(change.Add.Parts, writePart(c, rows)...)
		}
		c.Commit(change)
		f.Restart()
		all := c.Scan(tiers.Scan{})
		defer all.Close()
		var pruned int
		for range 100 {
			scan := tiers.Scan{Filter: filter(2)}
			require.ElementsMatch(f, c.Read(all, scan), c.Select(scan), scan.Filter)
			pruned += len(change.Add.Parts) - len(listScannedFiles(c, scan.Filter))
		}
		require.Greater(f, pruned, 200)
	})
}
