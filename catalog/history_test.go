package catalog_test

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/model"
)

// must returns value, and panics if err is not nil.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newRefreshStep(id, dataset string, inputs ...int) catalog.Step {
	return catalog.Step{QueuedRun: catalog.QueuedRun{ID: id, Tier: model.Memory, Work: model.Work{Dataset: dataset, Operation: model.Refresh}}, Inputs: inputs}
}

// startJob adds a job and enqueues its steps that have no inputs, without claiming their runs.
func startJob(t *testing.T, c *catalog.Catalog, job catalog.Job, steps ...catalog.Step) {
	t.Helper()
	job.Workflow, job.Pool = "workflow of "+job.ID, cmp.Or(job.Pool, 4)
	must(c.Jobs.Add(t.Context(), job, steps))
	for _, step := range steps {
		if len(step.Inputs) == 0 {
			acquired, _, err := c.Runs.Acquire(t.Context(), catalog.RunClaim{StepID: step.ID, Workflow: "waiter of " + step.ID})
			require.NoError(t, err)
			require.Equal(t, catalog.Waiting, acquired.State)
		}
	}
}

func acquireRun(t *testing.T, c *catalog.Catalog, id, execution string) catalog.ClaimState {
	t.Helper()
	acquired, _, err := c.Runs.Acquire(t.Context(), catalog.RunClaim{StepID: id, Workflow: "run/" + id, Execution: execution, CanExecute: true})
	require.NoError(t, err)
	return acquired.State
}

func claimFirstRun(t *testing.T, c *catalog.Catalog, dataset string) catalog.QueuedRun {
	t.Helper()
	run, _, err := c.Runs.FirstQueuedRun(t.Context(), dataset)
	require.NoError(t, err)
	require.Equal(t, catalog.Claimed, acquireRun(t, c, run.ID, "owner"))
	return run
}

func TestOnlyFirstRunIsClaimedAndOnlyByOneOwner(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, newLocation func() string) {
		c, ctx := openCatalog(t, newLocation()), t.Context()
		for i, operation := range []model.Operation{model.Refresh, model.Validate, model.Drop} {
			step := newRefreshStep(string(operation), "a")
			step.Work.Operation = operation
			startJob(t, c, catalog.Job{ID: fmt.Sprint(i)}, step)
		}
		assert.Equal(t, catalog.Waiting, acquireRun(t, c, "validate", "one"))
		assert.Equal(t, []string{"a"}, must(c.Runs.CancelRun(ctx, "refresh", "enough")).Wake)
		assert.Equal(t, catalog.Ended, acquireRun(t, c, "refresh", "one"))
		assert.Equal(t, catalog.Claimed, acquireRun(t, c, "validate", "one"))
		assert.Equal(t, catalog.Claimed, acquireRun(t, c, "validate", "one"))
		assert.Equal(t, catalog.Superseded, acquireRun(t, c, "validate", "two"))
		assert.Equal(t, catalog.Waiting, acquireRun(t, c, "drop", "two"))
		assert.Equal(t, []string{"a"}, must(c.Runs.EndRun(ctx, catalog.RunCompletion{RunID: "validate", Status: model.Succeeded})).Wake)
		assert.Equal(t, catalog.Claimed, acquireRun(t, c, "drop", "two"))
		assert.Empty(t, must(c.Runs.EndRun(ctx, catalog.RunCompletion{RunID: "drop", Status: model.Succeeded})).Wake)
	})
}

