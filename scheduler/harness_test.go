package scheduler

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/model/config"
	"github.com/larder-cache/larder/server/embedded"
	"github.com/larder-cache/larder/testenv"
	"github.com/larder-cache/larder/workflows"
)

const (
	testTimeout  = 2 * time.Minute
	pollInterval = 20 * time.Millisecond
)

// shopConfig has three mappings, a view of two of them, and a view of that view.
const shopConfig = `
sources: {shop: {url: "sqlite:/shop.db"}}
defaults: {cache: {retry: {count: 0, interval: 1s}}}
mappings:
  a: {source: shop, table: a}
  b: {source: shop, table: b}
  c: {source: shop, table: c}
views:
  ab: {sql: select * from a join b using (id)}
  top: {sql: select * from ab}
`

// A harness runs the real workflows on a real Temporal server, with fake run activities. The
// dataset named "large" is read in chunks.
type harness struct {
	*Jobs
	t      *testing.T
	server *embedded.Temporal
	dir    string
	main   worker.Worker
	stop   func()

	mu             sync.Mutex
	reads          []workflows.Attempt
	blocked        map[string]chan struct{}
	errs           map[string]error
	maintenanceDue bool
}

var tablesInSQL = regexp.MustCompile(`(?:from|join) "?(\w+)`)

func openCatalog(t testing.TB, file string) *catalog.Catalog {
	history, err := catalog.Open(context.Background(), t.TempDir())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, history.Close()) })
	setDefinitions(t, history, file)
	return history
}

func setDefinitions(t testing.TB, history *catalog.Catalog, file string) {
	defs, err := config.Parse("larder.yaml", []byte(file), func(sql string) (names []string, _ error) {
		for _, match := range tablesInSQL.FindAllStringSubmatch(sql, -1) {
			names = append(names, match[1])
		}
		return names, nil
	})
	require.NoError(t, err)
	require.NoError(t, history.Definitions.SetFile(context.Background(), defs))
}

func TestMain(m *testing.M) {
	worker.SetBinaryChecksum("test") //nolint:staticcheck // It avoids hashing the executable.
	testenv.Main(m)
}

func discoverNothing(context.Context) ([]string, error) { return nil, nil }

func newHarness(t *testing.T, file string) *harness {
	t.Parallel()
	h := &harness{t: t, dir: t.TempDir(), blocked: map[string]chan struct{}{}, errs: map[string]error{}}
	h.start(openCatalog(t, file))
	t.Cleanup(func() { h.stop() })
	return h
}

func (h *harness) start(history *catalog.Catalog) {
	server, err := embedded.StartTemporal(h.t.Context(), h.dir, "token", 0)
	require.NoError(h.t, err)
	h.server, h.Jobs = server, New(history, server.Client, discoverNothing)
	h.startMain()
	scheduled := worker.New(server.Client, workflows.ScheduleQueue, testWorkerOptions)
	h.RegisterScheduled(scheduled)
	require.NoError(h.t, scheduled.Start())
	h.stop = func() {
		h.main.Stop()
		scheduled.Stop()
		require.NoError(h.t, server.Close())
	}
}

var testWorkerOptions = worker.Options{Identity: "test", MaxHeartbeatThrottleInterval: pollInterval, DeadlockDetectionTimeout: testTimeout}

func (h *harness) startMain() {
	main := worker.New(h.server.Client, workflows.TaskQueue, testWorkerOptions)
	h.Register(main)
	main.RegisterActivityWithOptions(h.fakePlan, activity.RegisterOptions{Name: workflows.ActivityPlan})
	main.RegisterActivityWithOptions(h.fakeHoldSnapshot, activity.RegisterOptions{Name: workflows.ActivitySnapshot})
	main.RegisterActivityWithOptions(h.fakeCommit, activity.RegisterOptions{Name: workflows.ActivityCommit})
	for _, name := range []string{workflows.ActivityExtract, workflows.ActivityCleanUp, workflows.ActivityRecordRetry} {
		main.RegisterActivityWithOptions(func(context.Context, workflows.Attempt) error { return nil }, activity.RegisterOptions{Name: name})
	}
	require.NoError(h.t, main.Start())
	h.main = main
}

func heartbeatUntil(ctx context.Context, released <-chan struct{}) error {
	for {
		activity.RecordHeartbeat(ctx)
		select {
		case <-released:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pollInterval):
		}
	}
}

