//go:build interop

package lake_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/testenv"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/tiers/tiertest"
)

// An interopFixture is a lake with an external engine that reads it.
type interopFixture struct {
	fixture
	reader *testenv.LakeReader
}

func runWithExternalReaders(t *testing.T, test func(o *interopFixture)) {
	runInBothFormats(t, func(f fixture) { test(&interopFixture{f, testenv.StartLakeReader(f, string(f.config.Format))}) })
}

// checkRead checks that both the external reader and larder return the subset of rows that filter
// selects.
func (o *interopFixture) checkRead(c *tiertest.Cache, rows [][]string, filter parts.Filter) testenv.LakeRead {
	o.Helper()
	column, _ := c.Schema.Find(filter.Column)
	actual := o.reader.Read(o, c.Head().Location, testenv.LakeFilter{
		Column: filter.Column, Kind: string(column.Type.Kind), Op: string(filter.Op), Value: strings.Join(filter.Values, ""),
	})
	scan := tiers.Scan{Filter: filter}
	inputRows, err := o.Serving.OpenParts(o.Context(), c.Stage(c.Schema, rows), c.Schema, nil)
	require.NoError(o, err)
	defer inputRows.Close()
	expected := c.Read(&tiers.Snapshot{Relation: inputRows}, scan)
	require.ElementsMatch(o, expected, c.Select(scan))

	var texts []string
	for _, column := range c.Schema {
		texts = append(texts, "coalesce("+engine.TextSQL(sqltext.Name(column.Name), column.Type)+`, '\N')`)
	}
	read, err := o.Files.QueryStrings(o.Context(), fmt.Sprintf("select %s from (select %s from read_parquet(%s))",
		strings.Join(texts, ", "), engine.CastListSQL(c.Schema), sqltext.String(actual.Parquet)))
	require.NoError(o, err)
	assert.ElementsMatch(o, expected, read, "%.200v", filter)
	return actual
}

// buildFilters compares each column with its value in row. Readers order NaN differently from SQL,
// so floating-point columns are not tested with the >= operator.
func buildFilters(schema parts.Schema, row []string, ops ...parts.Op) []parts.Filter {
	var filters []parts.Filter
	for i, column := range schema {
		filters = append(filters, parts.Null(column.Name))
		for _, op := range ops {
			if kind := column.Type.Kind; op != parts.OpGreaterOrEqual || kind != parts.Float32 && kind != parts.Float64 {
				filters = append(filters, parts.Compare(column.Name, op, row[i]))
			}
		}
	}
	return filters
}

func TestInteropEveryKindIsReadAndFilteredIdentically(t *testing.T) {
	types := map[model.Format]string{
		model.Iceberg: "long boolean int float double decimal(9, 2) decimal(18, 4) decimal(29, 9) date timestamp timestamptz string binary uuid",
		model.Delta:   "long boolean integer float double decimal(9,2) decimal(18,4) decimal(29,9) date timestamp_ntz timestamp string binary string",
	}
	runWithExternalReaders(t, func(o *interopFixture) {
		c := o.Cache("kinds", "id")
		c.Schema = everyKind
		change := newWrittenChange(c, tiertest.All)
		for _, row := range everyKindRows {
			change.Add.Parts = append(change.Add.Parts, writePart(c, [][]string{row})...)
		}
		c.Commit(change)
		for _, files := range []int{len(everyKindRows), 1} { // as extracted, and as compacted
			actual := o.checkRead(c, everyKindRows, parts.Filter{})
			require.Equal(o, types[o.config.Format], strings.Join(actual.Types, " "))
			require.Equal(o, files, actual.Files)
			for _, filter := range slices.Concat(
				buildFilters(c.Schema, everyKindRows[1], parts.OpIn, parts.OpLess),
				buildFilters(c.Schema, everyKindRows[2], parts.OpGreaterOrEqual),
			) {
				o.checkRead(c, everyKindRows, filter)
			}
			actual = o.checkRead(c, everyKindRows, parts.In("id", "1"))
			require.Equal(o, 1, actual.Files)
			c.Maintain()
		}
	})
}

func TestInteropLastMicrosecondsOfAFileAreFound(t *testing.T) {
	runWithExternalReaders(t, func(o *interopFixture) {
		c := o.Cache("events")
		c.Schema = parts.Schema{tiertest.Column("wall", parts.Timestamp), tiertest.Column("instant", parts.TimestampTZ)}
		rows := [][]string{{"2026-03-01 09:00:00.0001", "2026-03-01 09:00:00.0001+00"}, {"2026-03-01 10:00:00.0009", "2026-03-01 10:00:00.0009+00"}}
		c.Commit(c.Change(tiertest.All, rows))
		for _, filter := range slices.Concat(
			buildFilters(c.Schema, []string{"2026-03-01 10:00:00.0005", "2026-03-01 10:00:00.0005+00"}, parts.OpGreater),
			buildFilters(c.Schema, []string{"2026-03-01 09:00:00.0005", "2026-03-01 09:00:00.0005+00"}, parts.OpLess),
		) {
			o.checkRead(c, rows, filter)
		}
	})
}