func TestJobFailureIsRecordedWithArbitraryMessageBytes(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, newLocation func() string) {
		c, ctx, later := openCatalog(t, newLocation()), t.Context(), time.Now().Add(time.Hour)
		job := catalog.Job{ID: "j", Name: "nightly", Origin: "clock", Timeout: 4 * time.Hour, SharedSnapshot: true}
		startJob(t, c, job, newRefreshStep("r1", "a"), newRefreshStep("r2", "b", 0))
		assert.ElementsMatch(t, []string{"a", "b"}, must(c.Jobs.UnstartedDatasets(ctx, "clock")))
		open := must(c.Jobs.OpenJobs(ctx, later, "", 10))
		require.Len(t, open, 1)
		assert.Equal(t, job.Timeout, open[0].Timeout)
		assert.True(t, open[0].SharedSnapshot)

		claimFirstRun(t, c, "a")
		require.NoError(t, c.Runs.SetProgress(ctx, "r1", 5e9, 6e9))
		require.NoError(t, c.Runs.RecordAttempt(ctx, "r1", 2, &later, "first"))
		assert.EqualValues(t, 5e9, must(c.Runs.RunningRuns(ctx))[0].RowsRead)
		notifications := must(c.Runs.EndRun(ctx, catalog.RunCompletion{RunID: "r1", Status: model.Failed, Error: "bad \x00\xff row"}))
		assert.Equal(t, []string{"waiter of r1"}, notifications.Signal)
		assert.Equal(t, notifications.Signal, must(c.Runs.ClaimDueWaiters(ctx, later, 10)))
		require.NoError(t, c.Jobs.EndJob(ctx, "j", "", ""))

		ended := must(c.Jobs.JobRun(ctx, "j"))
		assert.Equal(t, "bad \uFFFD\uFFFD row", *ended.Error)
		assert.Equal(t, []model.Status{model.Failed, model.Skipped}, []model.Status{ended.Runs[0].Status, ended.Runs[1].Status})
		assert.Equal(t, model.Refresh, ended.Runs[1].Operation)
		assert.Equal(t, *ended.Error, must(c.Runs.Failures(ctx))[0].Error)
		assert.Equal(t, "j", must(c.Jobs.LatestJobByOrigin(ctx, "clock", "nightly")).ID)
		assert.Len(t, must(c.Jobs.UnfinishedSteps(ctx, "j")), 2)
		assert.Len(t, must(c.Runs.List(ctx, "", 10)), 2)
		_, err := c.Runs.Get(ctx, "no\x00such")
		require.ErrorIs(t, err, catalog.ErrNotFound)

		startJob(t, c, catalog.Job{ID: "again", Name: "nightly"}, newRefreshStep("r3", "a"))
		must(c.Runs.EndRun(ctx, catalog.RunCompletion{RunID: claimFirstRun(t, c, "a").ID, Status: model.Succeeded, Outcome: model.Outcome{RowsRead: 7e9}}))
		require.NoError(t, c.Jobs.EndJob(ctx, "again", "", ""))
		assert.Empty(t, must(c.Runs.Failures(ctx)))
		assert.Equal(t, "again", must(c.Jobs.LatestSuccess(ctx, "nightly")).ID)
		assert.EqualValues(t, 7e9, must(c.Runs.List(ctx, "a", 1))[0].RowsRead)
	})
}

func TestOpenStepsArePagedWithTheirOpenInputs(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, newLocation func() string) {
		c, ctx := openCatalog(t, newLocation()), t.Context()
		must(c.Jobs.Add(ctx, catalog.Job{ID: "j"}, []catalog.Step{
			newRefreshStep("r0", "a"), newRefreshStep("r1", "b"), newRefreshStep("r2", "c", 0, 1), newRefreshStep("r3", "d", 2), newRefreshStep("r4", "e"),
		}))
		acquireRun(t, c, "r0", "owner")
		must(c.Runs.EndRun(ctx, catalog.RunCompletion{RunID: "r0", Status: model.Succeeded}))
		acquireRun(t, c, "r4", "owner")
		describePage := func(position, maxSteps, maxInputs int) (text string) {
			page, next, err := c.Jobs.OpenSteps(ctx, "j", position, maxSteps, maxInputs)
			require.NoError(t, err)
			for _, step := range page {
				text += fmt.Sprintf("%s%v %t, ", step.ID, step.Inputs, step.Enqueued)
			}
			return fmt.Sprint(text, "next ", next)
		}
		assert.Equal(t, "r1[] false, r2[1] false, r4[] true, next 3", describePage(0, 2, 100))
		assert.Equal(t, "r3[2] false, r4[] true, next 0", describePage(3, 2, 100))
		assert.Equal(t, "r2[1] false, next 3", describePage(2, 100, 0))
	})
}

