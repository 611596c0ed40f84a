package strategy

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers"
)

// finishChange completes the plan's change with readParts, and commits it.
func (c *cache) finishChange(ctx context.Context, p *plan, readParts []parts.Part) (result Result, err error) {
	rowsRead, keyed := parts.CountRows(readParts), len(p.Table.Key) > 0
	change := &p.Change
	change.Add.Parts = readParts
	if rowsRead == 0 && c.guardsAgainstEmptySource(p) {
		if err := c.awaitReload(ctx, p); err != nil {
			return result, err
		}
	}
	if err := p.checkMassDelete(change.Base.Rows-rowsRead, history{}); err != nil && p.NeedsDeleteGuard {
		return result, c.recordDivergence(ctx, p, err)
	}
	switch {
	case p.Compare:
		if err := c.planRepair(ctx, p, readParts); err != nil {
			return result, c.recordDivergence(ctx, p, err)
		}
		if c.attempt.Work.DryRun {
			outcome := model.Outcome{Tier: c.dataset.Placement.Tier, Version: change.Base.Version, RowsRead: rowsRead, Note: "dry run: " + p.Note}
			return Result{Outcome: outcome}, c.staging.remove(ctx)
		}
	case p.Series != p.Attempt && keyed && !c.hasStableRows():
		change.Add.Parts, err = c.reconcile(ctx, p, readParts)
	case p.sameAsStored(readParts):
		change.Remove, change.Add = tiers.Selection{}, tiers.Rows{}
		defer deleteParts(ctx, readParts)
	case change.Remove.Where != nil && keyed:
		var moved []parts.Part
		moved, err = c.fetchMovedRows(ctx, p, readParts)
		change.Add.Parts = append(slices.Clip(readParts), moved...)
	}
	if err == nil && len(p.CaseInsensitiveColumns) > 0 && !change.Remove.All && !p.Compare && len(change.Add.Parts) > 0 {
		err = c.replaceEquivalentKeys(ctx, p)
	}
	if err != nil {
		return result, err
	}
	return c.commit(ctx, p, rowsRead)
}

// sameAsStored reports whether the last change wrote exactly these rows to exactly this slice.
func (p *plan) sameAsStored(readParts []parts.Part) bool {
	return p.State.LastReplacement != "" && p.State.LastReplacement == p.digestReplacement(readParts)
}

// digestReplacement returns a digest of the replaced slice and the added rows, or "" if there is
// none.
func (p *plan) digestReplacement(added []parts.Part) string {
	digest, hasDigest := parts.Digest(added)
	if remove := p.Change.Remove; !hasDigest || p.Change.Add.Select != "" || !remove.All && remove.Where == nil {
		return ""
	}
	text, _ := json.Marshal(struct { // Marshaling this type cannot fail.
		Slice  *parts.Filter
		Schema parts.Schema
		Rows   int64
		Digest uint64
	}{p.Change.Remove.Where, p.Change.Schema, parts.CountRows(added), digest})
	return fmt.Sprintf("%.16x", sha256.Sum256(text))
}

func deleteParts(ctx context.Context, unused []parts.Part) {
	for _, part := range unused {
		_ = objects.Remove(ctx, part.Path) // Maintenance deletes any remaining files.
	}
}

func (c *cache) commit(ctx context.Context, p *plan, rowsRead int64) (result Result, err error) {
	change := p.Change
	if !change.IsEmpty() {
		p.State.LastReplacement = p.digestReplacement(change.Add.Parts)
		if !change.Remove.All {
			p.State.Stamp = "" // The rows no longer come from a single load.
		}
	}
	p.State.SourceProgress = p.BaseQuery.Progress.Load()
	if !p.FullReadAt.IsZero() {
		if change.Progress.Divergence = p.Divergence; p.Divergence == "" {
			change.Progress.ValidatedAt = p.FullReadAt
		}
		if p.Compare && c.attempt.Work.Operation == model.Refresh {
			p.State.Drift.chargeBudget(p.FullReadAt)
		} else if c.tracksDrift() {
			p.State.Drift.reserveBudget(p.FullReadAt)
		}
	}
	if change.Progress.Strategy, err = json.Marshal(p.State); err != nil {
		return result, err
	}
	if err := c.Catalog.Sync(ctx); err != nil {
		return result, err
	}
	if _, current, err := c.LookUpDataset(ctx, c.dataset.Name); err != nil {
		return result, err
	} else if definitionOf(current) != p.Definition {
		return result, errRedefined
	}
	head, err := c.commitChange(ctx, p.Table, change)
	if err != nil {
		return result, err
	}
	if !change.Remove.All {
		p.addWideningNotes(head.Schema)
	}
	if change.Add.Select != "" {
		rowsRead = head.Written
	}
	return c.finalizeRun(ctx, head, model.Outcome{RowsRead: rowsRead, Note: p.Note})
}

func (p *plan) addWideningNotes(schema parts.Schema) {
	for _, old := range p.Change.Base.Schema {
		if column, _ := schema.Find(old.Name); column.Type != old.Type {
			p.addNote("widened column %q from %s to %s", old.Name, old.Type, column.Type)
		}
	}
}

// finalizeRun runs after a commit: it marks the materialization as serving and deletes the run's
// staging files.
func (c *cache) finalizeRun(ctx context.Context, head tiers.Head, outcome model.Outcome) (Result, error) {
	if err := c.publishHead(ctx, head); err != nil {
		return Result{}, err
	}
	outcome.Tier, outcome.Version = c.dataset.Placement.Tier, head.Version
	outcome.RowsWritten, outcome.RowsDeleted = head.Written, head.Deleted
	// Maintenance deletes whatever cannot be deleted now, and the files of earlier attempts.
	hasLeftoverFiles := c.staging.remove(ctx) != nil || c.attempt.Number > 1
	if err := c.dropOldMaterializations(ctx); err != nil {
		hasLeftoverFiles = true
		outcome.Note += fmt.Sprintf(" (the previous materialization is not deleted yet: %v)", err)
	}
	due := !head.MaintenanceAt.IsZero() && !head.MaintenanceAt.After(time.Now())
	return Result{Outcome: outcome, MaintenanceDue: due || hasLeftoverFiles}, nil
}
