package definitions

import (
	"context"
	"fmt"
	"time"

	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/coordinator/internal/draft"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/workflows"
)

// Apply makes the file's definitions current, or changes nothing on any validation error. It then
// moves and rebuilds the caches that need it, and waits for those jobs.
func (s *Service) Apply(ctx context.Context, principal authz.Principal, file File, options ApplyOptions) (Plan, error) {
	if _, err := authz.Require(ctx, s.catalog, principal, authz.Permissions.AuthorizeApply); err != nil {
		return Plan{}, err
	}
	defs, err := parseFile(file)
	if err != nil {
		return Plan{}, err
	}
	var plan Plan
	err = draft.Edit(ctx, s.catalog, func(ctx context.Context, d *draft.Draft) (err error) {
		plan, err = s.applyToDraft(ctx, d, defs, options)
		return err
	})
	for i := 0; err == nil && !options.NoWait && i < len(plan.Jobs); i++ {
		for err == nil && !plan.Jobs[i].Status.Ended() {
			plan.Jobs[i], err = s.dispatcher.Wait(ctx, plan.Jobs[i].ID, time.Minute)
		}
	}
	return plan, err
}

func (s *Service) applyToDraft(ctx context.Context, d *draft.Draft, file *model.Definitions, options ApplyOptions) (Plan, error) {
	if options.IfChanged && !differsFromApplied(file, d.State) {
		return Plan{Changes: []Change{}, Notes: []model.Problem{}}, nil
	}
	plan, err := s.planFile(ctx, d, file, options)
	if err != nil {
		return plan, err
	}
	if options.Adopt {
		d.State.Runtime.SourcesAdoptedAt = time.Now().UTC()
	}
	if err := d.Commit(ctx); err != nil {
		return plan, err
	}
	// The definitions are stored, so their runs must start even if the caller has disconnected.
	ctx = context.WithoutCancel(ctx)
	if options.Adopt {
		if err := s.adoptPlacements(ctx, d); err != nil {
			return plan, fmt.Errorf("the file is applied, but %w", err)
		}
	}
	if plan.Jobs, err = s.startRuns(ctx, plan.Changes); err != nil {
		return plan, err
	}
	return plan, s.dispatcher.SyncSchedules(ctx)
}

// startRuns submits one job for each operation that changes require.
func (s *Service) startRuns(ctx context.Context, changes []Change) ([]model.JobRun, error) {
	operations := map[Action]model.Operation{ActionMove: model.Move, ActionRebuild: model.Refresh, ActionPrune: model.Drop}
	var jobs []model.JobRun
	for _, action := range []Action{ActionMove, ActionRebuild, ActionPrune} {
		request := workflows.JobRequest{Work: model.Work{Operation: operations[action]}}
		for _, change := range changes {
			if change.Action == action {
				request.Names = append(request.Names, change.Name)
			}
		}
		if len(request.Names) == 0 {
			continue
		}
		job, err := s.dispatcher.Submit(ctx, request)
		if err != nil {
			return jobs, fmt.Errorf("the file is applied, but its %s did not start; apply it again: %w", action, err)
		}
		jobs = append(jobs, job)
	}
	return jobs, nil
}

// adoptPlacements takes ownership of every placement that the definitions or a materialization
// name.
func (s *Service) adoptPlacements(ctx context.Context, d *draft.Draft) error {
	placements := map[model.Placement]bool{}
	for _, dataset := range d.After.Cached() {
		placements[dataset.Placement] = true
	}
	for _, materializations := range d.Stored {
		for _, stored := range materializations {
			placements[stored.Placement] = true
		}
	}
	for placement := range placements {
		tier, err := s.backends.Tier(ctx, placement)
		if adopter, ok := tier.(tiers.Adopter); ok {
			err = adopter.Adopt(ctx)
		}
		if err != nil {
			return fmt.Errorf("%s was not adopted: %w", placement, err)
		}
	}
	return nil
}
