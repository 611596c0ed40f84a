package tiers

import (
	"context"
	"slices"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
)

// TableOf returns the Table that a dataset's cache settings describe.
func TableOf(dataset model.Dataset, key []string) Table {
	settings := dataset.Cache
	return Table{Name: dataset.Name, Key: key, Partition: settings.Partition, Timezone: settings.Timezone, PartCount: settings.PartCount}
}

// AdaptTo returns t adapted to store the version of another table: with head's key, and partitioned
// only by columns in head's schema.
func (t Table) AdaptTo(head Head) Table {
	t.Key = head.Key
	t.Partition = slices.DeleteFunc(slices.Clone(t.Partition), func(p model.Partition) bool {
		_, stored := head.Schema.Find(p.Column)
		return !stored
	})
	return t
}

// ExportVersion exports the rows of a snapshot, and returns the change that copies its version into
// another table. The caller sets its Run and Base.
func ExportVersion(ctx context.Context, e *engine.Engine, rows *Snapshot, target parts.Target) (Change, error) {
	target.NoDigest = true
	added, err := e.Export(ctx, "select "+sqltext.Names(rows.Schema.Names())+" from "+rows.SQL, target)
	if err == nil {
		err = rows.Verify()
	}
	return Change{
		Schema: rows.Schema, Progress: rows.Head.Progress, Version: rows.Head.Version,
		Remove: Selection{All: true}, Add: Rows{Parts: added, Unique: true},
	}, err
}
