package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/internal/telemetry"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/workflows"
)

// maxClockChange is the largest backward DST transition of any time zone.
const maxClockChange = 2 * time.Hour

// listTimers returns the timers that defs requires, each with its caches.
func listTimers(defs *model.Definitions) map[workflows.Timer][]string {
	timers := map[workflows.Timer][]string{}
	for name, job := range defs.Jobs {
		if job.Schedule.Timed() {
			timers[workflows.Timer{Job: name, Schedule: job.Schedule, Timezone: job.Timezone}] = nil
		}
	}
	// A database whose tables are undiscovered needs its timer to discover them.
	for _, source := range defs.Sources {
		if !source.CachesAll() {
			continue
		}
		if cache := source.Cache.MergeOver(*cmp.Or(defs.Defaults.Cache, &model.Cache{})); cache.Schedule.Timed() {
			timers[workflows.Timer{Operation: model.Refresh, Schedule: cache.Schedule, Timezone: cache.Timezone}] = nil
		}
	}
	for _, dataset := range defs.Cached() {
		for operation, schedule := range map[model.Operation]model.Schedule{model.Refresh: dataset.Cache.Schedule, model.Validate: validateSchedule(dataset)} {
			if timer := (workflows.Timer{Operation: operation, Schedule: schedule, Timezone: dataset.Cache.Timezone}); schedule.Timed() {
				timers[timer] = append(timers[timer], dataset.Name)
			}
		}
	}
	return timers
}

// validateSchedule hashes each daily validate to a half-hour slot, so that they do not all query
// the source at midnight.
func validateSchedule(dataset model.Dataset) model.Schedule {
	if dataset.Cache.Validate != "daily" {
		return dataset.Cache.Validate
	}
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(dataset.Name)) // It cannot fail.
	slot := hash.Sum32() % 48
	return model.Schedule(fmt.Sprintf("%d %d * * *", 13+30*(slot%2), slot/2))
}

const timerPrefix = "larder "

// IsTimer reports whether the origin of a job is a schedule.
func IsTimer(origin string) bool { return strings.HasPrefix(origin, timerPrefix) }

// timerID is the id of a timer's Temporal Schedule, and the origin of its jobs.
func timerID(timer workflows.Timer) string {
	if timer.Job != "" {
		return timerPrefix + "job " + timer.Job
	}
	return strings.TrimSpace(fmt.Sprintf("%s%s %s %s", timerPrefix, timer.Operation, timer.Schedule, timer.Timezone))
}

func parseTimetable(timer workflows.Timer) (model.ParsedSchedule, *time.Location, error) {
	table, tableErr := timer.Schedule.Parse()
	zone, zoneErr := time.LoadLocation(timer.Timezone)
	return table, zone, errors.Join(tableErr, zoneErr)
}

// fireTimer starts a timer's job, unless a job created since the due time already covers it.
func (j *Jobs) fireTimer(ctx context.Context, firing workflows.Firing) (string, error) {
	origin, due := timerID(firing.Timer), firing.Due
	table, zone, err := parseTimetable(firing.Timer)
	if err != nil {
		return "", err
	}
	covered := due
	if table.Repeats(due.In(zone)) {
		covered = due.Add(-maxClockChange)
	}
	last, err := j.catalog.Jobs.LatestJobByOrigin(ctx, origin, firing.Job)
	switch {
	case errors.Is(err, catalog.ErrNotFound):
	case err != nil || !last.CreatedAt.Before(covered):
		return "", err
	case firing.Job != "" && !last.Status.Ended():
		return "", fmt.Errorf("waiting for %s to end", last.ID)
	}
	if err := j.catalog.Definitions.Sync(ctx); err != nil {
		return "", err
	}
	req, err := j.buildTimerRequest(ctx, firing.Timer)
	if err != nil || req.Job == "" && len(req.Names) == 0 {
		return "", err
	}
	req.ID = workflows.NewID(cmp.Or(req.Job, string(firing.Operation))+due.In(zone).Format(" 20060102 150405"), digest(firing))
	ctx, span := telemetry.StartConsumer(ctx, "", "schedule")
	err = j.submitInternal(ctx, req, catalog.Job{Origin: origin, CreatedAt: &due})
	span.End(err)
	return req.ID, err
}

