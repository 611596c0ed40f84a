package workflows

import (
	"errors"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"
)

// scheduleToStartTimeout is how long an activity waits in a fleet's task queue before the run is
// routed again.
const scheduleToStartTimeout = 10 * time.Second

// MemberQueue returns the task queue that only the fleet member id polls.
func MemberQueue(id string) string { return TaskQueue + "/member/" + id }

// PlanQueue returns the task queue on which the workers of the named queue start runs.
func PlanQueue(name string) string { return TaskQueue + "/queue/" + name }

// ChunkQueue returns the task queue on which those workers read chunks. It is separate so that the
// concurrency limit on chunks never blocks a snapshot owner, and owners never block chunks.
func ChunkQueue(name string) string { return PlanQueue(name) + "/chunks" }

// selectTaskQueue returns the task queue on which an attempt starts. On a single machine it returns
// "", the workflow's own queue. If no worker is available, it returns an ErrorOutage with the
// reason.
func selectTaskQueue(ctx workflow.Context, req RunRequest) (queue string, err error) {
	if !req.Fleet {
		return "", nil
	}
	route, err := executeLocalActivity[Route](ctx, ActivityRoute, req.Work)
	if err == nil && route.WaitReason != "" {
		err = temporal.NewApplicationError(route.WaitReason, ErrorOutage)
	}
	return route.Queue, err
}

// executeActivity starts the named activity with a single attempt: only the workflow knows what a
// retry may reuse.
func executeActivity[Input any](ctx workflow.Context, queue, summary, name string, input Input) workflow.Future {
	options := workflow.ActivityOptions{
		Summary:             summary,
		StartToCloseTimeout: activityTimeout,
		HeartbeatTimeout:    heartbeatTimeout,
		WaitForCancellation: true,
		RetryPolicy:         &temporal.RetryPolicy{MaximumAttempts: 1},
	}
	if queue != "" {
		options.TaskQueue, options.ScheduleToStartTimeout = queue, scheduleToStartTimeout
	}
	return workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, options), name, input)
}

// isScheduleToStartTimeout reports whether an activity failed because no worker started it.
func isScheduleToStartTimeout(err error) bool {
	timeout, ok := errors.AsType[*temporal.TimeoutError](err)
	return ok && timeout.TimeoutType() == enums.TIMEOUT_TYPE_SCHEDULE_TO_START
}
