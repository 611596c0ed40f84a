package lake

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/tiers/lake/bounds"
	"github.com/larder-cache/larder/tiers/lake/format"
)

const (
	// maintenanceCommitInterval bounds the log of a table whose commits replace no file.
	maintenanceCommitInterval = 2 * format.MaxRetainedCommits
	// inUseRetryDelay is how long maintenance postpones deleting an expired file that a scan still
	// reads.
	inUseRetryDelay = time.Minute
)

// Maintain implements tiers.Tier.
func (t *Tier) Maintain(ctx context.Context, table tiers.Table) (tiers.Head, error) {
	loc := t.locateDataset(table.Name)
	base, err := t.loadUnaltered(ctx, loc)
	if err != nil || !exists(base) {
		return tiers.Head{}, err
	}
	listed, err := objects.List(ctx, loc.Dir)
	if err != nil {
		return tiers.Head{}, err
	}
	e := t.newEdit(base)
	w, err := t.newFileWriter(loc, base, e.Record)
	if err != nil {
		return tiers.Head{}, err
	}
	// A full disk must not prevent maintenance from freeing space, so it continues if compaction
	// fails.
	compacted, compactErr := w.compact(ctx)
	if compactErr == nil {
		e.Files = compacted
	}
	w.discardFiles(ctx, e.Files)
	e.Timestamp, e.Compacts, e.Record.MaintenanceSequence = time.Now(), true, e.Record.Sequence
	if e.Record.Head.MaintenanceAt, err = t.nextMaintenanceAfterMaintenance(ctx, loc, base, e); err != nil {
		return tiers.Head{}, err
	}
	next, err := t.publishEdit(ctx, loc, base, e)
	if err == nil {
		err = t.collectGarbage(ctx, loc, next, listed, e.Timestamp.Add(-e.Retention))
	}
	if err = cmp.Or(err, compactErr); err != nil {
		return tiers.Head{}, err
	}
	return headOf(loc, next), nil
}

// collectGarbage deletes the files in listed that are not referenced by s, by a version replaced
// after expiry, or by an open scan.
func (t *Tier) collectGarbage(ctx context.Context, loc format.Location, s *format.State, listed []objects.Entry, expiry time.Time) error {
	recent, err := t.journal.listReplacedAfter(ctx, s.Record.Table, expiry)
	if err != nil {
		return err
	}
	inUse, err := filesInUse(ctx, loc)
	if err != nil {
		return err
	}
	live := setOf(namesOf(s.Files))
	isReferenced := func(entry objects.Entry) bool {
		_, isRecent := recent[entry.Name]
		return isRecent || inUse[entry.Name] || live[entry.Name]
	}
	if err := t.deleteFiles(ctx, slices.DeleteFunc(filterPartEntries(listed), isReferenced)); err != nil {
		return err
	}
	// Unlike parts, log files have names that a later table would reuse.
	if latest, err := t.journal.latestSequence(ctx, s.Record.Table); err != nil || latest == 0 {
		return err
	}
	if err := t.deleteFiles(ctx, slices.DeleteFunc(t.format.ListObsolete(s, listed, expiry), isReferenced)); err != nil {
		return err
	}
	return t.journal.trimRows(ctx, s.Record.Table, s.Record.Sequence, expiry)
}

func filterPartEntries(listed []objects.Entry) []objects.Entry {
	return slices.DeleteFunc(slices.Clone(listed), func(entry objects.Entry) bool { return !partNamePattern.MatchString(entry.Name) })
}

// deleteFiles deletes entries, and the engines' cached copies of them.
func (t *Tier) deleteFiles(ctx context.Context, entries []objects.Entry) error {
	locations := make([]string, len(entries))
	for i, entry := range entries {
		locations[i] = entry.Location
	}
	t.config.Serving.EvictParts(locations)
	t.config.Files.EvictParts(locations)
	return objects.Remove(ctx, locations...)
}

// expiryOf returns when to delete files that were replaced at the given time. It adds an eighth of
// the retention, so that one maintenance run deletes the files of many commits.
func (t *Tier) expiryOf(replaced time.Time) time.Time {
	return replaced.Add(t.config.VersionRetention + t.config.VersionRetention/8).UTC()
}

// minNonZeroTime returns the earlier of a and b, treating the zero time as never.
func minNonZeroTime(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// nextMaintenanceAfterCommit returns when maintenance is due once e is committed.
func (t *Tier) nextMaintenanceAfterCommit(base *format.State, e format.Edit, p bounds.Partitioning) time.Time {
	due := base.Record.Head.MaintenanceAt
	if len(format.SubtractFiles(base.Files, e.Files)) > 0 {
		due = minNonZeroTime(due, t.expiryOf(e.Timestamp))
	}
	needsCompaction := slices.ContainsFunc(planCompactions(e.Files, p, e.Record.PartCount), func(small []format.File) bool { return len(small) >= smallFileThreshold })
	if needsCompaction || e.Record.Sequence-e.Record.MaintenanceSequence >= maintenanceCommitInterval {
		due = minNonZeroTime(due, e.Timestamp.UTC())
	}
	return due
}

// nextMaintenanceAfterMaintenance returns when the files that this maintenance must retain can be
// deleted.
func (t *Tier) nextMaintenanceAfterMaintenance(ctx context.Context, loc format.Location, base *format.State, e format.Edit) (time.Time, error) {
	replaced, err := t.journal.listReplacedAfter(ctx, e.Record.Table, e.Timestamp.Add(-e.Retention))
	if err != nil {
		return time.Time{}, err
	}
	if e.Retention > 0 {
		for _, file := range format.SubtractFiles(base.Files, e.Files) {
			replaced[file.Name] = e.Timestamp
		}
	}
	var due time.Time
	live := setOf(namesOf(e.Files))
	for name, replacedAt := range replaced {
		if partNamePattern.MatchString(name) && !live[name] {
			due = minNonZeroTime(due, t.expiryOf(replacedAt))
		}
	}
	inUse, err := filesInUse(ctx, loc)
	for name := range inUse {
		if _, recent := replaced[name]; !recent && !live[name] {
			due = minNonZeroTime(due, e.Timestamp.Add(inUseRetryDelay).UTC())
		}
	}
	return due, err
}
