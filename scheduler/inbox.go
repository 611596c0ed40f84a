package scheduler

import (
	"cmp"
	"context"
	"errors"

	"go.temporal.io/sdk/client"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/internal/telemetry"
	"github.com/larder-cache/larder/workflows"
)

// Receive submits a request whose sender does not wait for an error. An invalid request is recorded
// as a failed job, which publishes an event.
func (j *Jobs) Receive(ctx context.Context, message workflows.Message) error {
	return j.receive(ctx, message, true)
}

func (j *Jobs) receive(ctx context.Context, message workflows.Message, start bool) error {
	req, problem := workflows.ParseBody(message.Kind, message.Body)
	req.ID = cmp.Or(req.ID, message.FallbackID)
	if problem == nil {
		job, err := j.recordJob(ctx, req, catalog.Job{})
		if err == nil && start {
			return j.startWorkflow(ctx, job, req)
		}
		if !errors.As(err, &Rejection{}) {
			return err
		}
		problem = err
	}
	failed := catalog.Job{ID: req.ID, Name: workflows.Truncate(req.Job), Origin: catalog.OriginRejected, Error: problem.Error()}
	if checkID(failed.ID) == nil {
		if job, err := j.addJob(ctx, failed, nil); err != nil || job.Origin == catalog.OriginRejected {
			return err
		}
	}
	failed.ID = message.FallbackID
	_, err := j.addJob(ctx, failed, nil)
	return err
}

// acceptMessages processes the inbox's signals and returns their count.
func (j *Jobs) acceptMessages(ctx context.Context, messages []workflows.Message) (int, error) {
	// Under heavy load the inbox must not lag its senders; the reconciler starts the remaining
	// jobs.
	const maxStarts = 16
	ctx = catalog.WithCaller(ctx, catalog.Caller{Frontend: catalog.BySignal})
	for i, message := range messages {
		ctx, span := telemetry.StartConsumer(ctx, telemetry.Parent(message.Trace), "signal "+message.Kind)
		err := j.receive(ctx, message, i < maxStarts)
		if span.End(err); err != nil {
			return i, err
		}
	}
	return len(messages), nil
}

// OpenInbox starts the inbox workflow unless it is running.
func (j *Jobs) OpenInbox(ctx context.Context) error {
	_, err := j.temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID:                  workflows.InboxID,
		TaskQueue:           workflows.TaskQueue,
		WorkflowTaskTimeout: workflows.TaskTimeout,
		StaticSummary:       "receives the signals refresh and job",
	}, workflows.TypeInbox)
	return err
}
