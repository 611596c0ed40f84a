package lake_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/tiers/lake"
	"github.com/larder-cache/larder/tiers/tiertest"
)

func nameOf(part parts.Part) string { return filepath.Base(part.Path) }

// newTimestampCache returns a cache whose second column is a timestamp.
func newTimestampCache(f fixture, by model.Grain, zone string) *tiertest.Cache {
	c := f.Cache("events"+string(by)+zone, "id")
	c.Schema[1] = tiertest.Column("at", parts.TimestampTZ)
	c.Table.Partition, c.Table.Timezone = []model.Partition{{Column: "at", By: by}}, zone
	return c
}

func TestExtractedPartsOfEveryKindAreTheFinalFiles(t *testing.T) {
	runInBothFormats(t, func(f fixture) {
		c := f.Cache("kinds")
		c.Schema = everyKind
		change := newWrittenChange(c, tiertest.All)
		change.Add.Parts = writePart(c, everyKindRows)
		c.Commit(change)
		require.Equal(f, []string{nameOf(change.Add.Parts[0])}, listLiveFiles(c))
		f.Restart()
		require.ElementsMatch(f, everyKindRows, c.Select(tiers.Scan{}))
	})
}

func TestOnlyPartsThatSpanPartitionsAreCopied(t *testing.T) {
	runInBothFormats(t, func(f fixture) {
		c := newTimestampCache(f, model.ByDay, "Europe/Paris")
		change := newWrittenChange(c, tiertest.All,
			"1,2026-03-28T23:00:00Z 2,2026-03-29T21:59:59.999999Z", // the 23-hour day on which daylight saving time starts
			`3,2026-03-29T22:00:00Z 4,2026-03-30T22:00:00Z 5,\N 6,2026-03-30T12:00:00Z`)
		c.Commit(change)
		require.Len(f, listLiveFiles(c), 4)
		require.Len(f, f.listFiles("/data/"), 4, "the part that was copied must be deleted")
		f.Restart()
		require.Equal(f, []string{nameOf(change.Add.Parts[0])}, listScannedFiles(c, parts.Compare("at", parts.OpLess, "2026-03-29 22:00:00+00")))
		require.Len(f, listScannedFiles(c, parts.Null("at")), 1)
	})
}

func TestEachGrainWritesOneFilePerPartition(t *testing.T) {
	runInBothFormats(t, func(f fixture) {
		rows := "1,2026-10-25T00:30:00Z 2,2026-10-25T01:30:00Z 3,2026-10-25T01:45:00Z 4,2026-10-31T23:30:00Z 5,1969-12-31T23:30:00Z"
		for _, test := range []struct {
			by    model.Grain
			zone  string
			files int
		}{
			{model.ByHour, "Europe/Paris", 4}, {model.ByHour, "Asia/Kathmandu", 4}, {model.ByDay, "", 3},
			{model.ByMonth, "", 2}, {model.ByMonth, "Europe/Paris", 3}, {model.ByYear, "", 2}, {model.ByValue, "", 5},
		} {
			c := newTimestampCache(f, test.by, test.zone)
			c.Commit(newWrittenChange(c, tiertest.All, rows))
			require.Len(f, listLiveFiles(c), test.files, test)
			c.Commit(newWrittenChange(c, tiertest.None, "6,2026-10-25T00:30:00Z"))
			c.Maintain()
			require.Len(f, listLiveFiles(c), test.files, test)
		}
	})
}

func TestThousandsOfPartitionsLoadInLittleMemory(t *testing.T) {
	t.Parallel()
	files, err := engine.OpenFiles(engine.Config{TempDir: t.TempDir(), MemoryLimit: 512 << 20})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, files.Close()) })
	f := newFixture(t, engine.Config{}, lake.Config{})
	f.config.Files = files
	f.Restart()
	c := f.Cache("orders", "id")
	c.Table.Partition = []model.Partition{{Column: "note", By: model.ByValue}}
	c.Commit(c.ChangeFrom(tiertest.All, "select i as id, 'n' || i % 2000 as note from range(20000) t(i)"))
	require.EqualValues(f, 10, c.Apply(tiertest.Where(parts.In("note", "n7")), "").Deleted)
	f.Restart()
	require.Len(f, listLiveFiles(c), 1999)
	require.Len(f, listScannedFiles(c, parts.In("note", "n8", "n1999")), 2)
	require.Len(f, c.Select(tiers.Scan{Filter: parts.In("note", "n8")}), 10)
}

