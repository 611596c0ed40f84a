package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"

	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/server/httpapi"
	"github.com/larder-cache/larder/testenv"
	"github.com/larder-cache/larder/workflows"
)

const stressPoolSize = 2

// stressInputs lists the inputs of each cache in the stress test.
var stressInputs = map[string][]string{"a": nil, "b": nil, "c": nil, "ab": {"a", "b"}, "top": {"ab", "c"}}

func startStressStack(t *testing.T) (*stack, *testenv.Database) {
	db := testenv.Postgres(t)
	db.Exec(t, `create table t as select generate_series(1, 20) as id;
		create view slow as select id from t, (select pg_sleep(0.03)) as pause`)
	return serveStack(t, fmt.Sprintf(`
sources: {shop: {url: %q}}
defaults: {cache: {tier: memory}}
mappings:
  a: {source: shop, table: slow, key: [id]}
  b: {source: shop, table: slow, key: [id], cache: {tier: lake}}
  c: {source: shop, table: slow, key: [id]}
views:
  ab: {sql: select id from a join b using (id)}
  top: {sql: select id from ab join c using (id)}
jobs:
  everything: {refresh: [a, b, c], validate: [c], pool: %d}
`, db.URL, stressPoolSize)), db
}

// A stressTest sends requests through every frontend and stops some of the resulting jobs and runs.
type stressTest struct {
	*stack
	t      *testing.T
	random *rand.Rand
	ids    []string
	pooled map[string]bool
}

func (s *stressTest) sendRandomRequest(publish func(subject string, body []byte) error) {
	ctx, id := s.t.Context(), fmt.Sprint("stress-", len(s.ids))
	dataset := []string{"a", "b", "c", "ab"}[s.random.IntN(4)]
	kind, body := "refresh", map[string]string{"dataset": dataset, "id": id}
	if s.random.IntN(4) == 0 {
		kind, body = "job", map[string]string{"job": "everything", "id": id}
	}
	var job model.JobRun
	var err error
	switch s.random.IntN(5) {
	case 0:
		job.ID, err = id, publish("larder.requests."+kind, marshalJSON(s.t, body))
		s.pooled[id] = kind == "job"
	case 1:
		job.ID, err = id, s.Temporal.Client.SignalWorkflow(ctx, workflows.InboxID, "", kind, body)
		s.pooled[id] = kind == "job"
	case 2:
		job, err = s.Client.Refresh(ctx, httpapi.RefreshRequest{Selection: httpapi.Selection{All: true, Pool: stressPoolSize}})
		s.pooled[job.ID] = true
	case 3:
		job, err = s.Client.Validate(ctx, httpapi.ValidateRequest{Selection: httpapi.Selection{Names: []string{"a"}}})
	case 4:
		options := client.StartWorkflowOptions{ID: workflows.JobWorkflowID(id), TaskQueue: workflows.TaskQueue}
		job.ID = id
		_, err = s.Temporal.Client.ExecuteWorkflow(ctx, options, workflows.TypeJob, workflows.JobRequest{Names: []string{"+" + dataset}})
		// A workflow that is terminated before its first step is never recorded by larder.
		s.awaitRecord(s.t, id)
	}
	require.NoError(s.t, err)
	s.ids = append(s.ids, job.ID)
}

// interruptRandom cancels or terminates a recent job or run, which may have ended already.
func (s *stressTest) interruptRandom() {
	ctx, id := s.t.Context(), s.ids[max(0, len(s.ids)-1-s.random.IntN(3))]
	method, runIndex := s.random.IntN(4), s.random.IntN(100)
	running, err := s.Backends.Catalog.Runs.RunningRuns(ctx)
	require.NoError(s.t, err)
	run := model.Run{ID: "none", Dataset: "a"}
	if len(running) > 0 {
		run = running[runIndex%len(running)]
	}
	if method < 2 {
		_, _ = s.Client.Cancel(ctx, []string{id, run.ID}[method])
		return
	}
	targets := []string{workflows.JobWorkflowID(id), workflows.RunWorkflowID(run.ID)}
	_ = s.Temporal.Client.TerminateWorkflow(ctx, targets[method-2], "", "stress test")
}

// A span is the interval in which a run was active, according to Temporal's history rather than
// larder's catalog: from the start of its first activity to the end of its last.
type span struct{ from, to time.Time }

func (s *stressTest) spans(runs []model.Run) map[string]span {
	spans := map[string]span{}
	for _, run := range runs {
		id := workflows.RunWorkflowID(run.ID)
		var active span
		if _, err := s.Temporal.Client.DescribeWorkflowExecution(s.t.Context(), id, ""); err == nil {
			active = s.spanOf(id)
		}
		if active.from.IsZero() {
			require.NotEqual(s.t, model.Succeeded, run.Status, "%s has no activity", run.ID)
		} else {
			spans[run.ID] = active
		}
	}
	return spans
}

