package lake_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/testenv/buckets"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/tiers/lake"
	"github.com/larder-cache/larder/tiers/tiertest"
)

func (f fixture) requireClaimRejected(name, message string) {
	f.Helper()
	_, err := f.Tier.Claim(f.Context(), tiers.Table{Name: name})
	require.ErrorContains(f, err, message)
	require.True(f, fault.IsPermanent(err), err)
}

// requireAllRejected checks that Claim, Scan, Commit and Maintain all fail with message, and change
// no file.
func (f fixture) requireAllRejected(c *tiertest.Cache, base tiers.Head, message string) {
	f.Helper()
	before := f.listFiles("")
	f.requireClaimRejected(c.Table.Name, message)
	_, scanErr := f.Tier.Scan(f.Context(), c.Table, tiers.Scan{})
	_, commitErr := c.TryCommit(tiers.Change{Run: "run", Base: base, Schema: c.Schema, Remove: tiertest.All})
	_, maintenanceErr := f.Tier.Maintain(f.Context(), c.Table)
	for _, err := range []error{scanErr, commitErr, maintenanceErr} {
		require.ErrorContains(f, err, message)
	}
	require.Equal(f, before, f.listFiles(""))
}

func (f fixture) adopt() {
	f.Helper()
	require.NoError(f, f.Tier.(tiers.Adopter).Adopt(f.Context()))
}

func (f fixture) writeFile(location, text string) {
	f.Helper()
	require.NoError(f, objects.WriteFile(f.Context(), location, []byte(text)))
}

func TestAnotherInstallationIsRejectedUntilItAdopts(t *testing.T) {
	runInBothFormats(t, func(f fixture) {
		c := f.Cache("orders", "id")
		base := c.Apply(tiertest.All, "1,a")
		first := *f.config
		f.config.Installation, f.config.SQL = "second", newCatalog(f)
		f.Restart()
		f.requireAllRejected(c, base, "belongs to another larder installation, first")
		f.requireClaimRejected("other", "apply --adopt")
		require.ErrorContains(f, f.Tier.Drop(f.Context(), c.Table, base), "apply --adopt")

		f.adopt()
		require.Equal(f, base.Version+1, c.Apply(tiertest.None, "2,b").Version)
		c.RequireRows("1,a 2,b")

		*f.config = first
		f.Restart()
		f.requireAllRejected(c, base, "installation, second")
		f.requireClaimRejected("other", "installation, second")
	})
}

func TestRestoredCatalogIsRejectedUntilItAdopts(t *testing.T) {
	runInBothFormats(t, func(f fixture) {
		c, newer := f.Cache("orders", "id"), f.Cache("newer")
		c.Apply(tiertest.All, "1,a")
		backup := filepath.Join(f.TempDir(), "catalog.db")
		_, err := f.config.SQL.Exec("vacuum into $1", backup)
		require.NoError(f, err)
		base := c.Apply(tiertest.All, "2,b")
		newer.Apply(tiertest.All, "3,c")

		f.config.SQL, f.config.VersionRetention = openCatalog(f, backup), time.Hour
		f.Restart()
		f.requireAllRejected(c, base, "commits that the catalog does not know")
		f.requireClaimRejected("newer", "commits that the catalog does not know")
		require.ErrorContains(f, f.Tier.Drop(f.Context(), c.Table, base), "apply --adopt")

		f.adopt()
		c.Maintain()
		c.RequireRows("2,b")
		newer.RequireRows("3,c")
		require.Len(f, f.listFiles("orders/data/"), 2, "the replaced version must be retained")
	})
}

