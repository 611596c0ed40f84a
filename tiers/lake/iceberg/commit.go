package iceberg

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/larder-cache/larder/tiers/lake/format"
)

// Commit implements format.Format.
func (f *Format) Commit(ctx context.Context, loc format.Location, base *format.State, e format.Edit) (*format.State, error) {
	record, err := json.Marshal(e.Record)
	if err != nil {
		return nil, err
	}
	properties := iceberg.Properties{recordProperty: string(record)}
	if base == nil {
		return f.create(ctx, loc, e, properties)
	}
	next := logOf(base)
	var updates []table.Update
	if e.Record.Altered == "" {
		s, err := f.resolveLayout(base, e.Record)
		if err != nil {
			return nil, err
		}
		updates = s.buildUpdates(loc, next.version)
		d := newPendingSnapshot(loc, base, e, s, len(updates) > 0)
		current := next.CurrentSnapshot()
		if d.hasChanges() || f.catalog.comparesSnapshots() {
			if next.manifests, err = d.writeManifests(ctx); err != nil {
				return nil, err
			}
			current = d.snapshot
			updates = append(updates, table.NewAddSnapshotUpdate(current),
				table.NewSetSnapshotRefUpdate(table.MainBranch, current.SnapshotID, table.BranchRef, 0, 0, 0))
			properties[signatureProperty] = snapshotSignature(current, s.ids)
		}
		// Catalogs built on older Java libraries accept one id per update.
		for _, id := range findExpiredSnapshots(next.Snapshots(), current, e) {
			updates = append(updates, table.NewRemoveSnapshotsUpdate([]int64{id}, false))
		}
	}
	updates = append(updates, table.NewSetPropertiesUpdate(properties))
	if next.version, err = f.catalog.update(ctx, loc, next.version, updates); err != nil {
		return nil, err
	}
	return next.newState(e.Record), nil
}

func (f *Format) create(ctx context.Context, loc format.Location, e format.Edit, properties iceberg.Properties) (*format.State, error) {
	properties[table.PropertyFormatVersion] = strconv.Itoa(formatVersion)
	properties[table.MetadataPreviousVersionsMaxKey] = strconv.Itoa(format.MaxRetainedCommits)
	first, err := table.NewMetadata(newSchema(0, e.Record.Schema(), []int{1}), iceberg.UnpartitionedSpec,
		table.UnsortedSortOrder, loc.PublicPath, properties)
	if err != nil {
		return nil, err
	}
	created, err := f.catalog.create(ctx, loc, first)
	if err != nil {
		return nil, err
	}
	return log{version: created}.newState(e.Record), nil
}

// buildUpdates returns the updates that give a table this layout, and its new location if its
// directory was moved.
func (s layout) buildUpdates(loc format.Location, v *version) []table.Update {
	var updates []table.Update
	if v.Location() != loc.PublicPath {
		updates = append(updates, table.NewSetLocationUpdate(loc.PublicPath))
	}
	// Referring to the last added schema or spec lets a catalog assign it another id. The Java library
	// rejects that reference if the table already had it.
	const lastAdded = -1
	switch id := s.schema.ID; {
	case id == v.CurrentSchema().ID:
	case slices.ContainsFunc(v.Schemas(), func(known *iceberg.Schema) bool { return known.ID == id }):
		updates = append(updates, table.NewSetCurrentSchemaUpdate(id))
	default:
		updates = append(updates, table.NewAddSchemaUpdate(s.schema), table.NewSetCurrentSchemaUpdate(lastAdded))
	}
	switch id := s.spec.ID(); {
	case id == v.DefaultPartitionSpec():
	case v.PartitionSpecByID(id) != nil:
		updates = append(updates, table.NewSetDefaultSpecUpdate(id))
	default:
		updates = append(updates, table.NewAddPartitionSpecUpdate(&s.spec, false), table.NewSetDefaultSpecUpdate(lastAdded))
	}
	return updates
}

// findExpiredSnapshots returns the ids of the snapshots replaced at least e.Retention ago, or more
// than format.MaxRetainedCommits commits ago.
func findExpiredSnapshots(previous []table.Snapshot, current *table.Snapshot, e format.Edit) []int64 {
	if current == nil {
		return nil
	}
	previous = slices.SortedFunc(slices.Values(previous), func(a, b table.Snapshot) int { return int(b.SequenceNumber - a.SequenceNumber) })
	var expired []int64
	replaced := current.TimestampMs
	for i, snapshot := range previous {
		if snapshot.SnapshotID != current.SnapshotID && (i >= format.MaxRetainedCommits || replaced <= e.Timestamp.Add(-e.Retention).UnixMilli()) {
			expired = append(expired, snapshot.SnapshotID)
		}
		replaced = snapshot.TimestampMs
	}
	return expired
}
