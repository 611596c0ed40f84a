package workflows

import (
	"strings"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"
)

// The types of larder's workflows.
const (
	TypeJob       = "Job"
	TypeRun       = "Run"
	TypeCall      = "CallNode"
	TypeInbox     = "Inbox"
	TypeScheduled = "Scheduled"
)

// The activities that record the history of jobs and runs. All but the last are local activities.
const (
	ActivityOpenJob    = "OpenJob"
	ActivityLoadSteps  = "LoadSteps"
	ActivityWithdraw   = "Withdraw"
	ActivityEndJob     = "EndJob"
	ActivityAcquireRun = "AcquireRun"
	ActivityAbandonRun = "AbandonRun"
	ActivityEndRun     = "EndRun"
	ActivityAccept     = "Accept"
	ActivityFire       = "Fire"
)

const (
	// TaskTimeout is the workflow task timeout: how long a workflow is blocked after its worker is
	// killed.
	TaskTimeout = 5 * time.Second

	// maxHistoryEvents is the history length above which a workflow continues as new.
	maxHistoryEvents = 4000

	jobPrefix = "job/"
	runPrefix = "run/"
)

// JobWorkflowID returns the id of a job's workflow.
func JobWorkflowID(id string) string { return jobPrefix + id }

// RunWorkflowID returns the id of the workflow that executes a run.
func RunWorkflowID(id string) string { return runPrefix + id }

// ParseWorkflowID returns the id of the job or the run that a workflow executes.
func ParseWorkflowID(workflowID string) (id string, ok bool) {
	if id, ok = strings.CutPrefix(workflowID, jobPrefix); ok {
		return id, true
	}
	return strings.CutPrefix(workflowID, runPrefix)
}

// NewID joins words and a prefix of random into an id that is safe in a path or a URL.
func NewID(words, random string) string {
	const maxLength = 48
	safe := strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= '0' && r <= '9' || r == '_' {
			return r
		}
		return ' '
	}, strings.ToLower(words))
	safe = strings.Join(strings.Fields(safe), "-")
	return strings.TrimPrefix(safe[:min(len(safe), maxLength)]+"-"+strings.ToLower(random[:10]), "-")
}

// executeLocalActivity runs the named catalog activity as a local activity, which saves a round
// trip. It ignores cancellation and retries transient errors.
func executeLocalActivity[Result, Input any](ctx workflow.Context, name string, input Input) (Result, error) {
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	ctx = workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{
		StartToCloseTimeout:    10 * time.Minute,
		ScheduleToCloseTimeout: 365 * 24 * time.Hour,
		RetryPolicy:            &temporal.RetryPolicy{InitialInterval: 100 * time.Millisecond, MaximumInterval: time.Minute},
	})
	var result Result
	err := workflow.ExecuteLocalActivity(ctx, name, input).Get(ctx, &result)
	return result, err
}

func shouldContinueAsNew(ctx workflow.Context) bool {
	info := workflow.GetInfo(ctx)
	return info.GetCurrentHistoryLength() > maxHistoryEvents || info.GetContinueAsNewSuggested()
}

// drainSignals discards the pending signals. They carry no information that is not in the catalog.
func drainSignals(signals workflow.ReceiveChannel) {
	for more := true; more; {
		more = signals.ReceiveAsync(nil)
	}
}
