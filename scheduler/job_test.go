package scheduler

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/workflows"
)

func TestViewsFollowTheirInputsAndWaitForAllOfThem(t *testing.T) {
	h := newHarness(t, shopConfig)
	release := h.blockNextRun("b")
	id := h.refresh("a", "b")
	h.waitUntil("a ends", func() bool { return statusByDataset(h.getJob(id))["a"] == model.Succeeded })
	h.awaitReads(2)
	require.ElementsMatch(t, []string{"refresh a", "refresh b"}, h.startedWork())
	release()

	job := h.requireEnded(id, model.Succeeded)
	require.Equal(t, []string{"refresh ab", "refresh top"}, h.startedWork()[2:])
	for i, attempt := range h.attempts() {
		require.Equal(t, i >= 2, attempt.Work.IfInputsChanged)
	}
	require.EqualValues(t, 7, job.Runs[0].RowsRead)
	require.Len(t, h.listOutboxIDs(), 5)
}

func TestFailureSkipsOnlyDependentsAndRetryRepeatsOnlyThose(t *testing.T) {
	h := newHarness(t, shopConfig)
	h.injectError("a", workflows.ErrorPermanent)
	job := h.requireEnded(h.submitAndStart(workflows.JobRequest{All: true}), model.Failed)
	require.Equal(t, map[string]model.Status{
		"a": model.Failed, "b": model.Succeeded, "c": model.Succeeded, "ab": model.Skipped, "top": model.Skipped,
	}, statusByDataset(job))
	require.Equal(t, "a is broken", *job.Error)
	require.Len(t, h.listOutboxIDs(), 6, "skipped runs have events too")
	errs, err := h.catalog.Runs.Failures(t.Context())
	require.NoError(t, err)
	require.Len(t, errs, 1)
	require.Equal(t, []string{"a", "a is broken"}, []string{errs[0].Dataset, errs[0].Error})

	h.injectError("a", "")
	again, err := h.Retry(t.Context(), job.ID)
	require.NoError(t, err)
	h.requireEnded(again.ID, model.Succeeded)
	require.Equal(t, []string{"refresh a", "refresh ab", "refresh top"}, h.startedWork()[3:])
	errs, err = h.catalog.Runs.Failures(t.Context())
	require.NoError(t, err)
	require.Empty(t, errs)
	_, err = h.Retry(t.Context(), again.ID)
	require.ErrorContains(t, err, "nothing to retry")
}

func TestJobsRetryOverridesTheCaches(t *testing.T) {
	h := newHarness(t, shopConfig+`jobs: {retrying: {refresh: [c], full: true, retry: {count: 1, interval: 1s}}}`)
	h.injectError("c", workflows.ErrorTransient)
	h.requireEnded(h.refresh("c"), model.Failed)
	require.Len(t, h.startedWork(), 1)
	h.requireEnded(h.submitAndStart(workflows.JobRequest{Job: "retrying"}), model.Failed)
	require.Len(t, h.startedWork(), 3)
	require.True(t, h.attempts()[2].Work.Full)
}

func TestTimeoutStopsTheRunsAndFailsTheJob(t *testing.T) {
	h := newHarness(t, shopConfig+`jobs: {brief: {refresh: [a], timeout: 1s}}`)
	h.blockNextRun("a")
	job := h.requireEnded(h.submitAndStart(workflows.JobRequest{Job: "brief"}), model.Failed)
	require.Equal(t, "the job timed out after 1s", *job.Error)
	require.Equal(t, map[string]model.Status{"a": model.Cancelled, "ab": model.Cancelled, "top": model.Cancelled}, statusByDataset(job))
}

func TestSharedSnapshotReachesRefreshesAndValidateComesAfter(t *testing.T) {
	h := newHarness(t, shopConfig+`jobs: {agreed: {refresh: [c], validate: [c], snapshot: shared}}`)
	h.requireEnded(h.submitAndStart(workflows.JobRequest{Job: "agreed"}), model.Succeeded)
	require.Equal(t, []string{"refresh c", "validate c"}, h.startedWork())
	require.Equal(t, "snapshot-1", h.attempts()[0].Work.AsOf)
	require.Empty(t, h.attempts()[1].Work.AsOf)
}

