package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/coordinator/internal/cachestate"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/query"
)

// A snapshot is the catalog state that the statuses are built from.
type snapshot struct {
	now        time.Time
	defs       *model.Definitions
	cadences   map[string]model.Cadence
	stored     cachestate.Stored
	lastErrors map[string]string
	nextRuns   map[string]time.Time
	paused     map[string]bool
}

// ListCaches returns, by name, the visible caches that match patterns, or all if there are none. It
// includes stored data whose cache is no longer declared, and queries no source. Projections are
// those of this server.
func (s *Service) ListCaches(ctx context.Context, principal authz.Principal, patterns ...string) ([]CacheStatus, error) {
	p, err := authz.Load(ctx, s.catalog, principal)
	if err != nil {
		return nil, err
	}
	caches, err := s.buildStatuses(ctx, patterns)
	if p.CanAdministerAll() {
		return caches, err
	}
	caches = slices.DeleteFunc(caches, func(cache CacheStatus) bool { return !p.CanView(cache.Dataset) })
	if errors.As(err, &apierror.NotFound{}) || (err == nil && len(caches) == 0 && len(patterns) > 0) {
		return nil, apierror.NotFoundf("%s may see no cache called %s", p.User(), strings.Join(patterns, " or "))
	}
	for i, cache := range caches {
		if !p.CanAdminister(cache.Dataset) {
			caches[i].LastError, caches[i].Location, caches[i].Notes, caches[i].Projections = authz.RedactError(cache.LastError), nil, nil, []query.Projection{}
			caches[i].CreatedByUser = ""
		}
	}
	return caches, err
}

func (s *Service) buildStatuses(ctx context.Context, patterns []string) ([]CacheStatus, error) {
	state, err := s.loadSnapshot(ctx)
	if err != nil {
		return nil, err
	}
	names, err := state.selectNames(slices.DeleteFunc(slices.Clone(patterns), func(p string) bool { return p == "" }))
	if err != nil {
		return nil, err
	}
	outages := s.outageNotes(ctx, state.defs)
	statuses := make([]CacheStatus, len(names))
	for i, name := range names {
		statuses[i] = state.buildStatus(name)
		statuses[i].Projections = s.router.Projections(ctx, name)
		if dataset, err := state.defs.Dataset(name); err == nil {
			statuses[i].Notes = append(statuses[i].Notes, outages[dataset.Source]...)
		}
	}
	s.markDamaged(ctx, state.stored, statuses)
	return statuses, nil
}

// markDamaged marks as stale the caches whose tiers have lost rows.
func (s *Service) markDamaged(ctx context.Context, stored cachestate.Stored, statuses []CacheStatus) {
	var serving []catalog.Materialization
	for _, status := range statuses {
		if materialization, loaded := stored.FindServing(status.Dataset); loaded {
			serving = append(serving, materialization)
		}
	}
	damage := s.backends.FindDamage(ctx, serving)
	for i, status := range statuses {
		if note := damage[status.Dataset]; note != "" {
			statuses[i].Stale, statuses[i].Notes = true, append(status.Notes, note)
		}
	}
}

// loadSnapshot stops at the first error, since during an outage each read would wait for its
// own timeout.
func (s *Service) loadSnapshot(ctx context.Context) (state snapshot, err error) {
	state.now = time.Now()
	if state.defs, err = s.catalog.Definitions.Current(ctx); err != nil {
		return state, err
	}
	if state.stored, err = cachestate.LoadStored(ctx, s.catalog); err != nil {
		return state, err
	}
	failures, err := s.catalog.Runs.Failures(ctx)
	if err != nil {
		return state, err
	}
	state.cadences, state.lastErrors = state.defs.Cadences(), map[string]string{}
	for _, failure := range failures {
		if !state.isSuperseded(failure) {
			state.lastErrors[failure.Dataset] = failure.Error
		}
	}
	if _, state.nextRuns, err = s.scheduler.NextRuns(ctx, state.now); err != nil {
		return state, err
	}
	state.paused, err = s.catalog.Jobs.Paused(ctx)
	return state, err
}

// isSuperseded reports whether failure is a validate that a later refresh made irrelevant, by
// reading or comparing every row.
func (s *snapshot) isSuperseded(failure catalog.Failure) bool {
	if failure.Operation != model.Validate {
		return false
	}
	dataset, declared := cachestate.FindDeclared(s.defs, failure.Dataset)
	stored, loaded := s.stored.FindServing(failure.Dataset)
	progress := stored.Head.Progress
	return declared && loaded && (progress.ValidatedAt.After(*failure.At) || dataset.Cache.Refresh == model.Full && progress.FreshAsOf.After(*failure.At))
}

