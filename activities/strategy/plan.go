package strategy

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/larder-cache/larder/activities/strategy/periods"
	"github.com/larder-cache/larder/activities/strategy/watermark"
	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/tiers"
)

// A plan holds a Change with empty Add.Parts and the source query that fills it.
type plan struct {
	Attempt    int         `json:"attempt"`
	Definition definition  `json:"definition"`
	Table      tiers.Table `json:"table"`

	Change tiers.Change  `json:"change"`
	State  strategyState `json:"state"` // stored in the change's progress
	Note   string        `json:"note,omitempty"`

	// BaseQuery selects the whole dataset in its source. Read selects the subset to read, or is
	// nil.
	BaseQuery sources.Query  `json:"whole"`
	Read      *sources.Query `json:"read,omitempty"`
	// Compare means that the rows read are a listing to compare the cache with.
	Compare bool `json:"compare,omitempty"`

	// AboveSafeWatermark selects the rows that a CDC refresh reads.
	AboveSafeWatermark parts.Filter `json:"above_safe_watermark,omitzero"`
	// FullReadAt is when the plan was built, if it reads or compares every row.
	FullReadAt time.Time `json:"full_read_at,omitzero"`
	// Divergence describes the differences that a comparison found and the change does not repair.
	Divergence string `json:"-"`

	// NeedsDeleteGuard is set for a rebuild that a mass delete in the source may have triggered.
	NeedsDeleteGuard bool `json:"doubted,omitempty"`
	// CaseInsensitiveColumns are the key columns in which the source treats several spellings as
	// equal.
	CaseInsensitiveColumns []string `json:"case_blind,omitempty"`

	Target parts.Target    `json:"target"`
	Chunks []sources.Chunk `json:"chunks,omitempty"`
	// Slices are the filters of a split load. Each derives one chunk from Chunks[0].
	Slices []parts.Filter `json:"slices,omitempty"`
	// ExpectedRows estimates the row count of all chunks. It is not positive if unknown.
	ExpectedRows int64 `json:"expected_rows,omitempty"`
	// Series is the number of the attempt whose finished chunks this one reuses.
	Series int `json:"series"`

	description sources.Description // of BaseQuery; not saved with the plan
}

// A strategyState is the state that one refresh passes to the next. It is stored with the cache's
// rows, so its JSON must stay backward compatible.
type strategyState struct {
	Database   string `json:"database,omitempty"`
	Generation string `json:"generation,omitempty"`
	NextWriter uint64 `json:"next_writer,omitempty"`
	// Partitions is Position.Partitions as of the last CDC refresh.
	Partitions []string `json:"source_partitions,omitempty"`
	// SourceProgress is the value of BaseQuery.Progress at the last commit.
	SourceProgress uint64 `json:"source_progress,omitempty"`

	Watermark watermark.State `json:"watermark,omitzero"`
	// MaxWindowStart is the latest time at which the next window may start.
	MaxWindowStart time.Time `json:"reach_from,omitzero"`
	// Periods is the partition on which the window is measured. Only a cache with one has history.
	Periods *model.Partition `json:"periods,omitempty"`
	Drift   driftState       `json:"drift,omitzero"`

	// Stamp is the source's change stamp as of the last load.
	Stamp string `json:"stamp,omitempty"`
	// LastReplacement is the digest of the last replaced slice and its new rows. It is valid until
	// the next change.
	LastReplacement string `json:"replaced,omitempty"`
}

// A planner holds the inputs from which the strategies build a plan.
type planner struct {
	*cache
	*plan
	reader        sources.Source
	layout        periods.Layout
	previousState strategyState
	shared        *snapshotToken

	// rebuildReason is non-empty if the stored rows cannot be reused.
	rebuildReason string
}

// buildPlan decides what to read. A non-empty rebuildReason forces a rebuild.
func (c *cache) buildPlan(ctx context.Context, relocated relocation, rebuildReason string) (*plan, error) {
	base := relocated.head
	p := &planner{cache: c, plan: &plan{
		Attempt:    c.attempt.Number,
		Series:     c.attempt.Number,
		Definition: definitionOf(c.dataset),
		BaseQuery:  c.Backends.QueryOf(c.dataset),
		Change:     tiers.Change{Run: c.attempt.Run, Base: base, Schema: base.Schema, Progress: base.Progress},
	}}
	if relocated.discardedVersion > 0 {
		p.Change.Version = relocated.discardedVersion + 1
	}
	if len(base.Progress.Strategy) > 0 {
		if err := json.Unmarshal(base.Progress.Strategy, &p.previousState); err != nil {
			return nil, fault.Permanentf("its stored progress cannot be read: %w", err)
		}
		p.State = p.previousState
	}
	p.BaseQuery.Progress = p.newProgressMark()
	if base.MissingFile != "" {
		if err := c.checkMissingFileRebuild(); err != nil {
			return nil, err
		}
		rebuildReason = "its file " + base.MissingFile + " is missing"
	}
	if err := p.useSharedSnapshot(); err != nil {
		return nil, err
	}
	if err := p.describe(ctx); err != nil {
		return nil, err
	}
	if p.State.Periods == nil && !p.State.MaxWindowStart.IsZero() && p.hasWindow() { // Earlier releases did not store it.
		p.State.Periods, p.previousState.Periods = &p.layout.TimeBy, &p.layout.TimeBy
	}
	p.rebuildReason = cmp.Or(rebuildReason, p.findRebuildReason())
	if err := p.guardHistory(ctx); err != nil {
		return nil, err
	}
	return p.plan, p.chooseStrategy(ctx)
}

