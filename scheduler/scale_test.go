package scheduler

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/workflows"
)

// Temporal's limits on one execution.
const (
	signalLimit  = 10_000
	eventLimit   = 51_200
	payloadLimit = 2 << 20
)

// eventsPerChild is a child's three events, and a workflow task after its start and after its end.
const eventsPerChild = 9

func buildMappingsConfig(count int, cache string) string {
	var file strings.Builder
	file.WriteString("sources: {shop: {url: \"sqlite:/shop.db\"}}\nmappings:\n")
	for i := range count {
		fmt.Fprintf(&file, "  table_%d: {source: shop, table: t%[1]d, key: [id], cache: %s}\n", i, cache)
	}
	return file.String()
}

func newTimeSkippingEnv(workflowID string) *testsuite.TestWorkflowEnvironment {
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(log.NewStructuredLogger(slog.New(slog.DiscardHandler)))
	return suite.NewTestWorkflowEnvironment().SetTestTimeout(testTimeout).
		SetWorkerOptions(worker.Options{DeadlockDetectionTimeout: testTimeout}).
		SetStartWorkflowOptions(client.StartWorkflowOptions{ID: workflowID})
}

// getContinuationInput returns the input of the next execution, or nil if the workflow has ended.
func getContinuationInput(t *testing.T, env *testsuite.TestWorkflowEnvironment) *common.Payloads {
	next, ok := errors.AsType[*workflow.ContinueAsNewError](env.GetWorkflowError())
	if !ok {
		require.NoError(t, env.GetWorkflowError())
		return nil
	}
	require.Less(t, next.Input.Size(), payloadLimit)
	return next.Input
}

// A fakeClient replaces the Temporal client, which the time-skipping environment lacks.
type fakeClient struct {
	client.Client
	signalCount atomic.Int64
}

func (c *fakeClient) SignalWithStartWorkflow(context.Context, string, string, any, client.StartWorkflowOptions, any, ...any) (client.WorkflowRun, error) {
	return nil, nil
}

func (c *fakeClient) SignalWorkflow(context.Context, string, string, string, any) error {
	c.signalCount.Add(1)
	return nil
}

// acquireStep does what the step's Run workflow does first.
func acquireStep(t *testing.T, jobs *Jobs, stepID string) catalog.ClaimState {
	acquired, _, err := jobs.catalog.Runs.Acquire(t.Context(), catalog.RunClaim{StepID: stepID, Workflow: stepID, Execution: "test", CanExecute: true})
	require.NoError(t, err)
	return acquired.State
}

// disableFsync speeds up tests that make thousands of commits.
func disableFsync(t *testing.T, history *catalog.Catalog) *catalog.Catalog {
	history.DB().SetMaxOpenConns(1)
	_, err := history.DB().Exec(`PRAGMA synchronous = off`)
	require.NoError(t, err)
	return history
}

func TestJobOfFiveThousandCachesReachesNoLimit(t *testing.T) {
	t.Parallel()
	const caches, pool = 5000, 8
	jobs := New(disableFsync(t, openCatalog(t, buildMappingsConfig(caches, "{}"))), &fakeClient{}, discoverNothing)
	req, executions := workflows.JobRequest{All: true, Pool: pool}, 0
	for {
		executions++
		env, events := newTimeSkippingEnv("job/big"), 0
		jobs.Register(env)
		env.RegisterWorkflowWithOptions(func(_ workflow.Context, run workflows.RunRequest) error {
			events += eventsPerChild
			env.SetCurrentHistoryLength(events)
			acquireStep(t, jobs, run.ID)
			return jobs.endRun(t.Context(), workflows.RunEnd{ID: run.ID, Status: model.Succeeded})
		}, workflow.RegisterOptions{Name: workflows.TypeRun, DisableAlreadyRegisteredCheck: true})
		env.SetOnLocalActivityCompletedListener(func(_ *activity.Info, result converter.EncodedValue, err error) {
			require.NoError(t, err)
			var payload json.RawMessage
			require.NoError(t, result.Get(&payload))
			require.Less(t, len(payload), payloadLimit/10)
		})
		env.ExecuteWorkflow(workflows.TypeJob, req)
		require.Less(t, events, eventLimit)
		if input := getContinuationInput(t, env); input != nil {
			decode(t, input, &req)
			continue
		}
		var summary model.JobRun
		require.NoError(t, env.GetWorkflowResult(&summary))
		require.Equal(t, map[model.Status]int{model.Succeeded: caches}, summary.Counts)
		require.Len(t, summary.Runs, 200)
		require.Greater(t, executions, 1)
		return
	}
}

