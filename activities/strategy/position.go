package strategy

import (
	"context"
	"slices"

	"github.com/larder-cache/larder/activities/strategy/watermark"
	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
)

// readPosition returns the source's current position. It fails if the source is not the database
// that the stored rows came from, unless it has been adopted.
func (p *planner) readPosition(ctx context.Context) (sources.Position, error) {
	tracker, err := p.tracker()
	if err != nil {
		return sources.Position{}, err
	}
	return p.checkSameDatabase(tracker.Position(ctx, p.BaseQuery))
}

// readClock is readPosition without the list of open transactions.
func (p *planner) readClock(ctx context.Context) (sources.Position, error) {
	if clock, ok := p.reader.(sources.Clock); ok {
		return p.checkSameDatabase(clock.BasicPosition(ctx, p.BaseQuery))
	}
	return p.readPosition(ctx)
}

func (p *planner) checkSameDatabase(position sources.Position, err error) (sources.Position, error) {
	if err == nil && p.isIncremental() && p.isOtherDatabase(position) && !p.isSourceAdopted() {
		err = fault.Permanentf("source %q now points at another database than the one it was cached from; correct its URL, "+
			"or run `larder apply --adopt` if it is that database's successor, as after pg_upgrade", p.dataset.Source)
	}
	return position, err
}

// isSourceAdopted reports whether `apply --adopt` has run since the last refresh.
func (p *planner) isSourceAdopted() bool {
	return p.definitions.Runtime.SourcesAdoptedAt.After(p.Change.Base.Progress.FreshAsOf)
}

func (p *planner) isOtherDatabase(position sources.Position) bool {
	return p.previousState.Database != "" && !sources.IsSameIdentity(p.previousState.Database, position.Database)
}

// recordPosition stores the position at which the change is read.
func (p *planner) recordPosition(position sources.Position) {
	p.State.Database, p.State.Generation, p.State.NextWriter = position.Database, position.Generation, position.Open.Next
}

// untrackedChangeReason returns the reason that rows may have changed undetected, or "".
func (p *planner) untrackedChangeReason(position sources.Position) string {
	switch {
	case !p.isIncremental():
		return ""
	case p.isOtherDatabase(position):
		return "the source was adopted with a new identity"
	case p.shared == nil && !position.IsStandby && position.Open.Next < p.previousState.NextWriter:
		return "the source was restored to an earlier time"
	case !sources.IsSameIdentity(position.Generation, p.previousState.Generation):
		return "the table was restored, recreated, truncated or rewritten"
	}
	return ""
}

// checkPartitions records the source table's partitions, and sets rebuildReason if rows have left
// with one, or have arrived in one below the safe watermark.
func (p *planner) checkPartitions(ctx context.Context, column watermark.Column, position sources.Position) error {
	previous := p.previousState.Partitions
	if p.State.Partitions = position.Partitions; !p.isIncremental() || previous == nil { // Earlier releases stored none.
		return nil
	}
	added := slices.DeleteFunc(slices.Clone(position.Partitions), func(id string) bool { return slices.Contains(previous, id) })
	if len(position.Partitions)-len(added) < len(previous) {
		p.rebuildReason = "a partition was detached, dropped, truncated or rewritten"
		return nil
	}
	prober, canProbe := p.reader.(sources.PartitionProber)
	safeWatermark := p.previousState.Watermark.Safe
	if len(added) == 0 || !canProbe || safeWatermark == nil {
		return nil
	}
	q := p.BaseQuery
	q.Filter = parts.Not(column.After(*safeWatermark))
	found, err := prober.HasRowsInPartitions(ctx, q, added)
	if found {
		p.rebuildReason = "a partition was attached with rows below the watermark"
	}
	return err
}

// newProgressMark keeps the run from reading a standby that is behind the stored rows.
func (p *planner) newProgressMark() *sources.ProgressMark {
	if p.attempt.Work.Full || p.Change.Base.Progress.Fingerprint != p.dataset.Fingerprint || p.isSourceAdopted() {
		return sources.NewProgressMark(0)
	}
	return sources.NewProgressMark(p.previousState.SourceProgress)
}
