package delta

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/tiers/lake/format"
)

// Commit implements format.Format.
func (Format) Commit(ctx context.Context, loc format.Location, base *format.State, e format.Edit) (*format.State, error) {
	l, previousFiles := log{version: -1}, []format.File(nil)
	info := &commitInfo{Timestamp: e.Timestamp.UnixMilli(), Operation: "CREATE TABLE", EngineInfo: appID, Record: &e.Record}
	if base != nil {
		l, previousFiles, info.Operation = logOf(base), base.Files, "WRITE"
	}
	if e.Compacts {
		info.Operation = "OPTIMIZE"
	}
	actions := []action{{CommitInfo: info}, {Txn: &txn{AppID: appID, Version: e.Record.Sequence, LastUpdated: info.Timestamp}}}
	if e.Record.Altered == "" {
		changes, err := l.buildActions(loc, previousFiles, e)
		if err != nil {
			return nil, err
		}
		actions = append(actions, changes...)
	}
	lines, err := encodeActions(actions)
	if err != nil {
		return nil, err
	}
	next := l.withActions(actions)
	next.version++
	err = objects.PutIfAbsent(ctx, objects.Join(loc.Dir, entryName(next.version, commitSuffix)), lines)
	if errors.Is(err, fs.ErrExist) {
		return nil, tiers.ErrConflict
	}
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(next.removes, func(_ string, r *remove) bool {
		return r.DeletionTimestamp <= e.Timestamp.Add(-e.Retention).UnixMilli()
	})
	return next.newState(e.Record, e.Files), nil
}

// buildActions returns the actions that change a log with previousFiles into the state e.
func (l log) buildActions(loc format.Location, previousFiles []format.File, e format.Edit) ([]action, error) {
	s, err := newLayout(e)
	if err != nil {
		return nil, err
	}
	var actions []action
	if required := protocolFor(s.columns); required.MinWriterVersion > l.protocol.MinWriterVersion {
		actions = append(actions, action{Protocol: &required})
	}
	meta, err := s.buildMetaData(loc, e, l.metaData.CreatedTime)
	if err != nil {
		return nil, err
	}
	if !reflect.DeepEqual(meta, l.metaData) {
		actions = append(actions, action{MetaData: &meta})
	}
	for _, file := range format.SubtractFiles(previousFiles, e.Files) {
		actions = append(actions, action{Remove: &remove{
			Path: file.Name, DeletionTimestamp: e.Timestamp.UnixMilli(), DataChange: !e.Compacts,
			ExtendedFileMetadata: true, PartitionValues: l.adds[file.Name].PartitionValues, Size: file.Bytes,
		}})
	}
	added := format.SubtractFiles(e.Files, previousFiles)
	if !slices.Equal(meta.PartitionColumns, l.metaData.PartitionColumns) {
		added = e.Files // the files contain their partition columns, so adding them to the log again is enough
	}
	for _, file := range added {
		a, err := s.newAddAction(file, e)
		if err != nil {
			return nil, err
		}
		actions = append(actions, action{Add: a})
	}
	return actions, nil
}

// protocolFor returns the minimum protocol that columns require.
func protocolFor(columns parts.Schema) protocol {
	if !slices.ContainsFunc(columns, func(c parts.Column) bool { return c.Type.Kind == parts.Timestamp }) {
		return protocol{MinReaderVersion: 1, MinWriterVersion: 2}
	}
	// A table that upgrades from writer version 2 must list the features of that version.
	return protocol{
		MinReaderVersion: 3, ReaderFeatures: []string{"timestampNtz"},
		MinWriterVersion: 7, WriterFeatures: []string{"appendOnly", "invariants", "timestampNtz"},
	}
}

func (s layout) buildMetaData(loc format.Location, e format.Edit, created int64) (metaData, error) {
	if created == 0 {
		created = e.Timestamp.UnixMilli()
	}
	retention := fmt.Sprintf("interval %d seconds", (e.Retention+time.Second-1)/time.Second)
	meta := metaData{
		ID: e.Record.Table, Name: loc.Name, CreatedTime: created, PartitionColumns: []string{},
		Format: fileFormat{Provider: "parquet", Options: textMap{}},
		Configuration: textMap{
			"delta.deletedFileRetentionDuration": &retention,
			"delta.dataSkippingStatsColumns":     new(s.statsColumns(e.Files)),
		},
	}
	for _, field := range s.partitionFields {
		meta.PartitionColumns = append(meta.PartitionColumns, field.Name)
	}
	var err error
	meta.SchemaString, err = schemaString(s.columns)
	return meta, err
}