func TestAfterWaitsUntilEachJobHasSucceededAgain(t *testing.T) {
	h := newHarness(t, shopConfig+`
jobs:
  one: {validate: [a]}
  two: {validate: [b]}
  report: {after: [one, two], refresh: [c]}`)
	run := func(name string, expected model.Status) {
		h.requireEnded(h.submitAndStart(workflows.JobRequest{Job: name}), expected)
		require.NoError(t, h.WaitForBackgroundWork(t.Context()))
	}
	reports := func() int { return strings.Count(strings.Join(h.startedWork(), ","), "refresh c") }
	run("one", model.Succeeded)
	run("one", model.Succeeded)
	require.Equal(t, 0, reports())
	run("two", model.Succeeded)
	require.Equal(t, 1, reports())
	run("two", model.Succeeded)
	h.injectError("a", workflows.ErrorPermanent)
	run("one", model.Failed)
	require.Equal(t, 1, reports())
	h.injectError("a", "")
	run("one", model.Succeeded)
	require.Equal(t, 2, reports())
}

func TestRepeatedIDStartsNothingAndReusedIDIsRejected(t *testing.T) {
	h := newHarness(t, shopConfig)
	req := workflows.JobRequest{ID: "load 42/ü", Names: []string{"c"}}
	first := h.requireEnded(h.submitAndStart(req), model.Succeeded)
	require.Equal(t, first, h.requireEnded(h.submitAndStart(req), model.Succeeded))
	require.Len(t, h.startedWork(), 1)
	req.Names = []string{"a"}
	_, err := h.Submit(t.Context(), req)
	require.ErrorContains(t, err, "belongs to another request")
}

func TestTerminatedJobEndsItsCallersAndStopsItsRuns(t *testing.T) {
	h := newHarness(t, shopConfig)
	h.blockNextRun("a")
	id := h.refresh("a")
	h.awaitReads(1)
	h.terminate(workflows.JobWorkflowID(id))
	h.reconcile()
	job := h.requireEnded(id, model.Cancelled)
	require.Equal(t, "terminated", *job.Error)
	h.requireEnded(job.Runs[0].ID, model.Cancelled)
	require.Subset(t, h.listOutboxIDs(), []string{id, job.Runs[0].ID, job.Runs[1].ID})
}

func TestReconcilerStartsRecordedJobWithoutWorkflow(t *testing.T) {
	h := newHarness(t, shopConfig)
	job, err := h.recordJob(t.Context(), newRequest(model.Refresh, "c"), catalog.Job{})
	require.NoError(t, err)
	h.reconcile()
	h.requireEnded(job.ID, model.Succeeded)
}

func TestInvalidRequestsAreRejectedWithReason(t *testing.T) {
	jobs := New(openCatalog(t, shopConfig+`jobs: {nightly: {refresh: [a]}}`), nil, discoverNothing)
	for expected, req := range map[string]workflows.JobRequest{
		`did you mean "nightly"`: {Job: "nihgtly"},
		`no dataset "orders"`:    {Names: []string{"orders"}},
		"one of the three":       {Job: "nightly", All: true},
		"the pool is -1":         {All: true, Pool: -1},
		"is not an operation":    newRequest("explode", "a"),
		"leave out from":         {All: true, Work: model.Work{Full: true, From: "2026"}},
		"the limit is 200":       {All: true, ID: strings.Repeat("x", 201)},
		"not printable":          {All: true, ID: "a\r\nb"},
	} {
		_, err := jobs.Submit(t.Context(), req)
		require.ErrorAs(t, err, &Rejection{}, expected)
		require.ErrorContains(t, err, expected)
	}
}

func TestRefreshAllRefreshesKnownCachesAndFailsIfDiscoveryFails(t *testing.T) {
	h := newHarness(t, shopConfig)
	h.discover = func(context.Context) ([]string, error) { return nil, errors.New("source crm is down") }
	job := h.requireEnded(h.submitAndStart(workflows.JobRequest{All: true}), model.Failed)
	require.Equal(t, "source crm is down", *job.Error)
	require.Equal(t, map[model.Status]int{model.Succeeded: 5}, job.Summary().Counts)
}