// describe checks the definition against the source, before anything is written.
func (p *planner) describe(ctx context.Context) (err error) {
	if p.reader, err = p.source(ctx); err != nil {
		return err
	}
	if p.description, err = p.reader.Describe(ctx, p.BaseQuery); err != nil {
		return err
	}
	key := p.dataset.Key
	if len(key) == 0 {
		key = p.description.Key
	}
	for _, name := range key {
		if _, err := p.description.Schema.Require(name); err != nil {
			return fault.Permanentf("key: %w", err)
		}
	}
	p.Table, p.Change.Progress.Collations = tiers.TableOf(p.dataset, key), p.description.Collations
	p.CaseInsensitiveColumns = slices.DeleteFunc(slices.Clone(p.description.CaseInsensitive), func(name string) bool { return !slices.Contains(key, name) })
	p.Change.Add.Unique = slices.Equal(slices.Sorted(slices.Values(key)), slices.Sorted(slices.Values(p.description.Key)))
	p.layout, err = periods.NewLayout(p.dataset.Cache.Partition, p.description.Schema, p.zone)
	return fault.Permanent(err)
}

func (p *planner) findRebuildReason() string {
	base := p.Change.Base
	switch {
	case !base.Loaded():
		return ""
	case base.Progress.Fingerprint != p.dataset.Fingerprint:
		return "its definition changed"
	case base.Progress.Layout != p.Definition.Layout:
		return "its strategy or partitions changed"
	case !slices.Equal(base.Key, p.Table.Key):
		return "its key changed"
	}
	if _, err := base.Schema.Widen(p.description.Schema); err != nil {
		return err.Error()
	}
	return ""
}

// isIncremental reports whether the run reuses the stored rows.
func (p *planner) isIncremental() bool {
	return p.Change.Base.Loaded() && p.rebuildReason == "" && !p.attempt.Work.Full
}

// hasWindow reports whether a refresh replaces only recent periods.
func (p *planner) hasWindow() bool {
	return p.dataset.Cache.Refresh == model.Partitions && p.layout.Time != nil && !p.isComputed()
}

func (p *planner) chooseStrategy(ctx context.Context) error {
	work := p.attempt.Work
	if work.Operation == model.Validate {
		if planned, err := p.planValidate(ctx); planned || err != nil {
			return err
		}
	}
	if work.IsBackfill() {
		if planned, err := p.planBackfill(ctx); planned || err != nil {
			return err
		}
	}
	switch {
	case p.isComputed():
		return p.planComputed(ctx)
	case p.dataset.Cache.Refresh == model.CDC:
		return p.planCDC(ctx)
	case p.hasWindow():
		return p.planWindow(ctx)
	default:
		return p.planLoad(ctx)
	}
}

// markRefreshed updates the change's progress for a refresh that starts reading now.
func (p *planner) markRefreshed() {
	progress := &p.Change.Progress
	progress.Layout = p.Definition.Layout
	progress.Fingerprint, progress.FreshAsOf = p.dataset.Fingerprint, time.Now().UTC()
	if p.shared != nil {
		progress.FreshAsOf = p.shared.TakenAt
	}
	if progress.Origin == "" {
		progress.Origin, progress.PlacedAt = p.attempt.Run, time.Now().UTC()
	}
}

// planRead plans to read columns of the rows that match filter.
func (p *planner) planRead(filter parts.Filter, columns ...string) {
	q := p.BaseQuery
	q.Filter, q.Columns = filter, columns
	p.Read = &q
}

// addNote appends to the run's note.
func (p *plan) addNote(format string, args ...any) {
	if p.Note != "" {
		p.Note += "; "
	}
	p.Note += fmt.Sprintf(format, args...)
}

// widenSchema widens the change's schema to fit readSchema, which has a subset of its columns.
func (p *plan) widenSchema(readSchema parts.Schema) error {
	widened := slices.Clone(p.Change.Schema)
	for _, column := range readSchema {
		i := slices.IndexFunc(widened, func(c parts.Column) bool { return c.Name == column.Name })
		if i < 0 {
			return schemaMismatchError(fmt.Sprintf("column %q is new", column.Name))
		}
		merged, err := widened[i : i+1].Widen(parts.Schema{column})
		if err != nil {
			return schemaMismatchError(err.Error())
		}
		widened[i] = merged[0]
	}
	p.Change.Schema = widened
	return nil
}

// A schemaMismatchError reports that the rows just read are incompatible with the stored schema.
type schemaMismatchError string

func (e schemaMismatchError) Error() string { return string(e) }
