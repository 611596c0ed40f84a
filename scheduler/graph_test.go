package scheduler

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/workflows"
)

// listChildEvents describes what the Temporal UI shows of a job's children, in order: "start",
// "complete" or "fail", and the child's summary.
func (h *harness) listChildEvents(jobID string) (events []string) {
	summaries := map[int64]string{}
	for _, event := range h.getHistory(workflows.JobWorkflowID(jobID)).Events {
		switch event.EventType {
		case enums.EVENT_TYPE_START_CHILD_WORKFLOW_EXECUTION_INITIATED:
			var summary string
			require.NoError(h.t, converter.GetDefaultDataConverter().FromPayload(event.UserMetadata.Summary, &summary))
			summaries[event.EventId], events = summary, append(events, "start "+summary)
		case enums.EVENT_TYPE_CHILD_WORKFLOW_EXECUTION_COMPLETED:
			events = append(events, "complete "+summaries[event.GetChildWorkflowExecutionCompletedEventAttributes().InitiatedEventId])
		case enums.EVENT_TYPE_CHILD_WORKFLOW_EXECUTION_FAILED:
			events = append(events, "fail "+summaries[event.GetChildWorkflowExecutionFailedEventAttributes().InitiatedEventId])
		}
	}
	return events
}

func TestJobHistoryShowsFanOutFanInAndFailedRunByName(t *testing.T) {
	const inputCount = 11
	joined := "table_0"
	for i := 1; i < inputCount; i++ {
		joined += fmt.Sprintf(" join table_%d using (id)", i)
	}
	h := newHarness(t, buildMappingsConfig(inputCount+1, "{}")+fmt.Sprintf(`
views: {joined: {sql: "select * from %s", cache: none}}
cubes: {sales: {from: joined, dimensions: {id: id}, measures: {rows: "count(*)"}, cache: {}}}`, joined))
	h.injectError("table_11", workflows.ErrorPermanent)
	job := h.requireEnded(h.submitAndStart(workflows.JobRequest{All: true, Pool: 12}), model.Failed)

	var fanOut, fanIn []string
	for i := range inputCount {
		fanOut, fanIn = append(fanOut, fmt.Sprint("start refresh table_", i)), append(fanIn, fmt.Sprint("complete refresh table_", i))
	}
	events := h.listChildEvents(job.ID)
	require.ElementsMatch(t, append(fanOut, "start refresh table_11"), events[:12])
	require.Subset(t, events[:slices.Index(events, "start refresh sales")], fanIn)
	require.Subset(t, events, []string{"fail refresh table_11", "complete refresh sales"})
	require.Len(t, events, 26)

	for _, run := range job.Runs {
		description, err := h.temporal.DescribeWorkflowExecution(t.Context(), workflows.RunWorkflowID(run.ID), "")
		require.NoError(t, err)
		require.Equal(t, workflows.JobWorkflowID(job.ID), description.WorkflowExecutionInfo.ParentExecution.WorkflowId)
	}
}

func TestJobContinuesAsNewWhileARunIsInFlight(t *testing.T) {
	const tableCount = 510
	h := newHarness(t, buildMappingsConfig(tableCount, "{}")+`views: {view: {sql: select * from table_0, cache: {}}}`)
	disableFsync(t, h.catalog)
	release := h.blockNextRun("table_0")
	id := h.submitAndStart(workflows.JobRequest{All: true, Pool: 2})
	for count := range tableCount {
		if len(h.attempts()) <= count {
			h.awaitReads(count + 1)
		}
	}
	release()

	h.requireEnded(id, model.Succeeded)
	require.Len(t, h.startedWork(), tableCount+1, "each step runs once")
	require.Equal(t, "refresh view", h.startedWork()[tableCount])
	firstEvent := h.getHistory(workflows.JobWorkflowID(id)).Events[0]
	require.NotEmpty(t, firstEvent.GetWorkflowExecutionStartedEventAttributes().ContinuedExecutionRunId)
	require.Contains(t, h.listChildEvents(id), "complete refresh table_0")
}

// listChildIDs returns the workflow ids of the children that a running job waits for.
func (h *harness) listChildIDs(jobID string) (workflowIDs []string) {
	description, err := h.temporal.DescribeWorkflowExecution(h.t.Context(), workflows.JobWorkflowID(jobID), "")
	require.NoError(h.t, err)
	for _, child := range description.PendingChildren {
		workflowIDs = append(workflowIDs, child.WorkflowId)
	}
	return workflowIDs
}