func TestRestoredLakeIsRejectedUntilItIsAdopted(t *testing.T) {
	runInBothFormats(t, func(f fixture) {
		c := f.Cache("orders", "id")
		base := c.Apply(tiertest.All, "1,a")
		backup := filepath.Join(f.TempDir(), "lake")
		require.NoError(f, os.CopyFS(backup, os.DirFS(f.Dir)))
		c.Apply(tiertest.All, "2,b")
		c.Apply(tiertest.All, "3,c")
		require.NoError(f, os.RemoveAll(f.Dir))
		require.Zero(f, c.Head())
		require.NoError(f, os.Rename(backup, f.Dir))
		f.requireAllRejected(c, base, "lacks commits that the catalog knows")
		f.adopt()
		c.Apply(tiertest.None, "4,d")
		c.RequireRows("1,a 4,d")
	})
}

func TestLakeIsReadOnlyWhileTheCatalogIsUnavailable(t *testing.T) {
	runInBothFormats(t, func(f fixture) {
		c := f.Cache("orders", "id")
		base := c.Apply(tiertest.All, "1,a")
		f.Restart()
		require.NoError(f, f.config.SQL.Close())
		for range 2 {
			relation, err := f.Tier.Scan(f.Context(), c.Table, tiers.Scan{})
			require.NoError(f, err)
			rows, err := f.config.Serving.QueryStrings(f.Context(), "select id::text from "+relation.SQL+" as cached")
			relation.Close()
			require.NoError(f, err)
			require.Equal(f, [][]string{{"1"}}, rows)
		}
		require.ErrorContains(f, f.Tier.Drop(f.Context(), c.Table, base), "database is closed")
	})
}

func TestLakeWorksAfterItsDirectoryIsMoved(t *testing.T) {
	runInBothFormats(t, func(f fixture) {
		c := f.Cache("orders", "id")
		c.Apply(tiertest.All, "1,a 2,b")
		f.config.Root = filepath.Join(f.TempDir(), "größe [1] *?'%20#")
		require.NoError(f, os.Rename(f.Dir, f.config.Root))
		f.Restart()
		c.RequireRows("1,a 2,b")
		c.Apply(tiertest.None, "2,B 3,c")
		require.Contains(f, c.Maintain().Location, f.config.Root)
		f.Restart()
		c.RequireRows("1,a 2,B 3,c")
	})
}

func TestForeignFilesAreRejectedAndPreserved(t *testing.T) {
	runInBothFormats(t, func(f fixture) {
		directory := filepath.Join(f.Dir, string(f.config.Format))
		f.writeFile(filepath.Join(directory, "files", "data", "mine.parquet"), "rows")
		f.writeFile(filepath.Join(directory, "table", "metadata", "00000-0b1e4c1e-52a5-4d0c-9a0e-3c1f6d1a7e11.metadata.json"), "{}")
		f.writeFile(filepath.Join(directory, "table", "_delta_log", "00000000000000000000.json"), `{"commitInfo":{"operation":"WRITE"}}`)
		c := f.Cache("orders")
		c.Apply(tiertest.All, "1,a")
		for _, name := range []string{"notes.txt", "data/mine.parquet", "metadata/notes.txt", "_delta_log/notes.txt"} {
			f.writeFile(filepath.Join(directory, "orders", name), "mine")
		}
		f.adopt()
		f.requireClaimRejected("files", "files that larder did not create, such as data/mine.parquet")
		f.requireClaimRejected("table", "a table that larder did not create")
		c.Maintain()
		c.Drop()
		require.Len(f, f.listFiles("orders/"), 4)
		require.Len(f, f.listFiles(""), 4+3+1)
	})
}

func TestUnwritableDirectoryIsRejected(t *testing.T) {
	runInBothFormats(t, func(f fixture) {
		f.writeFile(f.Dir, "a file")
		f.requireClaimRejected("orders", f.Dir+" cannot be written")
	})
}