func (s *stressTest) spanOf(workflowID string) (active span) {
	ctx, cancel := context.WithTimeout(s.t.Context(), waitTimeout)
	defer cancel()
	// The long poll waits for the workflow to end.
	events := s.Temporal.Client.GetWorkflowHistory(ctx, workflowID, "", true, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	for open := 0; events.HasNext(); {
		event, err := events.Next()
		require.NoError(s.t, err, workflowID)
		if at := event.GetEventTime().AsTime(); active.from.IsZero() && event.GetEventType() == enums.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED {
			active = span{at, at}
		} else if open > 0 {
			active.to = at
		}
		switch event.GetEventType() {
		case enums.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED:
			open++
		case enums.EVENT_TYPE_ACTIVITY_TASK_COMPLETED, enums.EVENT_TYPE_ACTIVITY_TASK_FAILED,
			enums.EVENT_TYPE_ACTIVITY_TASK_CANCELED, enums.EVENT_TYPE_ACTIVITY_TASK_TIMED_OUT:
			open--
		default:
		}
	}
	return active
}

func maxConcurrency(runs []model.Run, spans map[string]span) (maxCount int) {
	for _, run := range runs {
		at, open := spans[run.ID].from, 0
		for _, other := range runs {
			if during, ok := spans[other.ID]; ok && !at.Before(during.from) && at.Before(during.to) {
				open++
			}
		}
		maxCount = max(maxCount, open)
	}
	return maxCount
}

func TestRandomRequestsAndCancellationsOnEveryFrontendPreserveInvariants(t *testing.T) {
	const seed, steps = 4, 70
	base, db := startStressStack(t)
	s := &stressTest{stack: base, t: t, random: rand.New(rand.NewPCG(seed, seed)), pooled: map[string]bool{}}
	conn := s.connectNATS(t)
	events, err := conn.SubscribeSync("larder.events.>")
	require.NoError(t, err)
	require.NoError(t, conn.Flush())
	everything := func() {
		job := requireSucceeded(t, s.await(t, s.submit(t, workflows.JobRequest{Job: "everything"}).ID))
		s.ids = append(s.ids, job.ID)
	}
	everything()
	for range steps {
		s.sendRandomRequest(conn.Publish)
		// A random delay lets the interruptions reach runs at every stage.
		_, _ = s.Coordinator.Jobs.Wait(t.Context(), authz.Owner(), s.ids[len(s.ids)-1], time.Duration(s.random.IntN(100))*time.Millisecond)
		if s.random.IntN(2) == 0 {
			s.interruptRandom()
		}
	}
	var jobs []model.JobRun
	for _, id := range s.ids {
		jobs = append(jobs, s.awaitRequest(t, id))
	}
	db.Exec(t, `delete from t where id > 15`)
	everything()
	require.Equal(t, [][]string{{"15"}}, s.queryRows(t, `select count(*) from top`))
	require.NoError(t, s.Coordinator.Drain(t.Context()))

	runs, err := s.Coordinator.Jobs.ListRuns(t.Context(), authz.Owner(), "", 10_000)
	require.NoError(t, err)
	spans, pendingEvents, byCache := s.spans(runs), map[string]bool{}, map[string][]model.Run{}
	for _, run := range runs {
		require.True(t, run.Status.Ended(), run.ID)
		require.NotEqual(t, model.Failed, run.Status, "%s: %s", run.ID, errorText(run.Error))
		pendingEvents[run.ID], byCache[run.Dataset] = true, append(byCache[run.Dataset], run)
	}
	for dataset, runs := range byCache {
		require.Equal(t, 1, maxConcurrency(runs, spans), dataset)
	}
	for _, job := range jobs {
		pendingEvents[job.ID] = true
		own := slices.DeleteFunc(job.Runs, func(run model.Run) bool { return run.StartedAt == nil })
		if s.pooled[job.ID] {
			require.LessOrEqual(t, maxConcurrency(own, spans), stressPoolSize, job.ID)
		}
		requireInputsFirst(t, own, spans)
	}
	for len(pendingEvents) > 0 {
		_, ended := nextEvent[model.JobRun](t, events)
		delete(pendingEvents, ended.ID)
	}
}

func requireInputsFirst(t *testing.T, runs []model.Run, spans map[string]span) {
	for _, run := range runs {
		for _, input := range runs {
			if started, ok := spans[run.ID]; ok && slices.Contains(stressInputs[run.Dataset], input.Dataset) {
				require.Equal(t, model.Succeeded, input.Status, "%s ran after %s", run.ID, input.ID)
				require.False(t, started.from.Before(spans[input.ID].to), "%s started before %s ended", run.ID, input.ID)
			}
		}
	}
}
