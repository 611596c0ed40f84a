package workflows

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/larder-cache/larder/model"
)

// A Timer is one of larder's Temporal Schedules: either that of a named job, or the one shared by
// all caches with the same operation and schedule.
type Timer struct {
	Job       string          `json:"job,omitempty"`
	Operation model.Operation `json:"operation,omitempty"`
	Schedule  model.Schedule  `json:"schedule"`
	Timezone  string          `json:"timezone,omitempty"`
}

// A Firing is one scheduled occurrence of a timer.
type Firing struct {
	Timer
	Due time.Time `json:"due"`
}

var scheduledStartTime = temporal.NewSearchAttributeKeyTime("TemporalScheduledStartTime")

// Scheduled starts the job of a timer and returns its id, which is empty if there
// was nothing to start. It waits while the named job's last firing is still running.
func Scheduled(ctx workflow.Context, timer Timer) (id string, err error) {
	due, ok := workflow.GetTypedSearchAttributes(ctx).GetTime(scheduledStartTime)
	if !ok {
		due = workflow.Now(ctx)
	}
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		Summary:             "start the job",
		StartToCloseTimeout: time.Minute,
		RetryPolicy:         &temporal.RetryPolicy{MaximumInterval: 15 * time.Second},
	})
	err = workflow.ExecuteActivity(ctx, ActivityFire, Firing{Timer: timer, Due: due}).Get(ctx, &id)
	return id, err
}
