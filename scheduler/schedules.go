package scheduler

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/workflows"
)

const originFirstLoad = "first load"

// SyncSchedules updates larder's Temporal Schedules to match the definitions, and starts the first
// load of each scheduled cache.
func (j *Jobs) SyncSchedules(ctx context.Context) error {
	ctx, unlock, err := j.catalog.Leases.Lock(ctx, "schedules")
	if err != nil {
		return err
	}
	defer unlock()
	defs, defsErr := j.catalog.Definitions.Current(ctx)
	paused, pausedErr := j.catalog.Jobs.Paused(ctx)
	if err := errors.Join(defsErr, pausedErr, j.listSchedules(ctx)); err != nil {
		return err
	}
	requiredIDs := map[string]bool{}
	for timer := range listTimers(defs) {
		requiredIDs[timerID(timer)] = true
		if err := j.putSchedule(ctx, timer, paused[timer.Job]); err != nil {
			return fmt.Errorf("schedule %q: %w", timerID(timer), err)
		}
	}
	for id := range j.scheduleDigests {
		if requiredIDs[id] {
			continue
		}
		if err := ignoreNotFound(j.temporal.ScheduleClient().GetHandle(ctx, id).Delete(ctx)); err != nil {
			return fmt.Errorf("schedule %q: %w", id, err)
		}
		delete(j.scheduleDigests, id)
	}
	return j.loadNewCaches(ctx, defs, paused)
}

// listSchedules loads the ids of the schedules that other processes created. It does so once, or on
// every call if the catalog is shared.
func (j *Jobs) listSchedules(ctx context.Context) error {
	if j.scheduleDigests != nil && !j.catalog.Shared() {
		return nil
	}
	// Temporal's list is eventually consistent and may omit new schedules.
	found := map[string]string{}
	for id := range j.scheduleDigests {
		found[id] = ""
	}
	entries, err := j.temporal.ScheduleClient().List(ctx, client.ScheduleListOptions{})
	for err == nil && entries.HasNext() {
		var entry *client.ScheduleListEntry
		if entry, err = entries.Next(); err == nil && strings.HasPrefix(entry.ID, timerPrefix) && entry.WorkflowType.Name == workflows.TypeScheduled {
			found[entry.ID] = ""
		}
	}
	if err == nil {
		j.scheduleDigests = found
	}
	return err
}

func (j *Jobs) putSchedule(ctx context.Context, timer workflows.Timer, paused bool) error {
	spec, err := buildScheduleSpec(timer, time.Now())
	if err != nil {
		return err
	}
	id, version := timerID(timer), digest([]string{digest(timer), digest(spec), digest(paused)})
	if j.scheduleDigests[id] == version {
		return nil
	}
	action := &client.ScheduleWorkflowAction{
		ID:                    "scheduled/" + workflows.NewID(strings.TrimPrefix(id, timerPrefix), version),
		Workflow:              workflows.TypeScheduled,
		Args:                  []any{timer},
		TaskQueue:             workflows.ScheduleQueue,
		WorkflowTaskTimeout:   workflows.TaskTimeout,
		TypedSearchAttributes: workflows.BuildSearchAttributes(timer.Job, model.Work{Operation: timer.Operation}, ""),
	}
	// The catch-up window always includes the last missed time, and few others.
	policy := client.SchedulePolicies{Overlap: enums.SCHEDULE_OVERLAP_POLICY_SKIP, CatchupWindow: time.Minute + timer.Schedule.Interval()}
	if len(spec.Calendars) > 0 {
		policy.CatchupWindow += maxClockChange
	}
	schedules := j.temporal.ScheduleClient()
	_, err = schedules.Create(ctx, client.ScheduleOptions{
		ID: id, Spec: spec, Action: action, Overlap: policy.Overlap, CatchupWindow: policy.CatchupWindow, Paused: paused,
	})
	if errors.Is(err, temporal.ErrScheduleAlreadyRunning) {
		updated := &client.Schedule{Spec: &spec, Action: action, Policy: &policy, State: &client.ScheduleState{Paused: paused}}
		err = schedules.GetHandle(ctx, id).Update(ctx, client.ScheduleUpdateOptions{
			DoUpdate: func(current client.ScheduleUpdateInput) (*client.ScheduleUpdate, error) {
				// An update would discard the missed times.
				if old, ok := current.Description.Schedule.Action.(*client.ScheduleWorkflowAction); ok && old.ID == action.ID {
					return nil, temporal.ErrSkipScheduleUpdate
				}
				return &client.ScheduleUpdate{Schedule: updated}, nil
			},
		})
	}
	if err == nil {
		j.scheduleDigests[id] = version
	}
	return err
}