// outageNotes returns a note for each source whose circuit breaker is open.
func (s *Service) outageNotes(ctx context.Context, defs *model.Definitions) map[string][]string {
	notes := map[string][]string{}
	for name := range defs.Sources {
		if outage, open := s.backends.Outage(ctx, name); open {
			notes[name] = []string{fmt.Sprintf("source %s is down since %s, last tried %s ago: %v",
				name, outage.Since.UTC().Format(time.RFC3339), time.Since(outage.LastAttempt).Round(time.Second), outage)}
		}
	}
	return notes
}

func (s *snapshot) selectNames(patterns []string) ([]string, error) {
	var names []string
	add := func(datasets []model.Dataset) {
		for _, dataset := range datasets {
			names = append(names, dataset.Name)
		}
	}
	if len(patterns) == 0 {
		names = slices.Collect(maps.Keys(s.stored))
		add(s.defs.Cached())
	}
	for _, pattern := range patterns {
		before := len(names)
		for name := range s.stored {
			if model.Match(pattern, name) && !s.defs.IsCached(name) {
				names = append(names, name)
			}
		}
		selected, err := s.defs.Select([]string{pattern})
		if err != nil && len(names) == before {
			return nil, apierror.NotFound{Err: err}
		}
		add(selected)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

func (s *snapshot) buildStatus(name string) CacheStatus {
	dataset, declared := cachestate.FindDeclared(s.defs, name)
	stored, loaded := s.stored.FindServing(name)
	placement := stored.Placement
	if !loaded && declared {
		placement = dataset.Placement
	} else if !loaded {
		placement = s.stored[name][0].Placement
	}
	head := stored.Head
	status := CacheStatus{
		Dataset: name, Tier: placement.Tier, Format: orNull(placement.Format),
		Rows: head.Rows, Bytes: head.Bytes, Version: head.Version,
		FreshAsOf: orNull(head.Progress.FreshAsOf.UTC()), Watermark: orNull(head.Progress.Watermark),
		ValidatedAt: orNull(head.Progress.ValidatedAt.UTC()),
		Location:    orNull(model.Redact(head.Location)),
		LastError:   orNull(s.lastErrors[name]), NextRunAt: orNull(s.nextRuns[name].UTC()),
	}
	if !declared {
		status.Notes = []string{cachestate.DescribeUndeclared(s.defs, name)}
		return status
	}
	status.Refresh, status.Schedule, status.Paused = dataset.Cache.Refresh, dataset.Cache.Schedule, s.paused[name]
	creator := s.defs.CreatorOf(name)
	if status.CreatedBy = creator.By; creator.By != model.ByFile {
		status.CreatedByUser = cmp.Or(creator.User, model.Owner)
	}
	if expiry, ok := s.defs.Runtime.Expiries[name]; ok {
		status.UncacheAt = new(expiry.At())
	}
	outdated := loaded && head.Progress.Fingerprint != dataset.Fingerprint
	limit := dataset.Cache.StaleAfter(s.cadences[name])
	status.Stale = outdated || head.Progress.Divergence != "" || (limit > 0 && (!loaded || s.now.Sub(head.Progress.FreshAsOf) > limit))
	status.Notes = s.buildNotes(dataset)
	return status
}

func (s *snapshot) buildNotes(dataset model.Dataset) []string {
	var notes []string
	stored, loaded := s.stored.FindServing(dataset.Name)
	limit := dataset.Cache.MaxStaleness
	switch changedInputs := s.newerInputs(dataset, stored); {
	case !loaded:
		notes = append(notes, "not loaded yet")
	case stored.Head.Progress.Fingerprint != dataset.Fingerprint:
		notes = append(notes, "its definition changed; queries go live until it is refreshed")
	case limit > 0 && s.now.Sub(stored.Head.Progress.FreshAsOf) > time.Duration(limit):
		notes = append(notes, fmt.Sprintf("older than its max_staleness of %s; queries go live", limit))
	case len(changedInputs) > 0:
		notes = append(notes, "older than its inputs: "+strings.Join(changedInputs, ", "))
	}
	if divergence := stored.Head.Progress.Divergence; divergence != "" {
		notes = append(notes, "differs from its source: "+divergence)
	}
	if loaded && stored.Placement != dataset.Placement {
		notes = append(notes, "not yet moved to "+dataset.Placement.String())
	}
	if s.paused[dataset.Name] {
		notes = append(notes, "paused")
	} else if !s.cadences[dataset.Name].Refreshed {
		notes = append(notes, cachestate.UnrefreshedNote)
	}
	return notes
}

// newerInputs lists the cached inputs that have changed since a view was read.
func (s *snapshot) newerInputs(dataset model.Dataset, stored catalog.Materialization) []string {
	return slices.DeleteFunc(s.defs.CachedInputs(dataset.Name), func(name string) bool {
		input, loaded := s.stored.FindServing(name)
		return !loaded || input.Head.ContentID() == stored.Head.Progress.Inputs[name]
	})
}

func orNull[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}
