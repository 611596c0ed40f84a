// Package natsapi serves requests that arrive through NATS. A JetStream stream retains each request
// until it has become a job, so a request sent while larder is down is served later.
package natsapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/coordinator/jobs"
	"github.com/larder-cache/larder/internal/periodic"
	"github.com/larder-cache/larder/internal/telemetry"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/scheduler/events"
	"github.com/larder-cache/larder/workflows"
)

// StreamName is the JetStream stream that stores the requests.
const StreamName = "LARDER_REQUESTS"

const (
	prefix       = "larder.requests."
	consumerName = "larder"
	callTimeout  = 10 * time.Second
	retryDelay   = 2 * time.Second
	closeTimeout = 2 * time.Second
)

// A frontend submits every request as the owner, since only the owner has access to NATS.
type frontend struct {
	jobs *jobs.Service
	nats jetstream.JetStream

	subscription   *nats.Subscription
	consumeContext jetstream.ConsumeContext
}

// Start serves requests until stop is called. Several processes may serve concurrently; each
// request is delivered to one. If NATS is down, serving begins when it recovers.
func Start(ctx context.Context, js jetstream.JetStream, service *jobs.Service) (stop func()) {
	f := &frontend{jobs: service, nats: js}
	ctx, cancel := context.WithCancel(catalog.WithCaller(ctx, catalog.Caller{Frontend: catalog.ByNATS}))
	var reconnectLoop sync.WaitGroup
	firstAttemptDone := make(chan struct{})
	markAttemptDone := sync.OnceFunc(func() { close(firstAttemptDone) })
	reconnectLoop.Go(func() {
		periodic.Loop{Interval: retryDelay, FailureMessage: "NATS requests are delayed"}.Run(ctx, func(ctx context.Context) error {
			defer markAttemptDone()
			return events.TranslateError(f.ensureSubscribed(ctx))
		})
	})
	<-firstAttemptDone
	return sync.OnceFunc(func() {
		cancel()
		reconnectLoop.Wait()
		f.close(ctx)
	})
}

// ensureSubscribed creates whichever of the subscription, stream and consumer is missing: NATS may
// have lost its streams, and another process that stops its frontend resets NoAck without knowing
// about this one.
func (f *frontend) ensureSubscribed(ctx context.Context) (err error) {
	if f.subscription == nil {
		if f.subscription, err = f.nats.Conn().QueueSubscribe(prefix+">", consumerName, func(message *nats.Msg) { f.sendReply(ctx, message) }); err != nil {
			return err
		}
	}
	callContext, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	stream, err := f.setNoAck(callContext, true)
	if err != nil {
		return err
	}
	if f.consumeContext != nil {
		select {
		case <-f.consumeContext.Closed():
		default:
			if stream.CachedInfo().State.Consumers > 0 {
				return nil
			}
			f.consumeContext.Stop()
		}
	}
	consumer, err := stream.CreateOrUpdateConsumer(callContext, jetstream.ConsumerConfig{Durable: consumerName, AckWait: 10 * time.Second})
	if err == nil {
		f.consumeContext, err = consumer.Consume(func(message jetstream.Msg) { f.handleStoredRequest(ctx, message) }, jetstream.PullMaxMessages(32))
	}
	return err
}

// setNoAck makes the stream acknowledge messages only while larder does not: a sender takes the
// first reply, and only larder's can report a validation error. The stream's other settings are
// left unchanged.
func (f *frontend) setNoAck(ctx context.Context, noAck bool) (jetstream.Stream, error) {
	stream, err := events.EnsureStream(ctx, f.nats, jetstream.StreamConfig{
		Name: StreamName, Subjects: []string{prefix + ">"}, Retention: jetstream.WorkQueuePolicy, NoAck: noAck,
		Discard: jetstream.DiscardNew, // a full stream must not drop requests that it has acknowledged
	})
	if err != nil || stream.CachedInfo().Config.NoAck == noAck {
		return stream, err
	}
	config := stream.CachedInfo().Config
	config.NoAck = noAck
	return f.nats.UpdateStream(ctx, config)
}

func (f *frontend) close(ctx context.Context) {
	if f.consumeContext != nil {
		f.consumeContext.Stop()
		defer func() { <-f.consumeContext.Closed() }()
	}
	closeContext, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	// If NATS is unreachable, senders get no acknowledgement until larder restarts, and they retry.
	_, _ = f.setNoAck(closeContext, false)
	_ = f.subscription.Unsubscribe()
}

// handleStoredRequest starts a job for a stored request. A redelivered request has the same ID and
// starts no second job.
func (f *frontend) handleStoredRequest(ctx context.Context, message jetstream.Msg) {
	ctx, span := startSpan(ctx, message.Headers())
	metadata, err := message.Metadata()
	if err == nil {
		fallback := fmt.Sprintf("nats-%d-%d", metadata.Timestamp.UnixMicro(), metadata.Sequence.Stream)
		err = f.jobs.Receive(ctx, authz.Owner(), workflows.Message{Kind: strings.TrimPrefix(message.Subject(), prefix), Body: message.Data(), FallbackID: fallback})
	}
	if span.End(err); err == nil {
		_ = message.Ack() // If the acknowledgement is lost, the message is redelivered.
		return
	}
	if ctx.Err() == nil {
		slog.WarnContext(ctx, "a NATS request will be retried", "error", err)
	}
	_ = message.NakWithDelay(retryDelay)
}

// startSpan starts a request's span. Some senders use the HTTP canonical form of the header name.
func startSpan(ctx context.Context, header nats.Header) (context.Context, telemetry.Span) {
	traceParent := cmp.Or(header.Get(telemetry.Header), http.Header(header).Get(telemetry.Header))
	return telemetry.StartConsumer(ctx, telemetry.Parent(traceParent), "nats request")
}

// A reply has the form of JetStream's acknowledgement, so that both plain clients
// and JetStream's can read it.
type reply struct {
	Stream string              `json:"stream"`
	ID     string              `json:"id,omitempty"`
	Status model.Status        `json:"status,omitempty"`
	Error  *jetstream.APIError `json:"error,omitempty"`
}

// sendReply reports to a sender with a reply subject whether its request was accepted.
func (f *frontend) sendReply(ctx context.Context, message *nats.Msg) {
	if message.Reply == "" {
		return
	}
	ctx, span := startSpan(ctx, message.Header)
	job, err := f.acceptRequest(ctx, message)
	span.End(err)
	response := reply{Stream: StreamName, ID: job.ID, Status: job.Status}
	if err != nil {
		response = reply{Stream: StreamName, Error: &jetstream.APIError{Code: errorStatusCode(err), Description: err.Error()}}
	}
	if text, err := json.Marshal(response); err == nil {
		_ = message.Respond(text) // A sender that receives no reply retries.
	}
}

func (f *frontend) acceptRequest(ctx context.Context, message *nats.Msg) (model.JobRun, error) {
	req, err := workflows.ParseBody(strings.TrimPrefix(message.Subject, prefix), message.Data)
	switch {
	case err != nil:
		return model.JobRun{}, apierror.Usage{Err: err}
	case req.ID == "":
		// Without an ID, a job submitted here would duplicate the one started from the stored
		// message.
		return model.JobRun{Status: model.Queued}, f.jobs.Check(ctx, authz.Owner(), req)
	}
	return f.jobs.Submit(ctx, authz.Owner(), req)
}

func errorStatusCode(err error) int {
	switch {
	case errors.As(err, &apierror.NotFound{}):
		return http.StatusNotFound
	case errors.As(err, &apierror.Usage{}):
		return http.StatusBadRequest
	}
	return http.StatusServiceUnavailable
}
