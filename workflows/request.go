package workflows

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/larder-cache/larder/model"
)

// The Temporal namespace and task queues of larder's workflows.
const (
	Namespace = "larder"
	TaskQueue = "larder"
	// ScheduleQueue is polled only by `larder serve`, so no other command fires a schedule.
	ScheduleQueue = "larder-schedules"
)

// A JobRequest requests a named job, or the same work on a set of caches.
type JobRequest struct {
	// ID becomes the job's id. A repeated ID starts nothing new; if it is empty, one is generated.
	ID string `json:"id,omitempty"`

	Job string `json:"job,omitempty"`

	// Names are datasets, globs, +name or name+. A drop, move or maintain treats them as literal
	// names.
	Names []string `json:"names,omitempty"`
	All   bool     `json:"all,omitempty"`
	// Work is applied to each selected cache. Its Dataset is ignored, and an empty Operation means
	// refresh.
	Work model.Work `json:"work,omitzero"`

	// Pool is the maximum number of the job's runs that may be active concurrently.
	Pool int `json:"pool,omitempty"`

	// Trace is the span of the requesting pipeline. The worker sets it.
	Trace string `json:"trace,omitempty"`
}

// Title returns a short description of the request.
func (r JobRequest) Title() string {
	operation := string(cmp.Or(r.Work.Operation, model.Refresh))
	switch {
	case r.Job != "":
		return r.Job
	case r.All:
		return operation + " all"
	case len(r.Names) == 1:
		return operation + " " + r.Names[0]
	case len(r.Names) > 1:
		return fmt.Sprintf("%s %s and %d more", operation, r.Names[0], len(r.Names)-1)
	}
	return operation
}

// A requestBody is the body of a signal to the inbox, or of a NATS request.
type requestBody struct {
	ID requestID `json:"id"`

	Job string `json:"job"`

	Dataset   string            `json:"dataset"`
	From      string            `json:"from"`
	To        string            `json:"to"`
	Partition map[string]string `json:"partition"`
	Full      bool              `json:"full"`
}

// MaxBody is the size in bytes of the largest body that ParseBody accepts.
const MaxBody = 16 << 10

// ParseBody reads the body of a request of one kind: SignalRefresh or SignalJob.
// Even with an error, it returns the id and the job that the body names, if it can.
func ParseBody(kind string, text []byte) (JobRequest, error) {
	if len(text) > MaxBody {
		return JobRequest{}, fmt.Errorf("%s request: the body is too long; the limit is %d bytes", kind, MaxBody)
	}
	var body requestBody
	err := json.Unmarshal(text, &body)
	if err == nil {
		strict := json.NewDecoder(bytes.NewReader(text))
		strict.DisallowUnknownFields()
		err = strict.Decode(&body)
	}
	req := JobRequest{ID: string(body.ID), Job: body.Job}
	req.Work = model.Work{Full: body.Full, From: body.From, To: body.To, Partition: body.Partition}
	if body.Dataset != "" {
		req.Names = []string{body.Dataset}
	}
	usage := `{"dataset": "orders", "id": "load-42"}`
	if kind == SignalJob {
		usage = `{"job": "nightly", "id": "load-42"}`
	}
	switch {
	case kind != SignalRefresh && kind != SignalJob:
		return req, fmt.Errorf("%q is an unknown request kind; send %s or %s", kind, SignalRefresh, SignalJob)
	case err != nil:
		return req, fmt.Errorf("%s request: %s; send JSON such as %s", kind, strings.TrimPrefix(err.Error(), "json: "), usage)
	case (body.Job != "") != (kind == SignalJob), (body.Dataset != "") != (kind == SignalRefresh):
		return req, fmt.Errorf("%s request: it must name exactly one dataset or job, as in %s", kind, usage)
	}
	return req, nil
}

// A requestID may be sent as a JSON string or number.
type requestID string

func (i *requestID) UnmarshalJSON(text []byte) error {
	var number json.Number
	if text[0] != '"' && json.Unmarshal(text, &number) == nil {
		*i = requestID(number)
		return nil
	}
	return json.Unmarshal(text, (*string)(i))
}