func TestStoppingAWaitingChildInTemporal(t *testing.T) {
	for name, stop := range map[string]func(h *harness, workflowID string){
		"terminate": (*harness).terminate,
		"cancel": func(h *harness, workflowID string) {
			require.NoError(h.t, h.temporal.CancelWorkflow(h.t.Context(), workflowID, ""))
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, shopConfig)
			release := h.blockNextRun("a")
			first := h.refresh("a")
			h.awaitReads(1)
			queued, merged, alsoMerged := h.refresh("a"), h.refresh("a"), h.refresh("a")
			expected := map[string]model.Status{"a": model.Cancelled, "ab": model.Skipped, "top": model.Skipped}

			stop(h, h.listChildIDs(merged)[0])
			require.Equal(t, expected, statusByDataset(h.requireEnded(merged, model.Cancelled)))
			require.Equal(t, model.Queued, h.getJob(queued).Runs[0].Status, "a merged request's child stops only that request")

			stop(h, h.listChildIDs(queued)[0])
			require.Equal(t, expected, statusByDataset(h.requireEnded(queued, model.Cancelled)))
			require.Equal(t, expected, statusByDataset(h.requireEnded(alsoMerged, model.Cancelled)))
			release()
			h.requireEnded(first, model.Succeeded)
			require.Equal(t, []string{"refresh a", "refresh ab", "refresh top"}, h.startedWork())
		})
	}
}

func TestMergedChildFailsWithTheErrorOfTheRun(t *testing.T) {
	h := newHarness(t, shopConfig)
	release := h.blockNextRun("c")
	h.refresh("c")
	h.awaitReads(1)
	h.refresh("c")
	merged := h.refresh("c")
	h.injectError("c", workflows.ErrorPermanent)
	release()
	require.Equal(t, "c is broken", *h.requireEnded(merged, model.Failed).Error)
	require.Equal(t, []string{"start refresh c", "fail refresh c"}, h.listChildEvents(merged))
}

// startPipeline starts a workflow that submits req and returns the job.
func (h *harness) startPipeline(req workflows.JobRequest) client.WorkflowRun {
	taskQueue := "pipeline " + strings.Join(req.Names, " ")
	pipelines := worker.New(h.temporal, taskQueue, worker.Options{Identity: "test", DeadlockDetectionTimeout: testTimeout})
	pipelines.RegisterWorkflowWithOptions(workflows.Submit, workflow.RegisterOptions{Name: "Pipeline"})
	require.NoError(h.t, pipelines.Start())
	h.t.Cleanup(pipelines.Stop)
	run, err := h.temporal.ExecuteWorkflow(h.t.Context(), client.StartWorkflowOptions{TaskQueue: taskQueue}, "Pipeline", req)
	require.NoError(h.t, err)
	return run
}

func TestPipelineCannotReuseTheIDOfAnotherRequest(t *testing.T) {
	h := newHarness(t, shopConfig)
	req := workflows.JobRequest{ID: "load-42", Names: []string{"c"}}
	h.getHistory(workflows.JobWorkflowID(h.submitAndStart(req)))

	var repeated model.JobRun
	require.NoError(t, h.startPipeline(req).Get(t.Context(), &repeated))
	require.Equal(t, model.Succeeded, repeated.Status)
	req.Names = []string{"a"}
	require.ErrorContains(t, h.startPipeline(req).Get(t.Context(), nil), "belongs to another request")
	require.Equal(t, []string{"refresh c"}, h.startedWork())
}

func TestRestartedWorkflowsResumeAndKeepTheirParentAndCancellation(t *testing.T) {
	h := newHarness(t, shopConfig)
	h.blockNextRun("a")
	h.blockNextRun("c")
	pipeline := h.startPipeline(workflows.JobRequest{ID: "from-pipeline", Names: []string{"a"}})
	cancelled := h.refresh("c")
	h.awaitReads(2)
	h.main.Stop()
	require.NoError(t, h.Cancel(t.Context(), cancelled))

	_, err := h.catalog.DB().Exec(`INSERT INTO workflow_restarts VALUES ('test'); UPDATE runs SET owner = ''`)
	require.NoError(t, err)
	require.NoError(t, h.RestartWorkflows(t.Context(), workflows.Namespace))
	h.blockNextRun("c")
	h.startMain()

	var job model.JobRun
	require.NoError(t, pipeline.Get(t.Context(), &job))
	require.Equal(t, map[model.Status]int{model.Succeeded: 3}, job.Counts)
	h.requireEnded(cancelled, model.Cancelled)
	needed, err := h.catalog.Jobs.NeedsWorkflowRestart(t.Context())
	require.NoError(t, err)
	require.False(t, needed)
}

func TestRunThatIsResetInTemporalIsFenced(t *testing.T) {
	h := newHarness(t, shopConfig)
	h.blockNextRun("c")
	id := h.refresh("c")
	h.awaitReads(1)
	require.NoError(t, h.restartWorkflow(t.Context(), workflows.Namespace, h.listChildIDs(id)[0]))
	require.Equal(t, "its workflow was reset", *h.requireEnded(id, model.Cancelled).Error)
	require.NoError(t, h.WaitForBackgroundWork(t.Context()))
	require.Equal(t, []string{"refresh c", "maintain c"}, h.startedWork())
}