func TestAnyTextIsAPartition(t *testing.T) {
	runInBothFormats(t, func(f fixture) {
		c := f.Cache("orders", "id")
		c.Table.Partition = []model.Partition{{Column: "note", By: model.ByValue}}
		c.Commit(c.Change(tiertest.All, edgeCasePartitions))
		f.Restart()
		require.Len(f, listLiveFiles(c), len(edgeCasePartitions))
		for _, row := range edgeCasePartitions[1:] {
			require.Len(f, listScannedFiles(c, parts.In("note", row[1])), 1)
			require.Equal(f, [][]string{row}, c.Select(tiers.Scan{Filter: parts.In("note", row[1])}))
		}
	})
}

func TestPartCountSpreadsRowsOverThatManyFiles(t *testing.T) {
	runInBothFormats(t, func(f fixture) {
		c := f.Cache("orders", "id")
		c.Table.PartCount = 6
		rows := "select i as id, 'n' || i % 2 as note from range(100) t(i)"
		c.Commit(c.ChangeFrom(tiertest.All, rows))
		require.Len(f, listLiveFiles(c), 6)
		require.Len(f, listScannedFiles(c, parts.In("id", "50")), 1)
		c.Apply(tiertest.None, "1,changed 200,new")
		c.Maintain()
		require.Len(f, listLiveFiles(c), 6)

		c.Table.Partition = []model.Partition{{Column: "note", By: model.ByValue}}
		require.EqualValues(f, 100, c.Commit(c.ChangeFrom(tiertest.All, rows)).Rows)
		require.Len(f, listScannedFiles(c, parts.In("note", "n1")), 3)
		require.Len(f, listLiveFiles(c), 6)
	})
}

func TestUpsertCopiesOnlyFilesInWhichARowChanges(t *testing.T) {
	runInBothFormats(t, func(f fixture) {
		c := f.Cache("orders", "id")
		load := newWrittenChange(c, tiertest.All, "1,a 9,z", "2,b 3,c", "4,d 5,e", "6,f 7,g")
		c.Commit(load)
		head := c.Commit(newWrittenChange(c, c.Keys(tiertest.ParseRows("7")), "2,b 4,D 8,h"))
		require.Equal(f, []int64{2, 1}, []int64{head.Written, head.Deleted})
		c.RequireRows("1,a 2,b 3,c 4,D 5,e 6,f 8,h 9,z")
		require.Subset(f, listLiveFiles(c), []string{nameOf(load.Add.Parts[0]), nameOf(load.Add.Parts[1])})

		before := f.listFiles("/data/")
		require.Equal(f, head.Version, c.Commit(newWrittenChange(c, tiertest.None, "2,b 4,D")).Version)
		require.Equal(f, before, f.listFiles("/data/"))
	})
}

func TestScanFindsTheLastMicrosecondsOfAFile(t *testing.T) {
	runInBothFormats(t, func(f fixture) {
		c := newTimestampCache(f, model.ByDay, "")
		c.Commit(newWrittenChange(c, tiertest.All, "1,2026-03-01T10:00:00.0009Z"))
		f.Restart()
		require.Len(f, c.Select(tiers.Scan{Filter: parts.Compare("at", parts.OpGreater, "2026-03-01 10:00:00.0005+00")}), 1)
		require.Empty(f, listScannedFiles(c, parts.Compare("at", parts.OpGreater, "2026-03-01 10:00:00.0009+00")))
	})
}

func TestIcebergDeclaresOnlyPartitionsWithEquivalentTransforms(t *testing.T) {
	t.Parallel()
	f := newFixture(t, engine.Config{}, lake.Config{})
	c := newTimestampCache(f, model.ByDay, "")
	c.Table.Partition = append(c.Table.Partition, model.Partition{Column: "id", By: model.ByValue})
	for _, step := range [][2]string{{"", "at_day:day id:identity"}, {"Asia/Tokyo", "id:identity"}, {"UTC", "at_day:day id:identity"}} {
		c.Table.Timezone = step[0]
		spec := readIcebergMetadata(f, c.Commit(newWrittenChange(c, tiertest.All, "1,2026-03-01T10:00:00Z"))).PartitionSpec()
		var declared []string
		for _, field := range spec.Fields() {
			declared = append(declared, fmt.Sprint(field.Name, ":", field.Transform))
		}
		require.Equal(f, step[1], strings.Join(declared, " "))
	}
}

func TestPartitionColumnOfTheWrongTypeIsRejected(t *testing.T) {
	runInBothFormats(t, func(f fixture) {
		c := f.Cache("orders")
		c.Table.Partition = []model.Partition{{Column: "note", By: model.ByDay}}
		_, err := c.TryCommit(newWrittenChange(c, tiertest.All, "1,a"))
		require.ErrorContains(f, err, `column "note" is text, so it cannot be partitioned by day`)
	})
}
