package lake

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"syscall"
	"uuid"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/tiers/lake/format"
)

// Claim implements tiers.Tier.
func (t *Tier) Claim(ctx context.Context, table tiers.Table) (tiers.Head, error) {
	loc := t.locateDataset(table.Name)
	s, err := t.claim(ctx, loc, table.Name)
	if errors.Is(err, tiers.ErrConflict) { // a concurrent claim created the table first
		s, err = t.claim(ctx, loc, table.Name)
	}
	if !fault.IsPermanent(err) && (errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.ENOTDIR)) {
		err = fault.Permanentf("%s cannot be written: %w", objects.StripOptions(t.config.Root), err)
	}
	if err != nil {
		return tiers.Head{}, err
	}
	return t.inspectState(ctx, loc, s)
}

func (t *Tier) claim(ctx context.Context, loc format.Location, dataset string) (*format.State, error) {
	s, err := t.loadUnaltered(ctx, loc)
	if err != nil {
		return nil, err
	}
	if exists(s) {
		if err := checkWritable(ctx, loc); err != nil {
			return nil, err
		}
		return s, t.format.WriteHints(ctx, loc, s) // in case a crash followed the last commit
	}
	if s != nil { // a drop was interrupted
		if err := t.purgeTable(ctx, loc, s, false); err != nil {
			return nil, err
		}
	}
	if err := t.checkVacant(ctx, loc); err != nil {
		return nil, err
	}
	e := t.newEdit(&format.State{Record: format.Record{Table: uuid.New().String(), Dataset: dataset, Installation: t.config.Installation}})
	s, err = t.publishEdit(ctx, loc, nil, e)
	if errors.Is(err, tiers.ErrConflict) {
		// A retried request conflicts with its own first attempt.
		if created, loadErr := t.loadState(ctx, loc); loadErr == nil && exists(created) && created.Record.Table != e.Record.Table {
			return created, t.journal.deleteRows(ctx, e.Record.Table)
		}
	}
	return s, err
}

// checkWritable writes and deletes a file. It is named like a part, so maintenance deletes it if it
// is orphaned.
func checkWritable(ctx context.Context, loc format.Location) error {
	location := objects.Join(loc.Dir, format.DataDirectory, uuid.New().String()+".parquet")
	if err := objects.WriteUnsynced(ctx, location, []byte{0}); err != nil {
		return err
	}
	return objects.Remove(ctx, location)
}

// checkVacant rejects a location that contains anything but files orphaned by a dropped table of
// this installation, and writes the root's marker.
func (t *Tier) checkVacant(ctx context.Context, loc format.Location) error {
	listed, err := objects.List(ctx, loc.Dir)
	if err != nil {
		return err
	}
	marked, err := t.checkMarker(ctx)
	if err != nil {
		return err
	}
	for _, entry := range listed {
		if marked && (partNamePattern.MatchString(entry.Name) || t.format.MayBeOrphan(entry.Name)) {
			continue
		}
		if s, err := t.loadState(ctx, loc); err != nil || s != nil {
			return cmp.Or(err, tiers.ErrConflict)
		}
		return fault.Permanentf("%s holds files that larder did not create, such as %s; move them, or store the lake elsewhere", loc.PublicPath, entry.Name)
	}
	if marked {
		return nil
	}
	return t.writeMarker(ctx)
}
