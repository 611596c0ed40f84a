package workflows

import (
	"encoding/json"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"
)

// A Call is a request to one serving node for an operation on a cache that it stores.
type Call struct {
	Queue   string          `json:"queue"`
	Summary string          `json:"summary"`
	Request json.RawMessage `json:"request"`
}

// CallNode delivers call to its node and returns the response.
func CallNode(ctx workflow.Context, call Call) (response json.RawMessage, err error) {
	err = executeActivity(ctx, call.Queue, call.Summary, ActivityHandleCall, call.Request).Get(ctx, &response)
	if temporal.IsTimeoutError(err) {
		err = temporal.NewApplicationError("the call to one of its servers timed out", ErrorOutage)
	}
	return response, err
}
