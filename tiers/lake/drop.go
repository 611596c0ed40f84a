package lake

import (
	"context"
	"slices"
	"time"

	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/tiers/lake/format"
)

// Drop implements tiers.Tier. It first commits a tombstone, and deletes that commit last, so an
// interrupted drop can be resumed.
func (t *Tier) Drop(ctx context.Context, table tiers.Table, base tiers.Head) error {
	loc := t.locateDataset(table.Name)
	s, err := t.loadState(ctx, loc)
	if err != nil || s == nil {
		return err
	}
	if !s.Record.Dropped {
		if s.Record.Head.Commit != base.Commit {
			return tiers.ErrConflict
		}
		e := t.newEdit(s)
		e.Record.Dropped = true
		if s, err = t.publishEdit(ctx, loc, s, e); err != nil {
			return err
		}
	}
	return t.purgeTable(ctx, loc, s, true)
}

// purgeTable deletes a dropped table. If wait is false, the files of open scans are left for the
// maintenance of the next table.
func (t *Tier) purgeTable(ctx context.Context, loc format.Location, s *format.State, wait bool) error {
	listed, err := objects.List(ctx, loc.Dir)
	if err != nil {
		return err
	}
	// If the dropped table is still the latest, every listed file belongs to it.
	if same, err := t.isLatest(ctx, loc, s); err != nil || !same {
		return err
	}
	if wait {
		if err := awaitReaders(ctx, loc); err != nil {
			return err
		}
	}
	inUse, err := filesInUse(ctx, loc)
	if err != nil {
		return err
	}
	if err := t.deleteFiles(ctx, slices.DeleteFunc(filterPartEntries(listed), func(e objects.Entry) bool { return inUse[e.Name] })); err != nil {
		return err
	}
	// Check again after the deletes: a later table's log would reuse this one's file names.
	if same, err := t.isLatest(ctx, loc, s); err != nil || !same {
		return err
	}
	if err := t.journal.deleteRows(ctx, s.Record.Table); err != nil {
		return err
	}
	log := slices.DeleteFunc(t.format.ListObsolete(s, listed, time.Now()), func(e objects.Entry) bool { return e.Name == s.Entry })
	if err := t.deleteFiles(ctx, log); err != nil {
		return err
	}
	if err := t.format.Unregister(ctx, loc); err != nil {
		return err
	}
	if err := objects.Remove(ctx, objects.Join(loc.Dir, s.Entry)); err != nil {
		return err
	}
	objects.RemoveEmptyDirs(loc.Dir)
	return nil
}

func (t *Tier) isLatest(ctx context.Context, loc format.Location, s *format.State) (bool, error) {
	current, err := t.format.Load(ctx, loc, nil)
	return current != nil && current.Record.Head.Commit == s.Record.Head.Commit, err
}
