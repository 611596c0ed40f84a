package fleet

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/workflows"
)

// A primaryTier is a tier that also sends its changes to the node's replicas, before the run ends.
type primaryTier struct{ localTier }

func (primaryTier) Prepare(_ context.Context, _ tiers.Table, s parts.Schema) (parts.Target, error) {
	return newStagingTarget(s)
}

// Commit is not rolled back if a replica fails: that replica detects its own lag.
func (t primaryTier) Commit(ctx context.Context, table tiers.Table, c tiers.Change) (tiers.Head, error) {
	head, err := t.localTier.Commit(ctx, table, c)
	if err != nil {
		return head, err
	}
	replicas, err := t.process.listReplicas(ctx)
	if err != nil || len(replicas) == 0 || head.ContentID() == c.Base.ContentID() {
		return head, err
	}
	payload := t.process.newPayloadDir(table.Name)
	defer payload.remove(ctx)
	c.Version = head.Version
	if err = objects.SaveJSON(ctx, payload.manifestPath(), c); err == nil {
		err = t.sendChange(ctx, replicas, table, payload)
	}
	if err != nil {
		slog.WarnContext(ctx, "a replica missed a change", "dataset", table.Name, "error", err)
	}
	return head, nil
}

// Maintain also sends a full export to lagging replicas. No other run can change the cache
// concurrently, so they can apply the next change incrementally.
func (t primaryTier) Maintain(ctx context.Context, table tiers.Table) (tiers.Head, error) {
	head, err := t.localTier.Maintain(ctx, table)
	if err != nil {
		return head, err
	}
	replicas, err := t.process.listReplicas(ctx)
	if err != nil || !head.Loaded() {
		return head, err
	}
	replicas = slices.DeleteFunc(replicas, func(replica catalog.Member) bool {
		resp, err := t.process.call(ctx, workflows.MemberQueue(replica.ID), request{Method: methodCompare, Placement: t.placement, Table: table})
		return err != nil || hasSameRows(resp.Head, head)
	})
	if len(replicas) == 0 {
		return head, nil
	}
	payload := t.process.newPayloadDir(table.Name)
	defer payload.remove(ctx)
	if _, err = t.export(ctx, table, tiers.Scan{Version: head.VersionID()}, payload); err == nil {
		err = t.sendChange(ctx, replicas, table.AdaptTo(head), payload)
	}
	if err != nil {
		slog.WarnContext(ctx, "a replica could not be brought up to date", "dataset", table.Name, "error", err)
	}
	return head, nil
}

func hasSameRows(a, b tiers.Head) bool { return a.VersionID() == b.VersionID() && a.Rows == b.Rows }

func (t primaryTier) sendChange(ctx context.Context, replicas []catalog.Member, table tiers.Table, payload payloadDir) error {
	errs := make([]error, len(replicas))
	var calls sync.WaitGroup
	for i, replica := range replicas {
		calls.Go(func() {
			_, errs[i] = t.process.call(ctx, workflows.MemberQueue(replica.ID), request{Method: methodApply, Placement: t.placement, Table: table, PayloadDir: payload})
		})
	}
	calls.Wait()
	return errors.Join(errs...)
}

// listReplicas returns the node's live replicas. It fails on a server that is no longer the
// primary, whose commits must reach neither the replicas nor the catalog.
func (p *Process) listReplicas(ctx context.Context) ([]catalog.Member, error) {
	members, err := p.listMembers(ctx)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(members, func(m catalog.Member) bool { return m.Primary && m.ID == p.self.ID }) {
		return nil, errNotPrimary
	}
	return slices.DeleteFunc(members, func(m catalog.Member) bool { return m.Node != p.self.Node || m.Primary || !m.Alive }), nil
}

// checkPromotion rejects a server that has no rows of a loaded cache, for example because it was
// started in the wrong directory: every other server would replicate it and lose its own rows.
func (p *Process) checkPromotion(ctx context.Context) error {
	materializations, err := p.listNodeMaterializations(ctx)
	if err != nil {
		return err
	}
	materializations = slices.DeleteFunc(materializations, func(stored catalog.Materialization) bool {
		return !stored.Serving || !stored.Head.Loaded() || p.config.Backends.LocalHead(localCacheOf(stored)).Loaded()
	})
	if len(materializations) == 0 {
		return nil
	}
	missing := materializations[0].Dataset
	if len(materializations) > 1 {
		missing += fmt.Sprintf(" and %d more", len(materializations)-1)
	}
	return fmt.Errorf("%s holds no rows of %s, which all of node %s would lose with --promote; promote a replica on its own "+
		"data directory, or add --accept-loss and refresh them", p.config.DataDir, missing, p.self.Node)
}

// becomePrimary makes the catalog mirror this server's heads. Where another server may have
// committed versions that this one lacks, it starts a new version sequence, so that one version
// never identifies two sets of rows. Progress is stored with the rows, so the next refresh misses
// none.
func (p *Process) becomePrimary(ctx context.Context, promoted bool) error {
	materializations, err := p.listNodeMaterializations(ctx)
	if err != nil {
		return err
	}
	for _, stored := range materializations {
		head := p.config.Backends.LocalHead(localCacheOf(stored))
		// Replicas continue to serve a cache that the primary has lost, until its next refresh.
		if !promoted && (!head.Loaded() || !isLagging(head, stored.Head)) {
			continue
		}
		if stored.Head, err = p.startNewVersionSequence(ctx, stored, head); err != nil {
			return err
		}
		stored.Serving = stored.Serving && stored.Head.Loaded()
		if err := p.catalog.Definitions.PutMaterialization(ctx, stored); err != nil {
			return err
		}
	}
	if !promoted {
		return nil
	}
	if err := p.dropOrphans(ctx, materializations); err != nil {
		return err
	}
	return p.catalog.Leases.CompletePromotion(ctx, p.self)
}

func (p *Process) startNewVersionSequence(ctx context.Context, mirror catalog.Materialization, head tiers.Head) (tiers.Head, error) {
	if !head.Loaded() {
		return head, nil
	}
	tier, err := p.openLocalTier(ctx, mirror.Placement)
	if err != nil {
		return head, err
	}
	change := tiers.NewOriginChange(head, mirror.Head)
	if hasSameRows(head, mirror.Head) {
		// Changes without rows were not sent to replicas.
		change.Progress, change.Version = mirror.Head.Progress, head.Version
		change.Progress.Origin = change.Run
	}
	return tier.Commit(ctx, tiers.Table{Name: mirror.Dataset, Key: head.Key}, change)
}
