package lake

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/tiers/lake/format"
)

// Commit implements tiers.Tier.
func (t *Tier) Commit(ctx context.Context, table tiers.Table, c tiers.Change) (tiers.Head, error) {
	if c.Add.Select != "" {
		return tiers.Head{}, fault.Permanentf("a lake has no database to run a query in")
	}
	loc := t.locateDataset(table.Name)
	base, err := t.loadUnaltered(ctx, loc)
	if err != nil {
		return tiers.Head{}, err
	}
	done, err := c.Check(table, headOf(loc, base))
	if err != nil {
		return tiers.Head{}, err
	}
	if done {
		return headOf(loc, base), t.format.WriteHints(ctx, loc, base)
	}
	next, err := t.commit(ctx, loc, base, table, c)
	if err == nil {
		return headOf(loc, next), nil
	}
	if !errors.Is(err, tiers.ErrConflict) && ctx.Err() != nil {
		return tiers.Head{}, ctx.Err()
	}
	// The commit may have succeeded with its response lost, or have failed because of a concurrent
	// commit.
	if current, loadErr := t.loadState(ctx, loc); loadErr == nil {
		if done, rejection := c.Check(table, headOf(loc, current)); done {
			return headOf(loc, current), t.format.WriteHints(ctx, loc, current)
		} else if rejection != nil {
			err = rejection
		}
	}
	return tiers.Head{}, err
}

func (t *Tier) commit(ctx context.Context, loc format.Location, base *format.State, table tiers.Table, c tiers.Change) (*format.State, error) {
	e := t.newEdit(base)
	head := base.Record.Head
	if c.Replaces(head) {
		e.Record.Partition, e.Record.Timezone, e.Record.PartCount = table.Partition, table.Timezone, table.PartCount
	}
	e.Record.Head = c.NextHead(table, head, tiers.Outcome{}) // for its schema and key
	w, err := t.newFileWriter(loc, base, e.Record)
	if err != nil {
		return nil, err
	}
	var outcome tiers.Outcome
	if e.Files, outcome, err = w.applyChange(ctx, c); err != nil {
		w.discardFiles(ctx, nil)
		return nil, err
	}
	e.Timestamp = time.Now()
	e.Record.Head = c.NextHead(table, head, outcome)
	e.Record.Head.MaintenanceAt = t.nextMaintenanceAfterCommit(base, e, w.partitioning)
	next, err := t.publishEdit(ctx, loc, base, e)
	if err != nil {
		return nil, err // the files are left for maintenance, as the commit may have succeeded
	}
	for _, part := range slices.Concat(c.Add.Parts, c.Remove.Keys) {
		if name, ok := w.newFileName(part); ok {
			w.createdFiles = append(w.createdFiles, name)
		}
	}
	w.discardFiles(ctx, e.Files)
	return next, nil
}

// newEdit returns the commit after base, initially one that only advances the head.
func (t *Tier) newEdit(base *format.State) format.Edit {
	e := format.Edit{Record: base.Record, Files: base.Files, Timestamp: time.Now(), Retention: t.config.VersionRetention}
	e.Record.Sequence++
	e.Record.Head = e.Record.Head.WithNewCommitID()
	return e
}

// publishEdit commits e as the table's latest state. A nil base creates the table.
func (t *Tier) publishEdit(ctx context.Context, loc format.Location, base *format.State, e format.Edit) (*format.State, error) {
	_, e.Record.Head.Bytes = format.SumSizes(e.Files)
	row := journalRow{table: e.Record.Table, commit: e.Record.Head.Commit, sequence: e.Record.Sequence, triedAt: e.Timestamp}
	if base != nil {
		row.replaces = append(namesOf(format.SubtractFiles(base.Files, e.Files)), base.Manifests...)
	}
	if err := t.journal.addRow(ctx, row, base == nil); err != nil {
		return nil, err
	}
	next, err := t.format.Commit(ctx, loc, base, e)
	if err != nil {
		return nil, err
	}
	if err := t.checkNotSuperseded(ctx, loc, next); err != nil {
		return nil, err
	}
	if next.Record.Dropped {
		t.states.Delete(loc.Name)
		return next, nil
	}
	t.states.Store(loc.Name, next)
	return next, t.format.WriteHints(ctx, loc, next)
}

// checkNotSuperseded detects a worker that paused just before it wrote its log entry, and found
// that name free only because maintenance or a drop had since deleted it.
func (t *Tier) checkNotSuperseded(ctx context.Context, loc format.Location, s *format.State) error {
	latest, err := t.journal.latestSequence(ctx, s.Record.Table)
	if err != nil || latest == s.Record.Sequence {
		return err
	}
	if latest > 0 {
		return tiers.ErrConflict // maintenance deletes the entry with the other old ones
	}
	entry := objects.Join(loc.Dir, s.Entry)
	text, err := objects.ReadFile(ctx, entry)
	if err == nil && bytes.Contains(text, []byte(s.Record.Head.Commit)) {
		err = objects.Remove(ctx, entry)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return tiers.ErrConflict
}
