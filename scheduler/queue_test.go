package scheduler

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/workflows"
)

func TestFiftyRequestsDuringARefreshShareOneMore(t *testing.T) {
	h := newHarness(t, shopConfig)
	release := h.blockNextRun("c")
	first := h.refresh("c")
	h.awaitReads(1)
	var ids []string
	for range 50 {
		ids = append(ids, h.refresh("c"))
	}
	release()

	h.requireEnded(first, model.Succeeded)
	for _, id := range ids {
		require.Equal(t, h.requireEnded(id, model.Succeeded).Runs[0].ID, h.attempts()[1].Run)
	}
	require.Len(t, h.startedWork(), 2)
	run, err := h.catalog.Runs.Get(t.Context(), h.attempts()[1].Run)
	require.NoError(t, err)
	require.ElementsMatch(t, ids, run.RequestIDs)
}

func TestWaitingRunsStayOrderedAndNeverMergeAcrossADrop(t *testing.T) {
	h := newHarness(t, shopConfig)
	release := h.blockNextRun("c")
	last := h.refresh("c")
	h.awaitReads(1)
	for _, operation := range []model.Operation{model.Refresh, model.Validate, model.Refresh, model.Drop, model.Refresh, model.Drop, model.Drop} {
		last = h.submitAndStart(newRequest(operation, "c"))
	}
	release()
	h.requireEnded(last, model.Succeeded)
	require.Equal(t, []string{"refresh c", "refresh c", "validate c", "drop c", "refresh c", "drop c"}, h.startedWork())
}

func TestCancellingOneJobPreservesRunRequestedByAnother(t *testing.T) {
	h := newHarness(t, shopConfig)
	release := h.blockNextRun("c")
	h.refresh("c")
	h.awaitReads(1)
	one, two := h.refresh("c"), h.refresh("c")
	releaseShared := h.blockNextRun("c")
	release()
	h.awaitReads(2)

	require.NoError(t, h.Cancel(t.Context(), one))
	require.Equal(t, model.Cancelled, h.requireEnded(one, model.Cancelled).Runs[0].Status)
	releaseShared()
	h.requireEnded(two, model.Succeeded)
}

func TestCancelledRunFreesItsCache(t *testing.T) {
	for name, cancel := range map[string]func(h *harness, job, run string) error{
		"by its job": func(h *harness, job, _ string) error { return h.Cancel(h.t.Context(), job) },
		"by its id":  func(h *harness, _, run string) error { return h.Cancel(h.t.Context(), run) },
		"in Temporal": func(h *harness, _, run string) error {
			return h.temporal.CancelWorkflow(h.t.Context(), workflows.RunWorkflowID(run), "")
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, shopConfig)
			h.blockNextRun("c")
			blockedJob := h.refresh("c")
			h.awaitReads(1)
			next := h.refresh("c")
			require.NoError(t, cancel(h, blockedJob, h.attempts()[0].Run))
			require.Equal(t, model.Cancelled, h.requireEnded(blockedJob, model.Cancelled).Runs[0].Status)
			h.requireEnded(next, model.Succeeded)
			require.Equal(t, []string{"refresh c", "refresh c"}, h.startedWork())
		})
	}
}

func TestCancelledRunThatHasNotStartedNeverDoes(t *testing.T) {
	h := newHarness(t, shopConfig)
	release := h.blockNextRun("a")
	first := h.refresh("a")
	h.awaitReads(1)
	queued := h.submitAndStart(newRequest(model.Validate, "a"))
	require.NoError(t, h.Cancel(t.Context(), h.getJob(queued).Runs[0].ID))
	h.requireEnded(queued, model.Cancelled)
	require.NoError(t, h.Cancel(t.Context(), h.getJob(first).Runs[1].ID))
	release()
	require.Equal(t, map[string]model.Status{"a": model.Succeeded, "ab": model.Cancelled, "top": model.Skipped},
		statusByDataset(h.requireEnded(first, model.Cancelled)))
	require.Equal(t, []string{"refresh a"}, h.startedWork())
}

func TestTerminatedRunIsFencedBeforeTheNextStarts(t *testing.T) {
	h := newHarness(t, shopConfig)
	h.blockNextRun("c")
	blockedJob := h.refresh("c")
	h.awaitReads(1)
	next, run := h.refresh("c"), h.attempts()[0].Run
	h.terminate(workflows.RunWorkflowID(run))
	h.reconcile()
	require.Equal(t, "terminated", *h.requireEnded(blockedJob, model.Cancelled).Error)
	h.requireEnded(next, model.Succeeded)
	require.Equal(t, []string{"refresh c", "maintain c", "refresh c"}, h.startedWork())
	require.Contains(t, h.listOutboxIDs(), run)
}