func TestInteropColumnsWithoutBoundsAreFilteredIdentically(t *testing.T) {
	runWithExternalReaders(t, func(o *interopFixture) {
		c := o.Cache("unbounded")
		c.Schema = parts.Schema{tiertest.Column("ratio", parts.Float64), tiertest.Column("a,b", parts.Int32), tiertest.Column("long.text", parts.Text)}
		rows := [][]string{{"0.5", "1", "a"}, {"NaN", "2", strings.Repeat("é", 5000)}, {"1.5", "3", "b"}}
		for _, added := range [][][]string{rows[:1], rows[1:]} {
			c.Commit(c.Change(tiertest.None, added))
		}
		for _, filter := range buildFilters(c.Schema[:2], rows[2], parts.OpIn) {
			o.checkRead(c, rows, filter)
		}
		c.Schema[2].Name = "note"
		c.Commit(c.Change(tiertest.All, rows))
		o.checkRead(c, rows, parts.In("note", "b"))
	})
}

func TestInteropAnyColumnAndValueIsAPartition(t *testing.T) {
	runWithExternalReaders(t, func(o *interopFixture) {
		c := o.Cache("Order Lines", "id")
		c.Schema[1].Name = `größe a"b (c)`
		c.Table.Partition = []model.Partition{{Column: c.Schema[1].Name, By: model.ByValue}}
		for _, step := range [][2]int{{0, 11}, {11, 13}} { // at the second step Delta stops declaring the partition column
			c.Commit(c.Change(tiertest.None, edgeCasePartitions[step[0]:step[1]]))
			rows := edgeCasePartitions[:step[1]]
			o.checkRead(c, rows, parts.Filter{})
			o.checkRead(c, rows, parts.Null(c.Schema[1].Name))
			for _, row := range rows[1:] {
				actual := o.checkRead(c, rows, parts.In(c.Schema[1].Name, row[1]))
				// delta-rs does not prune by the bounds of a column with such a name.
				if o.config.Format == model.Iceberg || step[0] == 0 {
					require.Equal(o, 1, actual.Files, row[0])
				}
			}
		}

		c = o.Cache("kinds", "id")
		c.Schema = everyKind
		for i, column := range c.Schema {
			grains := []model.Grain{model.ByValue}
			if slices.Contains([]parts.Kind{parts.Date, parts.Timestamp, parts.TimestampTZ}, column.Type.Kind) {
				grains = append(grains, model.ByHour, model.ByDay, model.ByMonth, model.ByYear)
			}
			for _, by := range grains {
				c.Table.Partition = []model.Partition{{Column: column.Name, By: by}}
				c.Commit(c.Change(tiertest.All, everyKindRows))
				o.checkRead(c, everyKindRows, parts.Filter{})
				for _, filter := range buildFilters(c.Schema[i:i+1], everyKindRows[0][i:], parts.OpIn) {
					o.checkRead(c, everyKindRows, filter)
				}
			}
		}
	})
}

// checkTableLifecycle checks the external reader after each kind of commit.
func checkTableLifecycle(o *interopFixture) {
	c := o.Cache("orders", "id")
	c.Schema = append(c.Schema, tiertest.Column("day", parts.Date))
	c.Table.Partition = []model.Partition{{Column: "day", By: model.ByDay}}
	expectedRows := map[string][]string{}
	apply := func(remove tiers.Selection, rows string) {
		c.Apply(remove, rows)
		for _, row := range tiertest.ParseRows(rows) {
			expectedRows[row[0]] = row
		}
	}
	check := func() {
		rows := slices.Collect(maps.Values(expectedRows))
		for _, filter := range []parts.Filter{{}, parts.In("day", "2026-03-02"), parts.Null("day"), parts.Compare("id", parts.OpGreater, "2")} {
			o.checkRead(c, rows, filter)
		}
	}
	apply(tiertest.All, "")
	check()
	apply(tiertest.All, `1,a,2026-03-01 2,b,2026-03-02 3,c,2026-03-02 4,d,\N`)
	check()
	delete(expectedRows, "3")
	apply(tiertest.Where(parts.In("day", "2026-03-02")), "2,B,2026-03-02 5,e,2026-03-02")
	check()
	for i := range 20 {
		removedKey := fmt.Sprint(i * 5 % 11)
		delete(expectedRows, removedKey)
		apply(c.Keys(tiertest.ParseRows(removedKey)), fmt.Sprintf("%d,u%d,2026-03-0%d %d,n,2026-03-02", i%7, i, 1+i%3, 10+i))
	}
	check()
	c.Schema = slices.Concat(parts.Schema{tiertest.Column("id", parts.Int64)}, c.Schema[1:])
	apply(tiertest.None, "1099511627776,wide,2026-03-02")
	check()
	c.Maintain()
	check()
	clear(expectedRows)
	c.Schema = parts.Schema{c.Schema[0], tiertest.Column("note", parts.Timestamp), c.Schema[2], decimalColumn("added", 5, 1)}
	apply(tiertest.All, `1,\N,2026-03-02,0.5 7,\N,2026-03-03,1.5`)
	check()
	o.Restart()
	apply(tiertest.None, `7,\N,\N,2.5`)
	c.Maintain()
	check()
}

func TestInteropTableIsReadIdenticallyAfterEveryKindOfCommit(t *testing.T) {
	runWithExternalReaders(t, checkTableLifecycle)
}