// buildTimerRequest returns the request of timer under the current definitions. It may be empty.
func (j *Jobs) buildTimerRequest(ctx context.Context, timer workflows.Timer) (req workflows.JobRequest, err error) {
	if timer.Operation == model.Refresh {
		j.Rediscover(ctx)
	}
	defs, defsErr := j.catalog.Definitions.Current(ctx)
	paused, pausedErr := j.catalog.Jobs.Paused(ctx)
	// A cache whose run from the last firing has not started is not enqueued again.
	lagging, laggingErr := j.catalog.Jobs.UnstartedDatasets(ctx, timerID(timer))
	if err := errors.Join(defsErr, pausedErr, laggingErr); err != nil {
		return req, err
	}
	names, declared := listTimers(defs)[timer]
	if declared && timer.Job != "" && !paused[timer.Job] {
		return workflows.JobRequest{Job: timer.Job}, nil
	}
	for _, name := range lagging {
		paused[name] = true
	}
	req.Work.Operation = timer.Operation
	req.Names = slices.DeleteFunc(names, func(name string) bool {
		return paused[name] || timer.Operation == model.Validate && !j.isLoaded(ctx, name)
	})
	return req, nil
}

// Rediscover runs table discovery and only logs a failure, for callers that continue with the known
// tables.
func (j *Jobs) Rediscover(ctx context.Context) {
	notes, err := j.discover(ctx)
	for _, note := range notes {
		slog.InfoContext(ctx, note)
	}
	if err != nil && ctx.Err() == nil {
		slog.WarnContext(ctx, "new tables could not be listed", "error", err)
	}
}

func (j *Jobs) isLoaded(ctx context.Context, dataset string) bool {
	materializations, err := j.catalog.Definitions.Materializations(ctx, dataset)
	return err == nil && slices.ContainsFunc(materializations, func(stored catalog.Materialization) bool { return stored.Head.Loaded() })
}

// NextRuns returns when each named job is next due, and when each cache is next
// refreshed by its own schedule, a job's or an input's.
func (j *Jobs) NextRuns(ctx context.Context, now time.Time) (jobs, caches map[string]time.Time, err error) {
	defs, defsErr := j.catalog.Definitions.Current(ctx)
	paused, pausedErr := j.catalog.Jobs.Paused(ctx)
	if err := errors.Join(defsErr, pausedErr); err != nil {
		return nil, nil, err
	}
	jobs, caches = map[string]time.Time{}, map[string]time.Time{}
	var refreshAt func(name string, at time.Time)
	refreshAt = func(name string, at time.Time) {
		if !setIfEarlier(caches, name, at) {
			return
		}
		for _, name := range defs.CachedReaders(name) {
			if reader, err := defs.Dataset(name); err == nil && reader.Cache.Schedule == model.Upstream && !paused[name] {
				refreshAt(name, at)
			}
		}
	}
	for timer, names := range listTimers(defs) {
		table, zone, err := parseTimetable(timer)
		if err != nil {
			return nil, nil, err
		}
		next := table.Next(now, zone).UTC()
		if timer.Job != "" && !paused[timer.Job] {
			jobs[timer.Job] = next
		}
		for _, name := range names {
			if timer.Operation == model.Refresh && !paused[name] {
				refreshAt(name, next)
			}
		}
	}
	addDependentJobTimes(defs, jobs, paused)
	for name, next := range jobs {
		// A job with unknown names refreshes nothing, and reports the error when it runs.
		datasets, _ := defs.Select(defs.Jobs[name].Refresh)
		for _, dataset := range datasets {
			refreshAt(dataset.Name, next)
		}
	}
	return jobs, caches, nil
}

// addDependentJobTimes gives each job with `after:` the latest next time of those jobs.
func addDependentJobTimes(defs *model.Definitions, next map[string]time.Time, paused map[string]bool) {
	for changed := true; changed; {
		changed = false
		for name, job := range defs.Jobs {
			var times []time.Time
			for _, input := range job.After {
				times = append(times, next[input])
			}
			if len(times) > 0 && !paused[name] && !slices.ContainsFunc(times, time.Time.IsZero) {
				changed = setIfEarlier(next, name, slices.MaxFunc(times, time.Time.Compare)) || changed
			}
		}
	}
}

func setIfEarlier(times map[string]time.Time, name string, at time.Time) bool {
	if current, ok := times[name]; ok && !at.Before(current) {
		return false
	}
	times[name] = at
	return true
}