func TestEqualRunsMergeAndOutliveOneOfTheirJobs(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, newLocation func() string) {
		c, ctx, later := openCatalog(t, newLocation()), t.Context(), time.Now().Add(time.Hour)
		var long strings.Builder
		for range 500 {
			long.WriteString(rand.Text())
		}
		for _, id := range []string{"1", "2"} {
			step := newRefreshStep("r"+id, "a")
			step.Work.Partition = map[string]string{"region": long.String()}
			startJob(t, c, catalog.Job{ID: "j" + id}, step)
		}
		assert.ElementsMatch(t, []string{"j1", "j2"}, must(c.Runs.Get(ctx, "r2")).RequestIDs)
		maintenance := catalog.QueuedRun{ID: "maintenance", Work: model.Work{Dataset: "a", Operation: model.Maintain}}
		_, _, err := c.Runs.EnqueueMaintenance(ctx, maintenance, time.Now())
		require.NoError(t, err)
		assert.Equal(t, []string{"maintenance"}, must(c.Runs.ListBackgroundWork(ctx, "after")))
		open := must(c.Runs.ListOpenRuns(ctx, later, "maintenance", 10))
		require.Len(t, open, 1)
		assert.Equal(t, "r1", open[0].ID)

		for range 2 {
			withdrawnIDs, _, err := c.Jobs.WithdrawJob(ctx, "j1", "given up")
			require.NoError(t, err)
			assert.Equal(t, []string{"r1"}, withdrawnIDs)
		}
		assert.Equal(t, "r1", claimFirstRun(t, c, "a").ID)
		assert.Len(t, must(c.Runs.CancelRun(ctx, "r1", "enough")).Stop, 1)
		must(c.Runs.EndRun(ctx, catalog.RunCompletion{RunID: "r1", Status: model.Cancelled, Maintenance: &maintenance, Fence: true}))
		assert.Equal(t, "enough", *must(c.Runs.Get(ctx, "r1")).Error)
		assert.Len(t, must(c.Jobs.RunSteps(ctx, "r1")), 1)
		assert.Equal(t, "maintenance", claimFirstRun(t, c, "a").ID)
	})
}

func TestHistoryIsTrimmedOnlyAfterEventsArePublished(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, newLocation func() string) {
		c, ctx, later := openCatalog(t, newLocation()), t.Context(), time.Now().Add(time.Hour)
		for i := range 5 {
			id := fmt.Sprint(i)
			startJob(t, c, catalog.Job{ID: "j" + id}, newRefreshStep("r"+id, "a"))
			must(c.Runs.EndRun(ctx, catalog.RunCompletion{RunID: claimFirstRun(t, c, "a").ID, Status: model.Succeeded}))
			require.NoError(t, c.Jobs.EndJob(ctx, "j"+id, "", ""))
		}
		require.NoError(t, c.Runs.TrimHistory(ctx, later, 2))
		assert.Len(t, must(c.Runs.List(ctx, "a", 10)), 5)
		outbox := must(c.Runs.Outbox(ctx, 100))
		require.Len(t, outbox, 10)
		require.NoError(t, c.Runs.MarkPublished(ctx, outbox[9].Seq))
		require.NoError(t, c.Runs.TrimHistory(ctx, later, 2))
		assert.Len(t, must(c.Runs.List(ctx, "a", 10)), 2)

		require.NoError(t, c.Jobs.SetPaused(ctx, "a", true))
		assert.Equal(t, map[string]bool{"a": true}, must(c.Jobs.Paused(ctx)))
		require.NoError(t, c.Jobs.SetPaused(ctx, "a", false))
		assert.Empty(t, must(c.Jobs.Paused(ctx)))
	})
}
