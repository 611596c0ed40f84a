package worker

import (
	"context"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/temporal"
	sdk "go.temporal.io/sdk/worker"

	"github.com/larder-cache/larder/internal/build"
	"github.com/larder-cache/larder/internal/telemetry"
)

// setBinaryChecksum gives the SDK an identifier for this build. Otherwise it would hash the whole
// executable, which takes longer than the rest of startup.
func setBinaryChecksum() {
	sdk.SetBinaryChecksum("larder " + build.Version()) //nolint:staticcheck // Setting a build id does not prevent the hashing.
}

func (w *Worker) options(ctx context.Context, pollers int) sdk.Options {
	return sdk.Options{
		MaxConcurrentWorkflowTaskPollers: 2 * pollers,
		MaxConcurrentActivityTaskPollers: pollers,
		// Pools and sources' connections limit the work. A limit here would let
		// activities that hold snapshots starve those that read their chunks.
		MaxConcurrentActivityExecutionSize: 100_000,
		// An activity receives its cancellation in the response to a heartbeat.
		MaxHeartbeatThrottleInterval:     time.Second,
		DefaultHeartbeatThrottleInterval: time.Second,
		// A load can saturate every core for longer than the default of one second.
		DeadlockDetectionTimeout: time.Minute,
		WorkerStopTimeout:        w.drainTimeout + 5*time.Second,
		Interceptors:             []interceptor.WorkerInterceptor{&drainInterceptor{drained: w.drained}, &observer{meter: telemetry.MeterFromContext(ctx)}},
	}
}

// drainInterceptor interrupts the activities that are still running after the drain timeout, and
// reports their failure. Another worker then continues immediately, without waiting for a heartbeat
// timeout. Local activities are short and are not interrupted.
type drainInterceptor struct {
	interceptor.WorkerInterceptorBase
	drained context.Context
}

func (d *drainInterceptor) InterceptActivity(_ context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &interruptibleActivity{interceptor.ActivityInboundInterceptorBase{Next: next}, d.drained}
}

type interruptibleActivity struct {
	interceptor.ActivityInboundInterceptorBase
	drained context.Context
}

func (i *interruptibleActivity) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (any, error) {
	if activity.GetInfo(ctx).IsLocalActivity {
		return i.Next.ExecuteActivity(ctx, in)
	}
	activityCtx, interrupt := context.WithCancel(ctx)
	defer interrupt()
	defer context.AfterFunc(i.drained, interrupt)()
	result, err := i.Next.ExecuteActivity(activityCtx, in)
	if err != nil && activityCtx.Err() != nil && ctx.Err() == nil {
		return nil, temporal.NewApplicationError("the worker was stopped", "Interrupted")
	}
	return result, err
}
