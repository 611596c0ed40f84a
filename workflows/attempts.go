package workflows

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/larder-cache/larder/model"
)

const (
	maxInterruptions = 10
	heartbeatTimeout = 10 * time.Second
	// maxOutageWaits limits the waits for an intermittently available source.
	maxOutageWaits   = 100
	maxOutageBackoff = 10 * time.Second
	activityTimeout  = 7 * 24 * time.Hour
)

// runWithRetries runs attempts until one succeeds, the error is permanent or a retry limit is
// reached.
func runWithRetries(ctx workflow.Context, req RunRequest) (RunResult, error) {
	attempt := Attempt{Run: req.ID, Work: req.Work, Number: req.PriorAttempts, Trace: req.Trace}
	retries, interruptions, outages := 0, 0, 0
	lastKind := ""
	for {
		attempt.Number++
		workflow.SetCurrentDetails(ctx, fmt.Sprintf("Attempt %d is running. Its activity's heartbeat has the rows read.", attempt.Number))
		result, err := runAttempt(ctx, req, attempt)
		kind := errorType(err)
		switch {
		case err == nil:
			return result, nil
		case ctx.Err() != nil:
			return cleanUp(ctx, req, attempt, ctx.Err())
		case kind == "" && interruptions < maxInterruptions:
			interruptions++
		case kind == ErrorOutage && outages < maxOutageWaits:
			if lastKind == ErrorTransient {
				retries-- // The outage caused the previous failure, so that does not count as a retry.
			}
			if err := waitToRetry(ctx, attempt, outageBackoff(outages), err); err != nil {
				return cleanUp(ctx, req, attempt, err)
			}
			outages++
		case kind == ErrorTransient && retries < req.Retry.Count:
			retries++
			if err := waitToRetry(ctx, attempt, time.Duration(req.Retry.Interval), err); err != nil {
				return cleanUp(ctx, req, attempt, err)
			}
		default:
			return cleanUp(ctx, req, attempt, err)
		}
		lastKind = kind
	}
}

// outageBackoff returns the delay before the next attempt, given the number of previous outages.
func outageBackoff(previousOutages int) time.Duration {
	return min(time.Second<<min(previousOutages, 4), maxOutageBackoff)
}

// runAttempt plans, extracts and commits. For a small table the Plan activity does all three; for a
// large one it holds the snapshot open while Extract activities read the chunks.
func runAttempt(ctx workflow.Context, req RunRequest, attempt Attempt) (result RunResult, err error) {
	queue, err := selectTaskQueue(ctx, req)
	if err != nil {
		return result, err
	}
	snapshotCtx, release := workflow.WithCancel(ctx)
	defer release()
	planFuture := executeActivity(snapshotCtx, queue, "plan and read "+attempt.Work.Dataset, ActivityPlan, attempt)

	split, ok := awaitSplit(ctx, planFuture, attempt)
	if !ok {
		err = planFuture.Get(ctx, &result)
		return result, err
	}
	hasOrphans, err := extractChunks(ctx, attempt, split, planFuture)
	if err != nil {
		release()
		_ = planFuture.Get(ctx, nil) // The snapshot must be closed before another is opened.
		return result, err
	}
	err = executeActivity(ctx, split.OwnerQueue, "commit "+attempt.Work.Dataset, ActivityCommit, attempt).Get(ctx, &result)
	result.MaintenanceDue = result.MaintenanceDue || hasOrphans
	return result, err
}

// awaitSplit waits for the attempt's Split signal. It returns false if planFuture completes first.
func awaitSplit(ctx workflow.Context, planFuture workflow.Future, attempt Attempt) (Split, bool) {
	var split Split
	selector := workflow.NewSelector(ctx).
		AddFuture(planFuture, func(workflow.Future) {}).
		AddReceive(workflow.GetSignalChannel(ctx, SignalSplit), func(c workflow.ReceiveChannel, _ bool) {
			c.Receive(ctx, &split)
		})
	for !planFuture.IsReady() && split.Attempt != attempt.Number {
		selector.Select(ctx)
	}
	return split, !planFuture.IsReady()
}

func waitToRetry(ctx workflow.Context, attempt Attempt, interval time.Duration, cause error) error {
	retryWait := RetryWait{Attempt: attempt, Until: workflow.Now(ctx).Add(interval), Error: ErrorMessage(cause)}
	workflow.SetCurrentDetails(ctx, fmt.Sprintf("Attempt %d failed: %s", attempt.Number, retryWait.Error))
	_ = executeActivity(ctx, "", "record the retry", ActivityRecordRetry, retryWait).Get(ctx, nil) // Only for display.
	return workflow.NewTimerWithOptions(ctx, interval, workflow.TimerOptions{Summary: "wait to retry"}).Get(ctx, nil)
}

// cleanUp deletes the files of a failed run. If the run did commit, it returns that result as a
// success.
func cleanUp(ctx workflow.Context, req RunRequest, attempt Attempt, cause error) (RunResult, error) {
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	var committed *RunResult
	// If this fails too, the cache's next maintenance deletes the files.
	req.Work.Operation = model.Maintain
	if queue, err := selectTaskQueue(ctx, req); err == nil {
		_ = executeActivity(ctx, queue, "clean up", ActivityCleanUp, attempt).Get(ctx, &committed)
	}
	if committed != nil {
		return *committed, nil
	}
	if temporal.IsCanceledError(cause) {
		return RunResult{}, cause
	}
	return RunResult{}, temporal.NewNonRetryableApplicationError(ErrorMessage(cause), ErrorPermanent, nil)
}

// errorType returns the run error type of err, or "" for an interruption.
func errorType(err error) string {
	var application *temporal.ApplicationError
	switch {
	case temporal.IsPanicError(err):
		return ErrorPermanent
	case errors.As(err, &application) && slices.Contains([]string{ErrorTransient, ErrorPermanent, ErrorOutage, ErrorNoConnection}, application.Type()):
		return application.Type()
	}
	return ""
}