// buildScheduleSpec converts a timer to a Temporal spec, whose semantics differ from cron's.
// Temporal requires both the day of month and the weekday to match, so cron's "either" needs two
// calendars. It drops a time that a DST transition skips, so each such transition gets its own
// calendar. It fires a repeated time twice, which fireTimer deduplicates.
func buildScheduleSpec(timer workflows.Timer, now time.Time) (client.ScheduleSpec, error) {
	table, zone, err := parseTimetable(timer)
	if err != nil || table.Every > 0 {
		return client.ScheduleSpec{Intervals: []client.ScheduleIntervalSpec{{Every: table.Every}}}, err
	}
	calendar := client.ScheduleCalendarSpec{
		Minute: toScheduleRanges(table.Minutes), Hour: toScheduleRanges(table.Hours), Month: toScheduleRanges(table.Months),
		DayOfMonth: toScheduleRanges(table.Days), DayOfWeek: toScheduleRanges(table.Weekdays),
	}
	spec := client.ScheduleSpec{TimeZoneName: cmp.Or(timer.Timezone, "UTC"), Calendars: []client.ScheduleCalendarSpec{calendar}}
	if table.EitherDay {
		spec.Calendars[0].DayOfWeek, calendar.DayOfMonth = nil, nil
		spec.Calendars = append(spec.Calendars, calendar)
	}
	// Starting from the decade makes the spec stable across restarts.
	decade := time.Date(now.Year()/10*10, 1, 1, 0, 0, 0, 0, zone)
	singleValue := func(value int) []client.ScheduleRange { return []client.ScheduleRange{{Start: value}} }
	for _, change := range table.Skipped(decade, decade.AddDate(20, 0, 0)) {
		spec.Calendars = append(spec.Calendars, client.ScheduleCalendarSpec{
			Year: singleValue(change.Year()), Month: singleValue(int(change.Month())), DayOfMonth: singleValue(change.Day()),
			Hour: singleValue(change.Hour()), Minute: singleValue(change.Minute()), Comment: "the clocks skip this day's time",
		})
	}
	return spec, nil
}

func toScheduleRanges(set uint64) []client.ScheduleRange {
	var list []client.ScheduleRange
	for _, value := range model.ListSetBits(set) {
		if last := len(list) - 1; last >= 0 && list[last].End == value-1 {
			list[last].End = value
		} else {
			list = append(list, client.ScheduleRange{Start: value, End: value})
		}
	}
	return list
}

// loadNewCaches starts one job for the scheduled caches that have never been loaded. If it fails,
// their schedule makes the next attempt.
func (j *Jobs) loadNewCaches(ctx context.Context, defs *model.Definitions, skip map[string]bool) error {
	pending, pendingErr := j.catalog.Jobs.UnstartedDatasets(ctx, "")
	running, runningErr := j.catalog.Runs.RunningRuns(ctx)
	if err := errors.Join(pendingErr, runningErr); err != nil {
		return err
	}
	for _, name := range pending {
		skip[name] = true
	}
	for _, run := range running {
		skip[run.Dataset] = true
	}
	var req workflows.JobRequest
	started := map[string]bool{}
	for _, dataset := range defs.Cached() {
		if !dataset.Cache.Schedule.Timed() || j.isLoaded(ctx, dataset.Name) {
			continue
		}
		key := dataset.Name + " " + dataset.Fingerprint
		if !skip[dataset.Name] && !j.startedFirstLoads[key] {
			req.Names = append(req.Names, dataset.Name)
		}
		started[key] = j.startedFirstLoads[key] || !skip[dataset.Name]
	}
	if len(req.Names) > 0 {
		req.ID = workflows.NewID(originFirstLoad, rand.Text())
		if err := j.submitInternal(ctx, req, catalog.Job{Origin: originFirstLoad}); err != nil {
			return err
		}
	}
	j.startedFirstLoads = started
	return nil
}
