package worker

import (
	"context"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"

	"github.com/larder-cache/larder/internal/telemetry"
	"github.com/larder-cache/larder/workflows"
)

// tracerHeader is where the OpenTelemetry interceptors of Temporal's SDKs put the caller's span.
const tracerHeader = "_tracer-data"

// observer adds the meter, a span and the run id for logging to each activity's context, and
// propagates the span of a pipeline or of a signal's sender.
type observer struct {
	interceptor.WorkerInterceptorBase
	meter *telemetry.Meter
}

func (o *observer) InterceptActivity(_ context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &observedActivity{interceptor.ActivityInboundInterceptorBase{Next: next}, o.meter}
}

func (*observer) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	return &observedWorkflow{interceptor.WorkflowInboundInterceptorBase{Next: next}}
}

type observedActivity struct {
	interceptor.ActivityInboundInterceptorBase
	meter *telemetry.Meter
}

// An attemptInput is the input of a run's activity: an Attempt, or a type that embeds one.
type attemptInput interface{ BaseAttempt() workflows.Attempt }

func (o *observedActivity) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (any, error) {
	ctx = telemetry.WithMeter(ctx, o.meter)
	input, ok := onlyArgument[attemptInput](in.Args)
	if !ok {
		return o.Next.ExecuteActivity(ctx, in)
	}
	info, attempt := activity.GetInfo(ctx), input.BaseAttempt()
	o.meter.RecordTaskWait(ctx, info.TaskQueue, max(info.StartedTime.Sub(info.ScheduledTime), 0))
	if info.ActivityType.Name == workflows.ActivityPlan && attempt.Number > 1 {
		o.meter.RecordRetry(ctx, attempt.Work.Dataset)
	}
	ctx = telemetry.WithRun(telemetry.Parent(attempt.Trace).Attach(ctx), attempt.Run)
	ctx, span := telemetry.Start(ctx, info.ActivityType.Name, telemetry.RunID.String(attempt.Run),
		telemetry.Dataset.String(attempt.Work.Dataset), telemetry.Attempt.Int(attempt.Number), telemetry.Queue.String(info.TaskQueue))
	result, err := o.Next.ExecuteActivity(ctx, in)
	if ctx.Err() != nil {
		span.End(nil) // A snapshot owner always ends by being cancelled.
	} else {
		span.End(err)
	}
	return result, err
}

func onlyArgument[T any](args []any) (argument T, ok bool) {
	if len(args) == 1 {
		argument, ok = args[0].(T)
	}
	return argument, ok
}

type observedWorkflow struct {
	interceptor.WorkflowInboundInterceptorBase
}

func (o *observedWorkflow) ExecuteWorkflow(ctx workflow.Context, in *interceptor.ExecuteWorkflowInput) (any, error) {
	if req, ok := onlyArgument[workflows.JobRequest](in.Args); ok {
		req.Trace = getCallerSpan(ctx)
		in.Args[0] = req
	}
	return o.Next.ExecuteWorkflow(ctx, in)
}

// HandleSignal copies the sender's span into the payload metadata, since a signal channel has no
// headers.
func (o *observedWorkflow) HandleSignal(ctx workflow.Context, in *interceptor.HandleSignalInput) error {
	if sender := getCallerSpan(ctx); sender != "" && len(in.Arg.GetPayloads()) == 1 {
		body := in.Arg.GetPayloads()[0]
		in.Arg = &common.Payloads{Payloads: []*common.Payload{{Data: body.GetData(), Metadata: map[string][]byte{
			converter.MetadataEncoding: body.GetMetadata()[converter.MetadataEncoding], workflows.MetadataTrace: []byte(sender),
		}}}}
	}
	return o.Next.HandleSignal(ctx, in)
}

func getCallerSpan(ctx workflow.Context) string {
	header, sent := interceptor.WorkflowHeader(ctx)[tracerHeader]
	var carrier map[string]string
	if !sent || converter.GetDefaultDataConverter().FromPayload(header, &carrier) != nil {
		return ""
	}
	// Parsing and reformatting it bounds its length.
	return string(telemetry.ParentFromContext(telemetry.Parent(carrier[telemetry.Header]).Attach(context.Background())))
}
