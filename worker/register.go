package worker

import (
	"go.temporal.io/sdk/activity"
	sdk "go.temporal.io/sdk/worker"

	"github.com/larder-cache/larder/activities"
	"github.com/larder-cache/larder/workflows"
)

// registerRunActivities registers the activities of a run under explicit names. The names are
// stored in workflow histories, so renaming a Go method must not change them.
func registerRunActivities(registry sdk.ActivityRegistry, runs *activities.Runs) {
	for name, function := range map[string]any{
		workflows.ActivityPlan:        runs.Plan,
		workflows.ActivityExtract:     runs.Extract,
		workflows.ActivityCommit:      runs.Commit,
		workflows.ActivityCleanUp:     runs.CleanUp,
		workflows.ActivityRecordRetry: runs.RecordRetry,
		workflows.ActivitySnapshot:    runs.HoldSnapshot,
		workflows.ActivityRoute:       runs.Route,
		workflows.ActivityHandleCall:  runs.HandleCall,
	} {
		registry.RegisterActivityWithOptions(function, activity.RegisterOptions{Name: name})
	}
}
