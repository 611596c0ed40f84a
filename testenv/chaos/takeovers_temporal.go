package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/api/workflow/v1"
	sdk "go.temporal.io/sdk/client"

	"github.com/larder-cache/larder/testenv"
	"github.com/larder-cache/larder/testenv/fleet"
	"github.com/larder-cache/larder/workflows"
)

// A historyObserver finds Temporal's timeouts in workflow histories.
type historyObserver struct {
	temporal sdk.Client
	catalog  *testenv.Server
}

// hasIdentity reports whether a Temporal worker identity, which starts with a PID, is that of l.
func hasIdentity(l *fleet.Larder, identity string) bool {
	return strings.HasPrefix(identity, fmt.Sprint(l.Process().PID(), "@"))
}

// findActivity finds a run with an activity on l. It considers only lake caches, whose runs hold no
// lock in the source that could delay the next attempt.
func (o historyObserver) findActivity(ctx context.Context, l *fleet.Larder) (func() error, error) {
	runs, err := queryServer(ctx, o.catalog, `select id from larder_catalog.runs
		where status = 'running' and operation = 'refresh' and dataset ~ '^(iceberg|delta)_'`)
	if err != nil {
		return nil, err
	}
	for _, run := range runs {
		description, err := o.temporal.DescribeWorkflowExecution(ctx, workflows.RunWorkflowID(run[0]), "")
		if err == nil && slices.ContainsFunc(description.GetPendingActivities(), func(activity *workflow.PendingActivityInfo) bool {
			return activity.GetState() == enums.PENDING_ACTIVITY_STATE_STARTED && hasIdentity(l, activity.GetLastWorkerIdentity())
		}) {
			return func() error { return o.checkActivityTakeover(ctx, l, run[0]) }, nil
		}
	}
	return nil, errors.New("it executes no activity of a lake cache")
}

// checkActivityTakeover requires a heartbeat timeout on l, after which the run has succeeded.
func (o historyObserver) checkActivityTakeover(ctx context.Context, l *fleet.Larder, runID string) error {
	events, err := o.readHistory(ctx, workflows.RunWorkflowID(runID))
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(events, func(event *history.HistoryEvent) bool {
		timeout := event.GetActivityTaskTimedOutEventAttributes()
		return timeout.GetFailure().GetTimeoutFailureInfo().GetTimeoutType() == enums.TIMEOUT_TYPE_HEARTBEAT &&
			hasIdentity(l, events[timeout.GetStartedEventId()-1].GetActivityTaskStartedEventAttributes().GetIdentity())
	}) {
		return fmt.Errorf("run %s has no heartbeat timeout", runID)
	}
	return checkNoRows(ctx, o.catalog, "runs have not succeeded",
		fmt.Sprintf(`select id, status, error from larder_catalog.runs where id = '%s' and status <> 'succeeded'`, runID))
}

// findWorkflowTask finds a run or a job with a workflow task that has started on l.
func (o historyObserver) findWorkflowTask(ctx context.Context, l *fleet.Larder) (func() error, error) {
	// The catalog lists the workflows, since Temporal's visibility store lags under load.
	open, err := queryServer(ctx, o.catalog, fmt.Sprintf(`select '%s' || id from larder_catalog.runs where status = 'running'
		union all select '%s' || id from larder_catalog.job_runs where finished_at is null`, workflows.RunWorkflowID(""), workflows.JobWorkflowID("")))
	if err != nil {
		return nil, err
	}
	for _, row := range open {
		events, _ := o.readHistory(ctx, row[0]) // The workflow may not have started yet.
		if started := findOpenWorkflowTask(events); hasIdentity(l, started.GetWorkflowTaskStartedEventAttributes().GetIdentity()) {
			return func() error { return o.checkWorkflowTaskTakeover(ctx, row[0], started.GetEventId()) }, nil
		}
	}
	return nil, errors.New("it executes no workflow task")
}

// findOpenWorkflowTask returns the start event of a workflow task that has not ended, or nil.
func findOpenWorkflowTask(events []*history.HistoryEvent) *history.HistoryEvent {
	// Temporal buffers all other events while a workflow task is open.
	if len(events) > 0 && events[len(events)-1].GetEventType() == enums.EVENT_TYPE_WORKFLOW_TASK_STARTED {
		return events[len(events)-1]
	}
	return nil
}

// checkWorkflowTaskTakeover requires that the task timed out, and that a later one has completed,
// which only a process that is not frozen can do.
func (o historyObserver) checkWorkflowTaskTakeover(ctx context.Context, workflowID string, startedEventID int64) error {
	events, err := o.readHistory(ctx, workflowID)
	if err != nil {
		return err
	}
	timeoutIndex := slices.IndexFunc(events, func(event *history.HistoryEvent) bool {
		return event.GetWorkflowTaskTimedOutEventAttributes().GetStartedEventId() == startedEventID
	})
	if timeoutIndex < 0 {
		return fmt.Errorf("the task that started at event %d of %s has not timed out", startedEventID, workflowID)
	}
	if !slices.ContainsFunc(events[timeoutIndex:], func(event *history.HistoryEvent) bool {
		return event.GetEventType() == enums.EVENT_TYPE_WORKFLOW_TASK_COMPLETED
	}) {
		return fmt.Errorf("%s has not continued", workflowID)
	}
	return nil
}

// readHistory returns the events of the latest execution. The event with id N is at index N-1.
func (o historyObserver) readHistory(ctx context.Context, workflowID string) (events []*history.HistoryEvent, err error) {
	iterator := o.temporal.GetWorkflowHistory(ctx, workflowID, "", false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	for iterator.HasNext() {
		event, err := iterator.Next()
		if err != nil {
			return nil, err
		}
		events = append(events, event)
	}
	return events, nil
}
