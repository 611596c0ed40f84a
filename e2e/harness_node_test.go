package e2e

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/client"
	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/coordinator/definitions"
	"github.com/larder-cache/larder/coordinator/status"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/server"
	"github.com/larder-cache/larder/server/httpapi"
	"github.com/larder-cache/larder/testenv"
	"github.com/larder-cache/larder/workflows"
)

// waitTimeout bounds every wait in these tests, and pollInterval is the delay between checks.
const (
	waitTimeout  = 3 * time.Minute
	pollInterval = 20 * time.Millisecond
)

func TestMain(m *testing.M) { testenv.Main(m) }

// A stack is a node inside the test's process, with its own directory.
type stack struct {
	*server.Node
	Client *client.Client
	// Dir acts as the directory of larder.yaml. The data directory is Dir/.larder.
	Dir string

	schedules bool
}

// startStack starts a node that fires no schedule, and applies yaml.
func startStack(t testing.TB, yaml string) *stack { return newStack(t, yaml, false) }

// serveStack is startStack with all that `larder serve` does: schedules, the
// inbox and NATS requests.
func serveStack(t testing.TB, yaml string) *stack { return newStack(t, yaml, true) }

func newStack(t testing.TB, yaml string, schedules bool) *stack {
	t.Helper()
	s := &stack{Dir: t.TempDir(), schedules: schedules}
	s.start(t)
	t.Cleanup(func() { s.stop(t) })
	if yaml != "" {
		s.apply(t, yaml)
	}
	return s
}

// start starts a stopped stack again, on other ports.
func (s *stack) start(t testing.TB) {
	t.Helper()
	started, err := server.Start(t.Context(), server.Config{DataDir: filepath.Join(s.Dir, ".larder"), Schedules: s.schedules})
	require.NoError(t, err)
	s.Node = started
	s.Client, err = client.New(s.Server.HTTP, s.Server.Token)
	require.NoError(t, err)
}

func (s *stack) stop(t testing.TB) {
	t.Helper()
	require.NoError(t, s.Client.Close(context.Background()))
	require.NoError(t, s.Close())
}

func (s *stack) restart(t testing.TB) {
	t.Helper()
	s.stop(t)
	s.start(t)
}

func (s *stack) file(yaml string) definitions.File {
	return definitions.File{Path: filepath.Join(s.Dir, "larder.yaml"), Text: yaml}
}

// apply applies yaml, and requires the moves and rebuilds that follow to succeed.
func (s *stack) apply(t testing.TB, yaml string) definitions.Plan {
	t.Helper()
	plan, err := s.Coordinator.Definitions.Apply(t.Context(), authz.Owner(), s.file(yaml), definitions.ApplyOptions{NoWait: true})
	require.NoError(t, err)
	for i, job := range plan.Jobs {
		plan.Jobs[i] = requireSucceeded(t, s.await(t, job.ID))
	}
	return plan
}

// submit starts a job and does not wait.
func (s *stack) submit(t testing.TB, request workflows.JobRequest) model.JobRun {
	t.Helper()
	job, err := s.Coordinator.Jobs.Submit(t.Context(), authz.Owner(), request)
	require.NoError(t, err)
	return job
}

// await waits until the job or run id has ended, with any status, and returns it.
func (s *stack) await(t testing.TB, id string) model.JobRun {
	t.Helper()
	job, err := s.Coordinator.Jobs.Wait(t.Context(), authz.Owner(), id, waitTimeout)
	require.NoError(t, err)
	require.True(t, job.Status.Ended(), "%s is still %s", id, job.Status)
	return job
}

// runWork runs work on work.Dataset and returns that run, whatever its status.
func (s *stack) runWork(t testing.TB, work model.Work) model.Run {
	t.Helper()
	job := s.await(t, s.submit(t, workflows.JobRequest{Names: []string{work.Dataset}, Work: work}).ID)
	for _, run := range job.Runs {
		if run.Dataset == work.Dataset {
			return run
		}
	}
	require.FailNow(t, "the job has no such run", "%s: %s: %s", work.Dataset, job.Status, errorText(job.Error))
	return model.Run{}
}

// mustRunWork is runWork for work that must succeed.
func (s *stack) mustRunWork(t testing.TB, work model.Work) model.Run {
	t.Helper()
	run := s.runWork(t, work)
	require.Equal(t, model.Succeeded, run.Status, errorText(run.Error))
	return run
}

// requireFailure is runWork for work that must fail. It returns the error message.
func (s *stack) requireFailure(t testing.TB, work model.Work) string {
	t.Helper()
	run := s.runWork(t, work)
	require.Equal(t, model.Failed, run.Status)
	return errorText(run.Error)
}

func (s *stack) refresh(t testing.TB, dataset string) model.Run {
	t.Helper()
	return s.mustRunWork(t, model.Work{Dataset: dataset, Operation: model.Refresh})
}

func (s *stack) cacheStatus(t testing.TB, dataset string) status.CacheStatus {
	t.Helper()
	caches, err := s.Coordinator.Status.ListCaches(t.Context(), authz.Owner(), dataset)
	require.NoError(t, err)
	require.Len(t, caches, 1)
	return caches[0]
}

// queryRows runs sql and returns rows like testenv's Database.Rows: as text, with `\N` for NULL.
func (s *stack) queryRows(t testing.TB, sql string) [][]string {
	t.Helper()
	rows, err := s.query(t.Context(), httpapi.SQLRequest{SQL: sql})
	require.NoError(t, err)
	return rows
}

// query is queryRows for a query that may fail, is live, or runs in another goroutine.
func (s *stack) query(ctx context.Context, request httpapi.SQLRequest) ([][]string, error) {
	var rows textRows
	request.Text = true
	err := client.SQL(ctx, s.Client, request, &rows)
	return rows, err
}

type textRows [][]string

func (*textRows) Begin(_, _ []string) error { return nil }

func (r *textRows) Row(values []*string) error {
	row := make([]string, len(values))
	for i, value := range values {
		if row[i] = `\N`; value != nil {
			row[i] = *value
		}
	}
	*r = append(*r, row)
	return nil
}

// requireSucceeded requires that job and its runs have succeeded, and prints their errors if not.
func requireSucceeded(t testing.TB, job model.JobRun) model.JobRun {
	t.Helper()
	for _, run := range job.Runs {
		require.Equal(t, model.Succeeded, run.Status, "%s: %s", run.Dataset, errorText(run.Error))
	}
	require.Equal(t, model.Succeeded, job.Status, errorText(job.Error))
	return job
}

func errorText(message *string) string {
	if message == nil {
		return ""
	}
	return *message
}
