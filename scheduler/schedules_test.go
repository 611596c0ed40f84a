package scheduler

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/workflows"
)

// fireMatchingTimes fires timer at each time that Temporal's scheduler computes for it within days
// of from, and returns the times that started a job.
func (h *harness) fireMatchingTimes(timer workflows.Timer, from time.Time, days int) (times []string) {
	matching, err := h.temporal.WorkflowService().ListScheduleMatchingTimes(h.t.Context(), &workflowservice.ListScheduleMatchingTimesRequest{
		Namespace: workflows.Namespace, ScheduleId: timerID(timer),
		StartTime: timestamppb.New(from), EndTime: timestamppb.New(from.AddDate(0, 0, days)),
	})
	require.NoError(h.t, err)
	for _, due := range matching.GetStartTime() {
		id, err := h.fireTimer(h.t.Context(), workflows.Firing{Timer: timer, Due: due.AsTime()})
		require.NoError(h.t, err)
		if id != "" {
			h.requireEnded(id, model.Succeeded)
			times = append(times, due.AsTime().In(from.Location()).Format("Mon 15:04"))
		}
	}
	return times
}

func TestDailyJobRunsOnceOnEachDayOfBothClockChanges(t *testing.T) {
	h := newHarness(t, shopConfig+`jobs: {nightly: {schedule: "30 2 * * *", timezone: Europe/Paris, refresh: [c]}}`)
	require.NoError(t, h.SyncSchedules(t.Context()))
	timer := workflows.Timer{Job: "nightly", Schedule: "30 2 * * *", Timezone: "Europe/Paris"}
	paris, err := time.LoadLocation(timer.Timezone)
	require.NoError(t, err)
	_, spring := time.Date(time.Now().Year()+1, 1, 1, 0, 0, 0, 0, paris).ZoneBounds()
	_, autumn := spring.ZoneBounds()
	require.Equal(t, []string{"Sat 02:30", "Sun 03:00", "Mon 02:30"}, h.fireMatchingTimes(timer, spring.Add(-36*time.Hour), 3))
	require.Equal(t, []string{"Sat 02:30", "Sun 02:30", "Mon 02:30"}, h.fireMatchingTimes(timer, autumn.Add(-36*time.Hour), 3))
}

func TestCronFiresOnTheFirstAndOnEveryMonday(t *testing.T) {
	h := newHarness(t, shopConfig+`jobs: {either: {schedule: "0 0 1 * 1", refresh: [c]}}`)
	require.NoError(t, h.SyncSchedules(t.Context()))
	from := time.Date(2060, 3, 25, 0, 0, 0, 0, time.UTC) // 1 April is a Thursday.
	require.Equal(t, []string{"Mon 00:00", "Thu 00:00", "Mon 00:00"}, h.fireMatchingTimes(workflows.Timer{Job: "either", Schedule: "0 0 1 * 1"}, from, 14))
}

func TestHundredMissedTimesMakeOneRun(t *testing.T) {
	h := newHarness(t, shopConfig+`jobs: {rare: {schedule: yearly, refresh: [c]}}`)
	require.NoError(t, h.SyncSchedules(t.Context()))
	// A backfill makes Temporal fire for past times, as it does after an outage.
	schedule := h.getSchedule("larder job rare")
	missed := client.ScheduleBackfill{Start: time.Now().AddDate(-25, 0, 0), End: time.Now()}
	require.NoError(t, schedule.Backfill(t.Context(), client.ScheduleBackfillOptions{Backfill: []client.ScheduleBackfill{missed}}))
	h.awaitReads(1)
	// Even if Temporal skipped none of them, the run that has started covers them.
	for year := range 100 {
		id, err := h.fireTimer(t.Context(), workflows.Firing{Timer: workflows.Timer{Job: "rare", Schedule: "yearly"}, Due: time.Now().AddDate(-1-year, 0, 0)})
		require.NoError(t, err)
		require.Empty(t, id)
	}
	require.Len(t, h.startedWork(), 1)
}

func buildScheduledConfig(schedule string) string {
	return fmt.Sprintf(`
sources: {shop: {url: "sqlite:/shop.db"}}
mappings:
  a: {source: shop, table: a, cache: {schedule: %q}}
  b: {source: shop, table: b, cache: {}}
views:
  v: {sql: select * from a, cache: {}}
`, schedule)
}

