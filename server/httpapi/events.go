package httpapi

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
)

// An Event is one line of GET /v1/events.
type Event struct {
	Subject string          `json:"subject"`
	Data    json.RawMessage `json:"data"`
}

// EventsEnd is the last line of GET /v1/events if the stream fails.
type EventsEnd struct {
	Error string `json:"error"`
}

func (f frontend) routeEvents() {
	op := newOperation("events", http.MethodGet, "/v1/events", "Follow the events of runs and jobs, one JSON object a line")
	huma.Register(f.api, op, func(ctx context.Context, _ *struct{}) (*huma.StreamResponse, error) {
		return &huma.StreamResponse{Body: func(stream huma.Context) {
			_, w := humago.Unwrap(stream)
			w.Header().Set("Content-Type", "application/x-ndjson")
			lines, control := json.NewEncoder(w), http.NewResponseController(w)
			if control.Flush() != nil {
				return
			}
			err := f.ops.Jobs.FollowEvents(ctx, callerPrincipal(ctx), func(subject string, data []byte) error {
				if err := lines.Encode(Event{subject, data}); err != nil {
					return err
				}
				return control.Flush()
			})
			if err != nil && ctx.Err() == nil {
				_ = lines.Encode(EventsEnd{err.Error()}) // fails only if the client has disconnected
			}
		}}, nil
	})
}