func (h *harness) fakePlan(ctx context.Context, attempt workflows.Attempt) (workflows.RunResult, error) {
	h.mu.Lock()
	h.reads = append(h.reads, attempt)
	blocked, err, maintenanceDue := h.blocked[attempt.Work.Dataset], h.errs[attempt.Work.Dataset], h.maintenanceDue
	delete(h.blocked, attempt.Work.Dataset)
	h.mu.Unlock()
	if attempt.Work.Dataset == "large" {
		split := workflows.Split{Attempt: attempt.Number, Chunks: 3, Readers: 2}
		err = h.temporal.SignalWorkflow(ctx, workflows.RunWorkflowID(attempt.Run), "", workflows.SignalSplit, split)
		blocked = make(chan struct{})
	}
	if blocked != nil {
		err = errors.Join(err, heartbeatUntil(ctx, blocked))
	}
	if ctx.Err() != nil {
		return workflows.RunResult{}, ctx.Err()
	}
	return workflows.RunResult{Outcome: model.Outcome{RowsRead: 7, Version: 1}, MaintenanceDue: maintenanceDue}, err
}

func (h *harness) fakeCommit(context.Context, workflows.Attempt) (workflows.RunResult, error) {
	return workflows.RunResult{Outcome: model.Outcome{Version: 1}}, nil
}

func (h *harness) fakeHoldSnapshot(ctx context.Context, datasets []string) error {
	shared := []workflows.SharedSnapshot{{AsOf: "snapshot-1", Datasets: datasets}}
	if err := h.temporal.SignalWorkflow(ctx, activity.GetInfo(ctx).WorkflowExecution.ID, "", workflows.SignalShared, shared); err != nil {
		return err
	}
	return heartbeatUntil(ctx, nil)
}

// blockNextRun blocks the next run of dataset until release is called.
func (h *harness) blockNextRun(dataset string) (release func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	blocked := make(chan struct{})
	h.blocked[dataset] = blocked
	return func() { close(blocked) }
}

// injectError makes every run of dataset fail with an error of type kind; "" clears the error.
func (h *harness) injectError(dataset, kind string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if delete(h.errs, dataset); kind != "" {
		h.errs[dataset] = temporal.NewApplicationError(dataset+" is broken", kind)
	}
}

func (h *harness) attempts() []workflows.Attempt {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.reads)
}

// startedWork lists the operation and dataset of each attempt so far, in order.
func (h *harness) startedWork() (list []string) {
	for _, attempt := range h.attempts() {
		list = append(list, string(attempt.Work.Operation)+" "+attempt.Work.Dataset)
	}
	return list
}

func (h *harness) waitUntil(description string, condition func() bool) {
	h.t.Helper()
	require.Eventually(h.t, condition, testTimeout, pollInterval, description)
}

func (h *harness) awaitReads(count int) {
	h.t.Helper()
	h.waitUntil("runs start", func() bool { return len(h.attempts()) >= count })
}

// submitAndStart submits req, and returns its id once the job has enqueued its first runs.
func (h *harness) submitAndStart(req workflows.JobRequest) string {
	h.t.Helper()
	job, err := h.Submit(h.t.Context(), req)
	require.NoError(h.t, err)
	h.waitUntil("the job starts", func() bool { return h.getJob(job.ID).Status != model.Queued })
	return job.ID
}

func (h *harness) refresh(names ...string) string {
	h.t.Helper()
	return h.submitAndStart(workflows.JobRequest{Names: names})
}

func (h *harness) getJob(id string) model.JobRun {
	job, _ := h.Wait(h.t.Context(), id, 0)
	return job
}

func (h *harness) requireEnded(id string, expected model.Status) model.JobRun {
	h.t.Helper()
	h.waitUntil(id+" is recorded", func() bool { return h.getJob(id).ID != "" })
	job, err := h.Wait(h.t.Context(), id, testTimeout)
	require.NoError(h.t, err)
	require.Equal(h.t, expected, job.Status, "%+v", job)
	return job
}

func (h *harness) reconcile() {
	require.NoError(h.t, h.NewReconciler().Reconcile(h.t.Context(), time.Now()))
}

func (h *harness) terminate(workflowID string) {
	require.NoError(h.t, h.temporal.TerminateWorkflow(h.t.Context(), workflowID, "", "test"))
}

func (h *harness) listOutboxIDs() (ids []string) {
	entries, err := h.catalog.Runs.Outbox(h.t.Context(), 1000)
	require.NoError(h.t, err)
	for _, entry := range entries {
		ids = append(ids, entry.ID)
	}
	return ids
}

func (h *harness) getSchedule(id string) client.ScheduleHandle {
	return h.temporal.ScheduleClient().GetHandle(h.t.Context(), id)
}

func statusByDataset(job model.JobRun) map[string]model.Status {
	byDataset := map[string]model.Status{}
	for _, run := range job.Runs {
		byDataset[run.Dataset] = run.Status
	}
	return byDataset
}

func newRequest(operation model.Operation, names ...string) workflows.JobRequest {
	return workflows.JobRequest{Names: names, Work: model.Work{Operation: operation}}
}
