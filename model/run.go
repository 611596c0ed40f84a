package model

import (
	"slices"
	"time"
)

// An Operation is what a run does to its cache.
type Operation string

// The operations.
const (
	Refresh  Operation = "refresh"
	Validate Operation = "validate"
	Move     Operation = "move"
	Maintain Operation = "maintain"
	Drop     Operation = "drop"
)

// Work specifies what a run does. Queued runs with equal work are merged.
type Work struct {
	Dataset   string    `json:"dataset"`
	Operation Operation `json:"operation"`

	Full      bool              `json:"full,omitempty"`
	From      string            `json:"from,omitempty"`
	To        string            `json:"to,omitempty"`
	Partition map[string]string `json:"partition,omitempty"`

	Deep   bool `json:"deep,omitempty"`
	DryRun bool `json:"dry_run,omitempty"`
	Force  bool `json:"force,omitempty"`

	// IfInputsChanged makes a refresh a no-op when its inputs are unchanged since it last read
	// them.
	IfInputsChanged bool `json:"if_inputs_changed,omitempty"`
	// AsOf is a snapshot that the job shares among the tables of one source.
	AsOf string `json:"as_of,omitempty"`
}

// IsBackfill reports whether the work names some partitions.
func (w Work) IsBackfill() bool { return w.From != "" || w.To != "" || len(w.Partition) > 0 }

// Status is the state of a run or a job.
type Status string

// The statuses.
const (
	Queued    Status = "queued"
	Running   Status = "running"
	Succeeded Status = "succeeded"
	Failed    Status = "failed"
	Cancelled Status = "cancelled"
	Skipped   Status = "skipped"
)

// Ended reports whether the status is final.
func (s Status) Ended() bool { return s != Queued && s != Running }

// An Outcome is what a run did to its cache.
type Outcome struct {
	Tier        Tier   `json:"tier"`
	RowsRead    int64  `json:"rows_read"`
	RowsWritten int64  `json:"rows_written"`
	RowsDeleted int64  `json:"rows_deleted"`
	Version     int64  `json:"version"`
	Note        string `json:"note,omitempty"` // such as the reason for a rebuild
}

// A Run is one operation on one cache.
type Run struct {
	ID        string    `json:"id"`
	Dataset   string    `json:"dataset"`
	Operation Operation `json:"operation"`
	Status    Status    `json:"status"`
	Outcome
	StartedAt  *time.Time `json:"started_at"`
	FinishedAt *time.Time `json:"finished_at"`
	Error      *string    `json:"error"`

	RequestIDs   []string   `json:"request_ids,omitempty"`
	RowsExpected int64      `json:"rows_expected,omitempty"` // an estimate, while it runs
	Attempt      int        `json:"attempt,omitempty"`
	RetryAt      *time.Time `json:"retry_at,omitempty"` // set while it waits to retry
	Link         string     `json:"link,omitempty"`     // to the Temporal UI
}

// A JobRun is one execution of a job, named or not.
type JobRun struct {
	ID         string     `json:"id"`
	Job        string     `json:"job,omitempty"`
	Status     Status     `json:"status"`
	Runs       []Run      `json:"runs"`
	StartedAt  *time.Time `json:"started_at,omitempty"`
	FinishedAt *time.Time `json:"finished_at,omitempty"`
	Error      *string    `json:"error,omitempty"`

	// Notes report tables that discovery found to be new or dropped.
	Notes []string `json:"notes,omitempty"`
	// Counts is the number of runs by status, in a summary.
	Counts map[Status]int `json:"counts,omitempty"`
	Link   string         `json:"link,omitempty"` // to the Temporal UI
}

// maxSummaryRuns limits a summary to the size of one event and one Temporal payload.
const maxSummaryRuns = 200

// Summary returns the job with Counts set and Runs truncated to maxSummaryRuns. When truncating, it
// lists unsuccessful runs first.
func (j JobRun) Summary() JobRun {
	j.Counts = map[Status]int{}
	var succeeded, others []Run
	for _, run := range j.Runs {
		j.Counts[run.Status]++
		if run.Status == Succeeded {
			succeeded = append(succeeded, run)
		} else {
			others = append(others, run)
		}
	}
	if len(j.Runs) > maxSummaryRuns {
		j.Runs = slices.Concat(others, succeeded)[:maxSummaryRuns]
	}
	return j
}

// An EventKind distinguishes run events from job events.
type EventKind string

// The kinds of event.
const (
	RunEvent EventKind = "run"
	JobEvent EventKind = "job"
)
