package activities

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/larder-cache/larder/activities/strategy"
)

const (
	heartbeatInterval = time.Second
	progressInterval  = 400 * time.Millisecond
)

// heartbeatDetails is what the Temporal UI shows as the progress of an activity.
type heartbeatDetails struct {
	Rows         int64 `json:"rows_read"`
	ExpectedRows int64 `json:"rows_expected,omitempty"` // an estimate; absent if unknown
}

// startHeartbeat periodically reports progress to Temporal. A stuck read has a separate, longer
// timeout, because a source may legitimately take minutes to return its first row.
func (r *Runs) startHeartbeat(ctx context.Context, progress *strategy.Progress) (stop func()) {
	heartbeatCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stopTicker := startTicker(ctx, heartbeatInterval, func() {
		// The SDK's heartbeat cancels the activity if Temporal takes a second to respond. So it is
		// sent only after Temporal has reported that the activity must stop.
		details := heartbeatDetails{progress.Rows(), progress.ExpectedRows()}
		if isStopRequested(r.temporal.RecordActivityHeartbeat(heartbeatCtx, activity.GetInfo(ctx).TaskToken, details)) {
			activity.RecordHeartbeat(ctx, details)
		}
	})
	return func() { cancel(); stopTicker() }
}

func isStopRequested(err error) bool {
	_, notFound := errors.AsType[*serviceerror.NotFound](err)
	return notFound || temporal.IsCanceledError(err) || errors.Is(err, activity.ErrActivityPaused) || errors.Is(err, activity.ErrActivityReset)
}

// addProgress adds this activity's rows to those that the run's other workers have read.
func (r *Runs) addProgress(ctx context.Context, attempt strategy.Attempt) (stop func()) {
	var added int64
	add := func() {
		if rows := attempt.Progress.Rows(); rows > added && r.backends.Catalog.Runs.AddProgress(ctx, attempt.Run, rows-added) == nil {
			added = rows
		}
	}
	stopAdding := startTicker(ctx, heartbeatInterval, add)
	return func() { stopAdding(); add() }
}

// startTicker calls tick every interval until stop is called, even after ctx is cancelled: an
// activity that is shutting down must not miss its heartbeat timeout.
func startTicker(ctx context.Context, interval time.Duration, tick func()) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan struct{})
	go func() {
		defer close(done)
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				tick()
			case <-ctx.Done():
				return
			}
		}
	}()
	return func() { cancel(); <-done }
}
