package scheduler

import (
	"bytes"
	"flag"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/api/temporalproto"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/workflows"
)

var record = flag.Bool("record", false, "write the histories of the current workflows to testdata")

// runExamples exercises the main paths of each workflow, and returns the workflow ids by example
// name.
func (h *harness) runExamples() map[string]string {
	ids := map[string]string{"inbox": workflows.InboxID}
	addExample := func(name string, job model.JobRun) {
		ids["job-"+name], ids["run-"+name] = workflows.JobWorkflowID(job.ID), workflows.RunWorkflowID(job.Runs[0].ID)
	}
	addExample("graph", h.requireEnded(h.refresh("a", "b"), model.Succeeded))
	addExample("chunks", h.requireEnded(h.submitAndStart(workflows.JobRequest{Job: "agreed"}), model.Succeeded))
	h.injectError("b", workflows.ErrorTransient)
	addExample("retried", h.requireEnded(h.submitAndStart(workflows.JobRequest{Job: "retrying"}), model.Failed))

	h.blockNextRun("c")
	reads, blockedJob := len(h.startedWork()), h.refresh("c")
	h.awaitReads(reads + 1)
	h.signal(workflows.SignalJob, "malformed")
	h.signal(workflows.SignalRefresh, map[string]string{"dataset": "c", "id": "signalled"})
	h.waitUntil("the signal's job starts", func() bool { return h.getJob("signalled").Status == model.Running })
	require.NoError(h.t, h.Cancel(h.t.Context(), blockedJob))
	addExample("cancelled", h.requireEnded(blockedJob, model.Cancelled))
	addExample("queued", h.requireEnded("signalled", model.Succeeded))

	options := client.StartWorkflowOptions{ID: "scheduled", TaskQueue: workflows.ScheduleQueue}
	_, err := h.temporal.ExecuteWorkflow(h.t.Context(), options, workflows.TypeScheduled, workflows.Timer{Job: "deleted", Schedule: "daily"})
	require.NoError(h.t, err)
	ids["scheduled"] = options.ID
	return ids
}

func (h *harness) getHistory(workflowID string) *history.History {
	if workflowID != workflows.InboxID {
		_ = h.temporal.GetWorkflow(h.t.Context(), workflowID, "").Get(h.t.Context(), nil) // Some of them fail.
	}
	var whole history.History
	for events := h.temporal.GetWorkflowHistory(h.t.Context(), workflowID, "", false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		require.NoError(h.t, err)
		whole.Events = append(whole.Events, event)
	}
	return &whole
}

func replay(t *testing.T, name string, recorded *history.History) {
	replayer, err := worker.NewWorkflowReplayerWithOptions(worker.WorkflowReplayerOptions{DisableDeadlockDetection: true})
	require.NoError(t, err)
	for _, definition := range []any{workflows.Job, workflows.Run, workflows.Inbox, workflows.Scheduled} {
		replayer.RegisterWorkflow(definition)
	}
	require.NoError(t, replayer.ReplayWorkflowHistory(log.NewStructuredLogger(slog.New(slog.DiscardHandler)), recorded), name)
}

var machineNames = regexp.MustCompile(`("(?:identity|name)": ?")[^"]*[@:][^"]*"`)

func TestTodaysHistoriesReplay(t *testing.T) {
	h := newHarness(t, shopConfig+`
  large: {sql: select 1}
jobs:
  agreed: {refresh: [large], snapshot: shared, timeout: 1h}
  retrying: {refresh: [b], retry: {count: 1, interval: 1s}}`)
	for name, id := range h.runExamples() {
		recorded := h.getHistory(id)
		replay(t, name, recorded)
		if *record {
			text, err := temporalproto.CustomJSONMarshalOptions{Indent: ""}.Marshal(recorded)
			require.NoError(t, err)
			text = machineNames.ReplaceAll(text, []byte(`${1}test"`))
			require.NoError(t, os.WriteFile(filepath.Join("testdata", name+".json"), text, 0o644))
		}
	}
}

// A failure here means that workflows which are open during an upgrade would get stuck.
func TestRecordedHistoriesStillReplay(t *testing.T) {
	files, err := filepath.Glob("testdata/*.json")
	require.NoError(t, err)
	types := map[string]bool{}
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		recorded, err := client.HistoryFromJSON(bytes.NewReader(text), client.HistoryJSONOptions{})
		require.NoError(t, err)
		replay(t, file, recorded)
		types[recorded.Events[0].GetWorkflowExecutionStartedEventAttributes().GetWorkflowType().GetName()] = true
	}
	require.Len(t, types, 4, "each workflow has a history")
}
