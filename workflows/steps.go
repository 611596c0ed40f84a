package workflows

import (
	"errors"
	"time"

	"go.temporal.io/sdk/temporal"

	"github.com/larder-cache/larder/model"
)

// The activities of a run. They are called by name because their package needs cgo.
const (
	ActivityPlan        = "Plan"
	ActivityExtract     = "Extract"
	ActivityCommit      = "Commit"
	ActivityCleanUp     = "CleanUp"
	ActivityRecordRetry = "NoteWaiting"
	ActivitySnapshot    = "HoldSnapshot"
	ActivityRoute       = "Route"
	ActivityHandleCall  = "Answer"
)

// The signals with which a snapshot owner reports that its snapshot is open.
const (
	SignalSplit  = "split"
	SignalShared = "shared"
)

// The types of a run's errors. Any other failure of an activity is an interruption,
// such as a lost worker, and does not count against the run's retries.
const (
	ErrorTransient = "Passing"
	ErrorPermanent = "Permanent"
	// ErrorOutage means that a source or a fleet member is unavailable. The run waits for it
	// without consuming a retry.
	ErrorOutage = "Outage"
	// ErrorNoConnection rejects a batch because its source has no free connection.
	ErrorNoConnection = "NoConnection"
	// ErrorWrongQueue rejects a shared snapshot. Its details are the SnapshotAssignments that can
	// open it.
	ErrorWrongQueue = "Elsewhere"
)

// A RunRequest is the input of the Run workflow, whose initiator sets only ID and the operation,
// dataset and snapshot of Work. The catalog has the rest.
type RunRequest struct {
	ID    string      `json:"id"`
	Work  model.Work  `json:"work"`
	Retry model.Retry `json:"retry,omitzero"`
	Trace string      `json:"trace,omitempty"` // the run's span, as a W3C traceparent
	// Fleet makes the run select a task queue for each attempt.
	Fleet bool `json:"fleet,omitempty"`
	// PriorAttempts counts the attempts before the workflow was restarted by an upgrade.
	PriorAttempts int `json:"prior_attempts,omitempty"`
}

// A RunResult is the result of a successful run.
type RunResult struct {
	model.Outcome
	// MaintenanceDue requests a maintain run after this one.
	MaintenanceDue bool `json:"upkeep_due,omitempty"`
}

// An Attempt is one execution attempt of a run.
type Attempt struct {
	Run    string     `json:"run"`
	Work   model.Work `json:"work"`
	Number int        `json:"number"`
	Trace  string     `json:"trace,omitempty"`
}

// A Route is the task queue on which an attempt starts, or the reason that it must wait.
type Route struct {
	Queue      string `json:"queue,omitempty"`
	WaitReason string `json:"waiting,omitempty"`
}

// A Split reports that a snapshot is open and how to read its chunks.
type Split struct {
	Attempt int `json:"attempt"`
	Chunks  int `json:"chunks"`
	Readers int `json:"readers"`
	// Queue is the task queue of the chunks, and OwnerQueue that of the snapshot owner. Both are
	// empty on a single machine.
	Queue      string `json:"queue,omitempty"`
	OwnerQueue string `json:"home,omitempty"`
}

// A Batch is the chunks that one activity reads, From included and To excluded.
type Batch struct {
	Attempt
	From int `json:"from"`
	To   int `json:"to"`
}

// A RetryWait holds the time of a run's next attempt and the error of its last one.
type RetryWait struct {
	Attempt
	Until time.Time `json:"until"`
	Error string    `json:"error"`
}

// ErrorMessage returns the cause of a run's failure in one line, without Temporal's wrapping.
func ErrorMessage(err error) string {
	var application *temporal.ApplicationError
	var timeout *temporal.TimeoutError
	var panicked *temporal.PanicError
	switch {
	case errors.As(err, &application):
		return application.Message()
	case errors.As(err, &timeout):
		return "the worker stopped responding"
	case errors.As(err, &panicked):
		return "internal error: " + panicked.Error()
	case temporal.IsCanceledError(err):
		return "cancelled"
	case temporal.IsTerminatedError(err):
		return "terminated"
	}
	return err.Error()
}
