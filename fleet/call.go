package fleet

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/workflows"
)

// A method is the operation that a call requests.
type method string

// A primary handles the tier methods; a replica handles the last two.
const (
	methodHead     method = "head"
	methodClaim    method = "claim"
	methodCommit   method = "commit"
	methodScan     method = "scan"
	methodMaintain method = "maintain"
	methodDrop     method = "drop"
	methodCompare  method = "compare"
	methodApply    method = "apply"
)

// A request is the part of a call that goes through Temporal. Everything whose size depends on the
// rows is in PayloadDir.
type request struct {
	Method     method          `json:"method"`
	Placement  model.Placement `json:"placement"`
	Table      tiers.Table     `json:"table"`
	Head       tiers.Head      `json:"head,omitzero"`
	PayloadDir payloadDir      `json:"box,omitempty"`
}

type response struct {
	Head tiers.Head `json:"head,omitzero"`
	// ErrorCode is the key in errorsByCode of the error that the tier returned.
	ErrorCode string `json:"refusal,omitempty"`
	// StaleVersion is set if the tier returned a *tiers.StaleVersionError for it. Head is then the
	// current head.
	StaleVersion *tiers.VersionID `json:"stale_version,omitempty"`
}

var errorsByCode = map[string]error{"conflict": tiers.ErrConflict, "not_loaded": tiers.ErrNotLoaded}

// encodeError stores a tier's typed error in r, and returns any other error.
func (r *response) encodeError(err error) error {
	if stale, ok := errors.AsType[*tiers.StaleVersionError](err); ok {
		r.StaleVersion, r.Head = &stale.Requested, stale.Current
		return nil
	}
	for code, tierErr := range errorsByCode {
		if errors.Is(err, tierErr) {
			r.ErrorCode = code
			return nil
		}
	}
	return err
}

// decodeError returns the error that encodeError stored, or nil.
func (r *response) decodeError() error {
	if r.StaleVersion != nil {
		return &tiers.StaleVersionError{Requested: *r.StaleVersion, Current: r.Head}
	}
	return errorsByCode[r.ErrorCode]
}

// call sends req to the process that polls queue, and returns its response.
func (p *Process) call(ctx context.Context, queue string, req request) (resp response, err error) {
	text, _ := json.Marshal(req) // Marshaling this type cannot fail.
	summary := workflows.Truncate(fmt.Sprintf("%s %s", req.Method, req.Table.Name))
	id := "call/" + workflows.NewID(summary, rand.Text())
	run, err := p.config.Temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: id, TaskQueue: workflows.TaskQueue, WorkflowTaskTimeout: workflows.TaskTimeout, StaticSummary: summary, EnableEagerStart: true,
	}, workflows.TypeCall, workflows.Call{Queue: queue, Summary: summary, Request: text})
	if err == nil {
		err = run.Get(ctx, &resp)
	}
	if ctx.Err() != nil {
		cancelCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		_ = p.config.Temporal.CancelWorkflow(cancelCtx, id, "") // A call that continues is fenced like any late commit.
		return resp, ctx.Err()
	}
	if tierErr := resp.decodeError(); tierErr != nil {
		return resp, tierErr
	}
	return resp, translateCallError(req.Placement.ServingNode(), err)
}

func translateCallError(node string, err error) error {
	appErr, isAppErr := errors.AsType[*temporal.ApplicationError](err)
	switch {
	case !isAppErr:
		return err
	case appErr.Type() == workflows.ErrorPermanent:
		return fault.Permanent(errors.New(appErr.Message()))
	case appErr.Type() == workflows.ErrorTransient:
		return fmt.Errorf("node %s: %s", node, appErr.Message())
	}
	return sources.Outage{Awaitable: true, Cause: fmt.Errorf("node %s: %s", node, appErr.Message())}
}

// A payloadDir is a staging directory that holds one call's change, or its scan and the resulting
// rows.
type payloadDir string

func (p *Process) newPayloadDir(dataset string) payloadDir {
	return payloadDir(objects.Join(p.config.Staging(dataset), "call-"+rand.Text()))
}

func (b payloadDir) manifestPath() string { return objects.Join(string(b), "contents.json") }

func (b payloadDir) remove(ctx context.Context) {
	_ = objects.RemoveAll(context.WithoutCancel(ctx), string(b)) // Maintenance deletes any remaining files.
}