func TestDeltaTableThatAnotherEngineAlteredIsRejectedByName(t *testing.T) {
	t.Parallel()
	f := newFixture(t, engine.Config{}, lake.Config{Format: model.Delta})
	for message, action := range map[string]string{
		"added deletion vectors": `{"add":{"path":"x.parquet","deletionVector":{"storageType":"i","cardinality":1}}}`,
		"features futureFeature": `{"protocol":{"minReaderVersion":3,"minWriterVersion":7,"readerFeatures":["futureFeature"],"writerFeatures":["futureFeature"]}}`,
		"changed its rows":       `{"remove":{"path":"x.parquet","dataChange":true}}`,
	} {
		c := f.Cache("orders")
		base := c.Apply(tiertest.All, "1,a")
		f.writeFile(filepath.Join(base.Location, "_delta_log", "00000000000000000002.json"), `{"commitInfo":{"operation":"VACUUM END"}}`)
		base = c.Apply(tiertest.None, "2,b")
		f.writeFile(filepath.Join(base.Location, "_delta_log", "00000000000000000004.json"), action)
		f.requireAllRejected(c, base, message)
		c.Drop()
		require.Empty(f, f.listFiles("orders"))
	}
}

func TestIcebergTableWithDeleteFilesIsRejectedByName(t *testing.T) {
	t.Parallel()
	f := newFixture(t, engine.Config{}, lake.Config{Format: model.Iceberg})
	c := f.Cache("orders", "id")
	base := c.Apply(tiertest.All, "1,a")
	metadata := readIcebergMetadata(f, base)
	parent := metadata.CurrentSnapshot()
	snapshot := &table.Snapshot{
		SnapshotID: 7, ParentSnapshotID: &parent.SnapshotID, SequenceNumber: parent.SequenceNumber + 1, TimestampMs: parent.TimestampMs,
		ManifestList: base.Location + "/metadata/snap-7-0b1e4c1e-52a5-4d0c-9a0e-3c1f6d1a7e11.avro",
	}
	parentList, err := os.ReadFile(parent.ManifestList)
	require.NoError(f, err)
	manifests, err := iceberg.ReadManifestList(bytes.NewReader(parentList))
	require.NoError(f, err)
	deletes := iceberg.NewManifestFile(2, base.Location+"/metadata/deletes.avro", 1, 0, 7).Content(iceberg.ManifestContentDeletes).Build()
	var list bytes.Buffer
	require.NoError(f, iceberg.WriteManifestList(2, &list, 7, &parent.SnapshotID, &snapshot.SequenceNumber, 0, slices.Concat(manifests, []iceberg.ManifestFile{deletes})))
	f.writeFile(snapshot.ManifestList, list.String())
	next, err := table.UpdateTableMetadata(metadata, []table.Update{
		table.NewAddSnapshotUpdate(snapshot), table.NewSetSnapshotRefUpdate(table.MainBranch, 7, table.BranchRef, 0, 0, 0),
	}, "")
	require.NoError(f, err)
	text, err := json.Marshal(next)
	require.NoError(f, err)
	f.writeFile(base.Location+"/metadata/v3.metadata.json", string(text))

	f.requireAllRejected(c, base, "another engine has added delete files")
	f.config.Installation = "second"
	f.Restart()
	f.adopt()
	f.requireAllRejected(c, base, "another engine has added delete files")
	c.Drop()
	require.Empty(f, f.listFiles("orders"))
}

// readIcebergMetadata finds a table's metadata as an external reader does.
func readIcebergMetadata(f fixture, head tiers.Head) table.Metadata {
	hint, err := os.ReadFile(head.Location + "/metadata/version-hint.text")
	require.NoError(f, err)
	text, err := os.ReadFile(head.Location + "/metadata/v" + string(hint) + ".metadata.json")
	require.NoError(f, err)
	metadata, err := table.ParseMetadataBytes(text)
	require.NoError(f, err)
	return metadata
}

func TestDroppedCacheIsCreatedAgainInAHierarchicalNamespace(t *testing.T) {
	for _, format := range formats {
		c := newFixture(t, engine.Config{}, lake.Config{Format: format, Root: buckets.HierarchicalAzure(t)}).Cache("orders", "id")
		c.Apply(tiertest.All, "1,a")
		c.Drop()
		c.Apply(tiertest.All, "2,b")
		c.Maintain()
		c.RequireRows("2,b")
	}
}
