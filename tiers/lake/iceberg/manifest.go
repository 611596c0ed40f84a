package iceberg

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers/lake/bounds"
	"github.com/larder-cache/larder/tiers/lake/format"
)

// A manifest lists some of a snapshot's files.
type manifest struct {
	iceberg.ManifestFile
	entries []entry // those that are not deleted
}

// An entry is a file, and the snapshot that added it.
type entry struct {
	format.File
	snapshot, sequence int64
	deleted            bool
}

func readManifestList(ctx context.Context, loc format.Location, snapshot *table.Snapshot) ([]iceberg.ManifestFile, error) {
	data, err := objects.ReadFile(ctx, objects.Join(loc.Dir, relativeName(snapshot.ManifestList)))
	if err != nil {
		return nil, err
	}
	return iceberg.ReadManifestList(bytes.NewReader(data))
}

// hasDeleteFiles only selects the wording of an error, so it returns false for an unreadable
// manifest list.
func hasDeleteFiles(ctx context.Context, loc format.Location, snapshot *table.Snapshot) bool {
	list, _ := readManifestList(ctx, loc, snapshot)
	return slices.ContainsFunc(list, func(m iceberg.ManifestFile) bool {
		return m.ManifestContent() == iceberg.ManifestContentDeletes
	})
}

func readManifests(ctx context.Context, loc format.Location, v *version, columns parts.Schema) ([]manifest, error) {
	snapshot := v.CurrentSnapshot()
	if snapshot == nil {
		return nil, nil
	}
	list, err := readManifestList(ctx, loc, snapshot)
	if err != nil {
		return nil, err
	}
	s := layout{columns: columns, ids: fieldIDs(v.CurrentSchema())}
	manifests := make([]manifest, len(list))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(objects.MaxConcurrency)
	for i, file := range list {
		group.Go(func() (err error) {
			manifests[i], err = s.readManifest(ctx, loc, file)
			return err
		})
	}
	return manifests, group.Wait()
}

func (s layout) readManifest(ctx context.Context, loc format.Location, file iceberg.ManifestFile) (manifest, error) {
	m := manifest{ManifestFile: file}
	data, err := objects.ReadFile(ctx, objects.Join(loc.Dir, relativeName(file.FilePath())))
	if err != nil {
		return m, err
	}
	entries, err := iceberg.ReadManifest(file, bytes.NewReader(data), true)
	if err != nil {
		return m, fmt.Errorf("%s: %w", file.FilePath(), err)
	}
	for _, e := range entries {
		m.entries = append(m.entries, entry{File: s.fileOf(e.DataFile()), snapshot: e.SnapshotID(), sequence: e.SequenceNum()})
	}
	return m, nil
}

func (s layout) fileOf(data iceberg.DataFile) format.File {
	file := format.File{Name: relativeName(data.FilePath()), Bytes: data.FileSizeBytes()}
	file.Rows, file.Columns = data.Count(), make([]bounds.Column, len(s.columns))
	nulls, lower, upper := data.NullValueCounts(), data.LowerBoundValues(), data.UpperBoundValues()
	for i, id := range s.ids {
		column := bounds.Column{NullCount: bounds.UnknownNullCount}
		if count, ok := nulls[id]; ok {
			column.NullCount = count
		}
		low, hasLow := lower[id]
		high, hasHigh := upper[id]
		if kind := s.columns[i].Type.Kind; hasLow && hasHigh {
			column.HasRange, column.Min, column.Max = true, deserialize(low, kind), deserialize(high, kind)
		}
		file.Columns[i] = column
	}
	return file
}

func (s layout) dataFile(loc format.Location, file format.File) (iceberg.DataFile, error) {
	partition, err := s.partitionOf(file)
	if err != nil {
		return nil, err
	}
	builder, err := iceberg.NewDataFileBuilder(s.spec, iceberg.EntryContentData, loc.PublicPath+"/"+file.Name,
		iceberg.ParquetFile, partition, nil, nil, file.Rows, file.Bytes)
	if err != nil {
		return nil, err
	}
	values, nulls := map[int]int64{}, map[int]int64{}
	lower, upper := map[int][]byte{}, map[int][]byte{}
	for i, column := range file.Columns {
		id, kind := s.ids[i], s.columns[i].Type.Kind
		values[id] = file.Rows
		if column.NullCount != bounds.UnknownNullCount {
			nulls[id] = column.NullCount
		}
		if column.HasRange {
			lower[id], upper[id] = serialize(column.Min, kind), serialize(column.Max, kind)
		}
	}
	return builder.ValueCounts(values).NullValueCounts(nulls).LowerBoundValues(lower).UpperBoundValues(upper).Build(), nil
}

// encodeManifest encodes the entries of a manifest that a snapshot adds.
func (s layout) encodeManifest(loc format.Location, name string, snapshot *table.Snapshot, entries []entry) (manifest, []byte, error) {
	var m manifest
	var data bytes.Buffer
	writer, err := iceberg.NewManifestWriter(formatVersion, &data, s.spec, s.schema, snapshot.SnapshotID)
	if err != nil {
		return m, nil, err
	}
	for _, e := range entries {
		file, err := s.dataFile(loc, e.File)
		if err != nil {
			return m, nil, err
		}
		write := writer.Existing
		if e.deleted {
			write = writer.Delete
		} else if m.entries = append(m.entries, e); e.snapshot == snapshot.SnapshotID {
			write = writer.Add
		}
		if err := write(iceberg.NewManifestEntry(iceberg.EntryStatusEXISTING, &e.snapshot, &e.sequence, &e.sequence, file)); err != nil {
			return m, nil, err
		}
	}
	if err := writer.Close(); err != nil {
		return m, nil, err
	}
	m.ManifestFile, err = writer.ToManifestFile(loc.PublicPath+"/"+name, int64(data.Len()))
	return m, data.Bytes(), err
}

// serialize writes a value in Iceberg's single-value form.
func serialize(v bounds.Value, kind parts.Kind) []byte {
	switch kind {
	case parts.Bool:
		return []byte{byte(v.Int())}
	case parts.Int32, parts.Date:
		return binary.LittleEndian.AppendUint32(nil, uint32(v.Int()))
	case parts.Int64, parts.Timestamp, parts.TimestampTZ:
		return binary.LittleEndian.AppendUint64(nil, uint64(v.Int()))
	case parts.Decimal:
		return v.Signed()
	default:
		return append([]byte{}, v...)
	}
}

func deserialize(b []byte, kind parts.Kind) bounds.Value {
	switch kind {
	case parts.Text, parts.Binary, parts.UUID:
		return bounds.Value(b)
	case parts.Decimal:
		return bounds.FromSigned(b)
	default:
		v, _ := bounds.FromLittleEndian(b)
		return v
	}
}
