package iceberg

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"uuid"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/tiers/lake/format"
)

// Manifests with fewer entries than minManifestEntries are merged by every snapshot that changes
// files, so their number depends on the table's size and not on its history.
const (
	minManifestEntries = 128
	maxManifestEntries = 1024
)

// A pendingSnapshot is a snapshot that is not yet written.
type pendingSnapshot struct {
	layout
	loc               format.Location
	snapshot          *table.Snapshot
	previousManifests []manifest
	added, removed    []format.File
	// layoutChanged is true if the previous manifests have another schema, spec or location.
	layoutChanged bool
}

func newPendingSnapshot(loc format.Location, base *format.State, e format.Edit, s layout, layoutChanged bool) pendingSnapshot {
	l := logOf(base)
	d := pendingSnapshot{
		layout: s, loc: loc, previousManifests: l.manifests, layoutChanged: layoutChanged,
		added: format.SubtractFiles(e.Files, base.Files), removed: format.SubtractFiles(base.Files, e.Files),
	}
	d.snapshot = &table.Snapshot{
		SnapshotID:     rand.Int64(),
		SequenceNumber: l.LastSequenceNumber() + 1,
		TimestampMs:    max(e.Timestamp.UnixMilli(), l.LastUpdatedMillis()),
		SchemaID:       &s.schema.ID,
		Summary:        d.buildSummary(e),
	}
	d.snapshot.ManifestList = fmt.Sprintf("%s/%s/snap-%d-1-%s.avro", loc.PublicPath, metadataDirectory, d.snapshot.SnapshotID, uuid.New())
	if parent := l.CurrentSnapshot(); parent != nil {
		d.snapshot.ParentSnapshotID = &parent.SnapshotID
	}
	return d
}

func (d pendingSnapshot) hasChanges() bool {
	return d.layoutChanged || len(d.added) > 0 || len(d.removed) > 0
}

func (d pendingSnapshot) buildSummary(e format.Edit) *table.Summary {
	summary := &table.Summary{Operation: table.OpOverwrite, Properties: iceberg.Properties{
		"total-delete-files": "0", "total-position-deletes": "0", "total-equality-deletes": "0",
	}}
	switch {
	case e.Compacts:
		summary.Operation = table.OpReplace
	case len(d.removed) == 0:
		summary.Operation = table.OpAppend
	case len(d.added) == 0:
		summary.Operation = table.OpDelete
	}
	count := func(files []format.File, prefix, sizePrefix string) {
		rows, size := format.SumSizes(files)
		summary.Properties[prefix+"-data-files"] = strconv.Itoa(len(files))
		summary.Properties[prefix+"-records"] = strconv.FormatInt(rows, 10)
		summary.Properties[sizePrefix+"-files-size"] = strconv.FormatInt(size, 10)
	}
	count(d.added, "added", "added")
	count(d.removed, "deleted", "removed")
	count(e.Files, "total", "total")
	return summary
}

// planManifests returns the manifests that are reused unchanged, and the entries of new ones.
func (d pendingSnapshot) planManifests() (reused []manifest, entries []entry) {
	removed := make(map[string]bool, len(d.removed))
	for _, file := range d.removed {
		removed[file.Name] = true
	}
	for _, m := range d.previousManifests {
		affected := d.layoutChanged || slices.ContainsFunc(m.entries, func(e entry) bool { return removed[e.Name] })
		if !d.hasChanges() || !affected && len(m.entries) >= minManifestEntries {
			reused = append(reused, m)
			continue
		}
		for _, e := range m.entries {
			// A file with another layout cannot be described in this one, even as deleted.
			if e.deleted = removed[e.Name]; !e.deleted || !d.layoutChanged {
				entries = append(entries, e)
			}
		}
	}
	for _, file := range d.added {
		entries = append(entries, entry{File: file, snapshot: d.snapshot.SnapshotID, sequence: d.snapshot.SequenceNumber})
	}
	return reused, entries
}

// writeManifests stores the snapshot's manifests and their list.
func (d pendingSnapshot) writeManifests(ctx context.Context) ([]manifest, error) {
	manifests, entries := d.planManifests()
	files := map[string][]byte{}
	for chunk := range slices.Chunk(entries, maxManifestEntries) {
		name := metadataDirectory + "/" + uuid.New().String() + "-m0.avro"
		m, data, err := d.encodeManifest(d.loc, name, d.snapshot, chunk)
		if err != nil {
			return nil, err
		}
		manifests, files[name] = append(manifests, m), data
	}
	list, err := d.encodeList(manifests)
	if err != nil {
		return nil, err
	}
	files[relativeName(d.snapshot.ManifestList)] = list

	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(objects.MaxConcurrency)
	for name, data := range files {
		group.Go(func() error { return objects.WriteFile(ctx, objects.Join(d.loc.Dir, name), data) })
	}
	return manifests, group.Wait()
}

// encodeList also gives new manifests the sequence numbers that later lists repeat.
func (d pendingSnapshot) encodeList(manifests []manifest) ([]byte, error) {
	list := make([]iceberg.ManifestFile, len(manifests))
	for i, m := range manifests {
		sequence := m.SequenceNum()
		if m.SnapshotID() == d.snapshot.SnapshotID {
			sequence = d.snapshot.SequenceNumber
		}
		minimum := sequence
		for _, e := range m.entries {
			minimum = min(minimum, e.sequence)
		}
		list[i] = iceberg.NewManifestFile(formatVersion, m.FilePath(), m.Length(), m.PartitionSpecID(), m.SnapshotID()).
			SequenceNum(sequence, minimum).Partitions(withEmptyBounds(m.Partitions())).
			AddedFiles(m.AddedDataFiles()).ExistingFiles(m.ExistingDataFiles()).DeletedFiles(m.DeletedDataFiles()).
			AddedRows(m.AddedRows()).ExistingRows(m.ExistingRows()).DeletedRows(m.DeletedRows()).Build()
		manifests[i].ManifestFile = list[i]
	}
	var data bytes.Buffer
	err := iceberg.WriteManifestList(formatVersion, &data, d.snapshot.SnapshotID, d.snapshot.ParentSnapshotID,
		&d.snapshot.SequenceNumber, 0, list)
	return data.Bytes(), err
}

// withEmptyBounds prevents an empty-string bound from being written as a missing bound, which
// readers interpret as all values being NULL.
func withEmptyBounds(summaries []iceberg.FieldSummary) []iceberg.FieldSummary {
	summaries = slices.Clone(summaries)
	for i := range summaries {
		for _, bound := range []**[]byte{&summaries[i].LowerBound, &summaries[i].UpperBound} {
			if *bound != nil && len(**bound) == 0 {
				*bound = &[]byte{}
			}
		}
	}
	return summaries
}
