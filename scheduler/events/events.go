// Package events publishes an event on NATS JetStream for each finished run and job. Events are
// stored in the catalog's outbox first, so a NATS outage only delays them.
package events

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/model"
)

// StreamName is the JetStream stream that stores the events.
const StreamName = "LARDER_EVENTS"

const (
	prefix     = "larder.events."
	batchSize  = 256
	ackTimeout = 5 * time.Second
)

// TranslateError reports an outage as such: an unbuffered connection reports it as a full buffer.
func TranslateError(err error) error {
	if errors.Is(err, nats.ErrReconnectBufExceeded) {
		return errors.New("NATS is unreachable")
	}
	return err
}

// A Stream is the events of one catalog.
type Stream struct {
	catalog *catalog.Catalog
	nats    jetstream.JetStream

	publishing sync.Mutex
	exists     bool
}

// New returns the stream of a catalog's events. It does no I/O.
func New(history *catalog.Catalog, js jetstream.JetStream) *Stream {
	return &Stream{catalog: history, nats: js}
}

// ensureStream creates the stream. It does not modify the configuration of an existing one.
func (s *Stream) ensureStream(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, ackTimeout)
	defer cancel()
	_, err := EnsureStream(ctx, s.nats, jetstream.StreamConfig{
		Name:       StreamName,
		Subjects:   []string{prefix + ">"},
		MaxAge:     7 * 24 * time.Hour,
		Duplicates: time.Hour,
	})
	if err != nil {
		return fmt.Errorf("nats: stream %s: %w", StreamName, err)
	}
	return nil
}

// Publish publishes all outbox entries, in the order in which they ended.
func (s *Stream) Publish(ctx context.Context) (err error) {
	s.publishing.Lock()
	defer s.publishing.Unlock()
	if !s.exists {
		err = s.ensureStream(ctx)
	}
	for more := true; more && err == nil; {
		more, err = s.publishBatch(ctx)
	}
	s.exists = err == nil
	return TranslateError(err)
}

func (s *Stream) publishBatch(ctx context.Context) (more bool, err error) {
	entries, err := s.catalog.Runs.Outbox(ctx, batchSize)
	var lastPublished int64
	for _, entry := range entries {
		if err = s.publish(ctx, entry); err != nil {
			break
		}
		lastPublished = entry.Seq
	}
	if lastPublished > 0 {
		err = errors.Join(err, s.catalog.Runs.MarkPublished(context.WithoutCancel(ctx), lastPublished))
	}
	return len(entries) == batchSize, err
}

func (s *Stream) publish(ctx context.Context, entry catalog.OutboxEntry) error {
	message, err := s.buildMessage(ctx, entry)
	if err != nil || message == nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, ackTimeout)
	defer cancel()
	span := s.startSpan(ctx, entry, message)
	_, err = s.nats.PublishMsg(ctx, message)
	if span.End(err); err != nil {
		return fmt.Errorf("nats: %s: %w", message.Subject, err)
	}
	return nil
}

func (s *Stream) buildMessage(ctx context.Context, entry catalog.OutboxEntry) (*nats.Msg, error) {
	if entry.Kind == model.RunEvent {
		run, err := s.catalog.Runs.Get(ctx, entry.ID)
		if err != nil {
			return nil, err
		}
		return s.newMessage(Subject(entry.Kind, run.Status, run.Dataset), run.ID, &run, func() { run.RequestIDs, run.Note = nil, "" })
	}
	job, err := s.catalog.Jobs.JobRun(ctx, entry.ID)
	if err != nil || !job.Status.Ended() {
		return nil, err // A rejected request has been corrected and resubmitted, and is running.
	}
	id := fmt.Sprintf("job %s %d", job.ID, job.FinishedAt.UnixMicro())
	job = job.Summary()
	return s.newMessage(Subject(entry.Kind, job.Status, job.Job), id, &job, func() { job.Runs, job.Notes = job.Runs[:0], nil })
}

// newMessage calls shorten if body exceeds the server's payload limit, since a rejected message
// would block every later event.
func (s *Stream) newMessage(subject, id string, body any, shorten func()) (*nats.Msg, error) {
	const maxHeaderBytes = 1 << 10
	data, err := json.Marshal(body)
	if int64(len(data)) > s.nats.Conn().MaxPayload()-maxHeaderBytes {
		shorten()
		data, err = json.Marshal(body)
	}
	return &nats.Msg{Subject: subject, Header: nats.Header{jetstream.MsgIDHeader: {id}}, Data: data}, err
}

// Subject returns the subject of an event. Dots in name are preserved, characters that are invalid
// in a subject are encoded as %XX, and an empty name or token becomes "_".
func Subject(kind model.EventKind, status model.Status, name string) string {
	const maxNameBytes = 1000 // A server closes the connection at a line of 4 KiB.
	tokens := strings.Split(strings.ToValidUTF8(name[:min(len(name), maxNameBytes)], ""), ".")
	for i, token := range tokens {
		var safe strings.Builder
		for _, r := range token {
			if unicode.IsPrint(r) && !strings.ContainsRune(" *>%", r) {
				safe.WriteRune(r)
				continue
			}
			for _, b := range []byte(string(r)) {
				fmt.Fprintf(&safe, "%%%02X", b)
			}
		}
		tokens[i] = cmp.Or(safe.String(), "_")
	}
	return prefix + string(kind) + "." + string(status) + "." + strings.Join(tokens, ".")
}

// Follow passes each new event to handle, until handle fails or ctx is cancelled.
func (s *Stream) Follow(ctx context.Context, handle func(subject string, data []byte) error) error {
	// Starting from a time loses no event that is published while the consumer is being created.
	from := jetstream.OrderedConsumerConfig{DeliverPolicy: jetstream.DeliverByStartTimePolicy, OptStartTime: new(time.Now())}
	if err := s.ensureStream(ctx); err != nil {
		return TranslateError(err)
	}
	consumer, err := s.nats.OrderedConsumer(ctx, StreamName, from)
	if err != nil {
		return fmt.Errorf("nats: %w", err)
	}
	messages, err := consumer.Messages()
	if err != nil {
		return fmt.Errorf("nats: %w", err)
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()
	for {
		message, err := messages.Next()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			return fmt.Errorf("nats: %w", err)
		}
		if err := handle(message.Subject(), message.Data()); err != nil {
			return err
		}
	}
}