// enqueueRun enqueues a run without starting it, like a process that crashes in between.
func (h *harness) enqueueRun(dataset string) catalog.QueuedRun {
	run := catalog.QueuedRun{ID: "queued-" + dataset, Work: model.Work{Dataset: dataset, Operation: model.Refresh}}
	_, _, err := h.catalog.Runs.EnqueueMaintenance(h.t.Context(), run, time.Now())
	require.NoError(h.t, err)
	return run
}

func (h *harness) claimRunAs(owner string, run catalog.QueuedRun) {
	acquired, _, err := h.catalog.Runs.Acquire(h.t.Context(), catalog.RunClaim{StepID: run.ID, Execution: owner, CanExecute: true})
	require.NoError(h.t, err)
	require.Equal(h.t, catalog.Claimed, acquired.State)
}

func TestReconcilerStartsUnstartedRunAndEndsLostRun(t *testing.T) {
	h := newHarness(t, shopConfig)
	unstarted, lost := h.enqueueRun("b"), h.enqueueRun("c")
	h.claimRunAs("a lost workflow", lost)
	h.reconcile()
	h.requireEnded(unstarted.ID, model.Succeeded)
	h.requireEnded(lost.ID, model.Cancelled)
	require.NoError(t, h.WaitForBackgroundWork(t.Context()))
	require.ElementsMatch(t, []string{"refresh b", "maintain c"}, h.startedWork())
}

func TestRunThatIsNotFirstInQueueDoesNothing(t *testing.T) {
	h := newHarness(t, shopConfig)
	unqueued := workflows.RunRequest{ID: "unqueued", Work: model.Work{Dataset: "c", Operation: model.Drop}}
	run, err := h.temporal.ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{TaskQueue: workflows.TaskQueue}, workflows.TypeRun, unqueued)
	require.NoError(t, err)
	require.Error(t, run.Get(t.Context(), nil))
	require.Empty(t, h.startedWork())
}

func TestMaintenanceRunsOnRequestAndOnceWhenDue(t *testing.T) {
	h := newHarness(t, shopConfig)
	h.maintenanceDue = true
	h.requireEnded(h.refresh("c"), model.Succeeded)
	require.NoError(t, h.WaitForBackgroundWork(t.Context()))
	require.Equal(t, []string{"refresh c", "maintain c"}, h.startedWork())

	now := time.Now()
	for dataset, due := range map[string]time.Time{"a": now, "b": now.Add(time.Hour), "ab": {}} {
		require.NoError(t, h.catalog.Definitions.PutMaterialization(t.Context(), catalog.Materialization{Dataset: dataset, Head: tiers.Head{MaintenanceAt: due}}))
	}
	for range 2 {
		require.NoError(t, h.StartMaintenance(t.Context(), now))
		require.NoError(t, h.WaitForBackgroundWork(t.Context()))
	}
	require.Equal(t, []string{"maintain a"}, h.startedWork()[2:])
}

func TestTrimHistoryRetainsOnlyRequiredEntries(t *testing.T) {
	h := newHarness(t, shopConfig+`jobs: {named: {refresh: [c]}}`)
	var ids []string
	for _, req := range []workflows.JobRequest{{Names: []string{"c"}}, {Job: "named"}, {Job: "named"}} {
		ids = append(ids, h.requireEnded(h.submitAndStart(req), model.Succeeded).ID)
	}
	trimAndCount := func() (jobs []bool, runs int) {
		require.NoError(t, h.catalog.Runs.TrimHistory(t.Context(), time.Now(), 1))
		for _, id := range ids {
			jobs = append(jobs, h.getJob(id).ID != "")
		}
		list, err := h.catalog.Runs.List(t.Context(), "c", 10)
		require.NoError(t, err)
		return jobs, len(list)
	}
	jobs, runs := trimAndCount()
	require.Equal(t, []bool{true, true, true}, jobs, "no event has been published")
	require.Equal(t, 3, runs)
	require.NoError(t, h.catalog.Runs.MarkPublished(t.Context(), 100))
	jobs, runs = trimAndCount()
	require.Equal(t, []bool{false, false, true}, jobs)
	require.Equal(t, 1, runs)
}
