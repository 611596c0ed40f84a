package workflows

import (
	"fmt"

	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/workflow"
)

// InboxID is the id of the workflow that receives requests as signals.
const InboxID = "inbox"

// The signals of the inbox, which are also the kinds of NATS request.
const (
	SignalRefresh = "refresh"
	SignalJob     = "job"
)

// maxMessages is the number of signals that one activity accepts. Together with MaxBody, it also
// ensures that the messages carried over by continue-as-new fit in one payload.
const maxMessages = 64

// A Message is an unparsed request whose sender does not wait for a response.
type Message struct {
	Kind string `json:"kind"`
	Body []byte `json:"body"`
	// FallbackID is the job's id if the request has no valid id.
	FallbackID string `json:"fallback"`
	// Trace is the sender's span, as a W3C traceparent.
	Trace string `json:"trace,omitempty"`
}

// Inbox converts signals into jobs, indefinitely. An invalid request becomes a failed job, so its
// sender retrieves the error the same way as a result.
func Inbox(ctx workflow.Context, messages []Message) error {
	selector, received := workflow.NewSelector(ctx), 0
	for _, kind := range []string{SignalRefresh, SignalJob} {
		selector.AddReceive(workflow.GetSignalChannel(ctx, kind), func(signals workflow.ReceiveChannel, _ bool) {
			var body converter.RawValue
			signals.ReceiveAsync(&body)
			received++
			fallbackID := fmt.Sprintf("signal-%s-%d", workflow.GetInfo(ctx).WorkflowExecution.RunID, received)
			text, trace := body.Payload().GetData(), string(body.Payload().GetMetadata()[MetadataTrace])
			// One byte over MaxBody is enough for ParseBody to reject it.
			messages = append(messages, Message{Kind: kind, Body: text[:min(len(text), MaxBody+1)], FallbackID: fallbackID, Trace: trace})
		})
	}
	for {
		for selector.HasPending() {
			selector.Select(ctx)
		}
		if ctx.Err() != nil && len(messages) == 0 {
			return ctx.Err()
		}
		if shouldContinueAsNew(ctx) && len(messages) <= maxMessages {
			return workflow.NewContinueAsNewError(ctx, TypeInbox, messages)
		}
		if len(messages) == 0 {
			_ = workflow.Await(ctx, selector.HasPending) // The next iteration checks ctx.
			continue
		}
		batch := messages[:min(len(messages), maxMessages)]
		if _, err := executeLocalActivity[int](ctx, ActivityAccept, batch); err != nil {
			return err
		}
		messages = messages[len(batch):]
	}
}