func TestScheduleSurvivesRestartAndIsDeletedWithItsDefinition(t *testing.T) {
	h := newHarness(t, buildScheduledConfig("every 1s"))
	require.NoError(t, h.SyncSchedules(t.Context()))
	h.awaitReads(4)
	h.stop()
	h.start(h.catalog)
	require.NoError(t, h.SyncSchedules(t.Context()))
	h.awaitReads(len(h.startedWork()) + 3)
	require.NotContains(t, h.startedWork(), "refresh b")

	setDefinitions(t, h.catalog, buildScheduledConfig("none"))
	require.NoError(t, h.SyncSchedules(t.Context()))
	h.waitUntil("the schedule goes", func() bool {
		_, err := h.getSchedule("larder refresh every 1s").Describe(t.Context())
		return isNotFound(err)
	})
	id, err := h.fireTimer(t.Context(), workflows.Firing{Timer: workflows.Timer{Operation: model.Refresh, Schedule: "every 1s"}, Due: time.Now()})
	require.NoError(t, err)
	require.Empty(t, id, "a firing that was already in flight")
}

func TestNewScheduledCacheLoadsAtOnceAndOnlyOnce(t *testing.T) {
	h := newHarness(t, buildScheduledConfig("yearly"))
	require.NoError(t, h.SyncSchedules(t.Context()))
	first, err := h.catalog.Jobs.LatestJobByOrigin(t.Context(), originFirstLoad, "")
	require.NoError(t, err)
	h.requireEnded(first.ID, model.Succeeded)
	require.Equal(t, []string{"refresh a", "refresh v"}, h.startedWork())
	require.NoError(t, h.SyncSchedules(t.Context()))
	latest, err := h.catalog.Jobs.LatestJobByOrigin(t.Context(), originFirstLoad, "")
	require.NoError(t, err)
	require.Equal(t, first.ID, latest.ID)
}

func TestSlowCacheHasAtMostOneFiringWaiting(t *testing.T) {
	h := newHarness(t, buildScheduledConfig("hourly"))
	h.blockNextRun("a")
	var ids []string
	for hour := range 4 {
		firing := workflows.Firing{Timer: workflows.Timer{Operation: model.Refresh, Schedule: "hourly"}, Due: time.Now().Add(time.Duration(hour) * time.Hour)}
		id, err := h.fireTimer(t.Context(), firing)
		require.NoError(t, err)
		ids = append(ids, id)
		h.awaitReads(1)
	}
	require.NotContains(t, ids[:2], "")
	require.Equal(t, []string{"", ""}, ids[2:])
}

func TestPausedJobNeitherFiresNorHasANextTime(t *testing.T) {
	h := newHarness(t, shopConfig+`
jobs:
  nightly: {schedule: daily, timezone: Asia/Tokyo, refresh: [a]}
  report: {after: [nightly], refresh: [c]}`)
	now := time.Date(2030, 5, 1, 12, 0, 0, 0, time.UTC)
	midnight := now.Add(3 * time.Hour)
	for _, paused := range []bool{false, true, false} {
		require.NoError(t, h.catalog.Jobs.SetPaused(t.Context(), "nightly", paused))
		require.NoError(t, h.SyncSchedules(t.Context()))
		described, err := h.getSchedule("larder job nightly").Describe(t.Context())
		require.NoError(t, err)
		require.Equal(t, paused, described.Schedule.State.Paused)
		req, err := h.buildTimerRequest(t.Context(), workflows.Timer{Job: "nightly", Schedule: "daily", Timezone: "Asia/Tokyo"})
		require.NoError(t, err)
		_, caches, err := h.NextRuns(t.Context(), now)
		require.NoError(t, err)
		if paused {
			require.Empty(t, req.Job)
			require.Empty(t, caches)
		} else {
			require.Equal(t, "nightly", req.Job)
			require.Equal(t, map[string]time.Time{"a": midnight, "ab": midnight, "top": midnight, "c": midnight}, caches)
		}
	}
}

func TestDailyValidatesAreSpreadAndSkipUnloadedCaches(t *testing.T) {
	history := openCatalog(t, buildMappingsConfig(200, "{refresh: cdc, watermark: at}"))
	defs, err := history.Definitions.Current(t.Context())
	require.NoError(t, err)
	timers, caches := listTimers(defs), 0
	require.Greater(t, len(timers), 24)
	for timer, names := range timers {
		require.Equal(t, model.Validate, timer.Operation)
		require.Equal(t, 24*time.Hour, timer.Schedule.Interval())
		caches += len(names)
		loaded := catalog.Materialization{Dataset: names[0]}
		loaded.Head.Version = 1
		require.NoError(t, history.Definitions.PutMaterialization(t.Context(), loaded))
		req, err := New(history, nil, discoverNothing).buildTimerRequest(t.Context(), timer)
		require.NoError(t, err)
		require.Equal(t, names[:1], req.Names)
	}
	require.Equal(t, 200, caches)
}
