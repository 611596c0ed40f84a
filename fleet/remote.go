package fleet

import (
	"context"
	"errors"

	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/tiers"
)

// Tier returns a placement's tier for a run. A serving node's caches are modified on its primary,
// wherever the run executes.
func (p *Process) Tier(ctx context.Context, placement model.Placement) (tiers.Tier, error) {
	switch ownerNode := placement.ServingNode(); {
	case ownerNode == "":
		return p.config.Backends.Tier(ctx, placement)
	case ownerNode != p.self.Node || !p.primary.Load():
		return remoteTier{p, placement}, nil
	}
	tier, err := p.openLocalTier(ctx, placement)
	return primaryTier{tier}, err
}

// A remoteTier is the tier of another process, accessed through Temporal.
type remoteTier struct {
	process   *Process
	placement model.Placement
}

func (r remoteTier) callPrimary(ctx context.Context, req request) (response, error) {
	members, err := r.process.listMembers(ctx)
	if err != nil {
		return response{}, err
	}
	route := members.routeToPrimary(r.placement.ServingNode())
	if route.WaitReason != "" {
		return response{}, sources.Outage{Awaitable: true, Cause: errors.New(route.WaitReason)}
	}
	req.Placement = r.placement
	return r.process.call(ctx, route.Queue, req)
}

func (r remoteTier) callForHead(ctx context.Context, req request) (tiers.Head, error) {
	resp, err := r.callPrimary(ctx, req)
	return resp.Head, err
}

func (r remoteTier) Head(ctx context.Context, t tiers.Table) (tiers.Head, error) {
	return r.callForHead(ctx, request{Method: methodHead, Table: t})
}

func (r remoteTier) Claim(ctx context.Context, t tiers.Table) (tiers.Head, error) {
	return r.callForHead(ctx, request{Method: methodClaim, Table: t})
}

func (r remoteTier) Maintain(ctx context.Context, t tiers.Table) (tiers.Head, error) {
	return r.callForHead(ctx, request{Method: methodMaintain, Table: t})
}

func (r remoteTier) Drop(ctx context.Context, t tiers.Table, base tiers.Head) error {
	_, err := r.callPrimary(ctx, request{Method: methodDrop, Table: t, Head: tiers.Head{Commit: base.Commit}})
	return err
}

func (remoteTier) Prepare(_ context.Context, _ tiers.Table, s parts.Schema) (parts.Target, error) {
	return newStagingTarget(s)
}

// newStagingTarget directs parts to staging, where workers can write them and replicas can read
// them.
func newStagingTarget(s parts.Schema) (parts.Target, error) {
	return parts.Target{Schema: s}, parts.CheckNames(s.Names())
}

func (r remoteTier) Commit(ctx context.Context, t tiers.Table, c tiers.Change) (tiers.Head, error) {
	payload := r.process.newPayloadDir(t.Name)
	defer payload.remove(ctx)
	if err := objects.SaveJSON(ctx, payload.manifestPath(), c); err != nil {
		return tiers.Head{}, err
	}
	return r.callForHead(ctx, request{Method: methodCommit, Table: t, PayloadDir: payload})
}

// Scan makes the primary export the rows to staging.
func (r remoteTier) Scan(ctx context.Context, t tiers.Table, s tiers.Scan) (_ *tiers.Snapshot, err error) {
	payload := r.process.newPayloadDir(t.Name)
	defer func() {
		if err != nil {
			payload.remove(ctx)
		}
	}()
	if err := objects.SaveJSON(ctx, payload.manifestPath(), s); err != nil {
		return nil, err
	}
	head, err := r.callForHead(ctx, request{Method: methodScan, Table: t, PayloadDir: payload})
	if err != nil {
		return nil, err
	}
	exported, err := objects.LoadJSON[tiers.Change](ctx, payload.manifestPath())
	if err != nil {
		return nil, err
	}
	rows, err := r.process.config.Backends.Serving.OpenParts(ctx, exported.Add.Parts, exported.Schema, nil)
	if err != nil {
		return nil, err
	}
	release := rows.Close
	rows.Close = func() {
		release()
		payload.remove(ctx)
	}
	return &tiers.Snapshot{Relation: rows, Head: head}, nil
}