func TestInboxTakesAHundredThousandSignalsWithinItsLimits(t *testing.T) {
	t.Parallel()
	const signals, burst = 100_000, 500
	var messages []workflows.Message
	sent, accepted := 0, 0
	for sent < signals {
		env, received := newTimeSkippingEnv(workflows.InboxID), 0
		env.RegisterActivityWithOptions(func(_ context.Context, batch []workflows.Message) (int, error) {
			for _, message := range batch {
				if req, err := workflows.ParseBody(message.Kind, message.Body); err == nil && req.ID == fmt.Sprint(accepted) {
					accepted++
				}
			}
			return len(batch), nil
		}, activity.RegisterOptions{Name: workflows.ActivityAccept})
		var send func()
		send = func() {
			received += burst
			env.SetCurrentHistoryLength(2 * received)
			for i := range burst {
				body := map[string]string{"dataset": "orders", "id": fmt.Sprint(sent)}
				if sent++; i < burst-1 {
					env.SignalWorkflowSkippingWorkflowTask(workflows.SignalRefresh, body)
				} else {
					env.SignalWorkflow(workflows.SignalRefresh, body)
				}
			}
			env.RegisterDelayedCallback(send, time.Hour)
		}
		env.RegisterDelayedCallback(send, time.Hour)
		env.ExecuteWorkflow(workflows.Inbox, messages)
		require.Less(t, received, signalLimit)
		messages = nil
		decode(t, getContinuationInput(t, env), &messages)
	}
	require.Equal(t, sent, accepted+len(messages), "each signal once, in order")
}

func TestRequestsToABusyCacheStartOneMoreRun(t *testing.T) {
	t.Parallel()
	const requests = 1200
	ctx, fake := t.Context(), &fakeClient{}
	jobs := New(disableFsync(t, openCatalog(t, shopConfig)), fake, discoverNothing)
	submit := func() (stepID string) {
		job, err := jobs.recordJob(ctx, newRequest(model.Refresh, "c"), catalog.Job{})
		require.NoError(t, err)
		page, err := jobs.loadSteps(ctx, workflows.StepCursor{JobID: job.ID})
		require.NoError(t, err)
		return page.Steps[0].ID
	}
	first, second := submit(), submit()
	require.Equal(t, catalog.Claimed, acquireStep(t, jobs, first))
	require.Equal(t, catalog.Waiting, acquireStep(t, jobs, second))
	for range requests {
		require.Equal(t, catalog.Waiting, acquireStep(t, jobs, submit()))
	}

	require.NoError(t, jobs.endRun(ctx, workflows.RunEnd{ID: first, Status: model.Succeeded}))
	require.Equal(t, catalog.Claimed, acquireStep(t, jobs, second))
	require.NoError(t, jobs.endRun(ctx, workflows.RunEnd{ID: second, Status: model.Succeeded}))
	require.Less(t, fake.signalCount.Load(), int64(requests), "a run does not wait to notify them all")
	waiters, err := jobs.catalog.Runs.ClaimDueWaiters(ctx, time.Now(), 2*requests)
	require.NoError(t, err)
	require.Len(t, waiters, requests)
	runs, err := jobs.catalog.Runs.List(ctx, "c", 10)
	require.NoError(t, err)
	require.Len(t, runs, 2)
}

func decode[T any](t *testing.T, input *common.Payloads, into *T) {
	require.NoError(t, converter.GetDefaultDataConverter().FromPayloads(input, into))
}
