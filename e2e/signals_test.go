package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/testenv"
)

func (s *stack) connectNATS(t *testing.T) *nats.Conn {
	conn, err := nats.Connect(s.Server.NATS)
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	return conn
}

// awaitRequest is await for a job that a frontend may not have recorded yet.
func (s *stack) awaitRequest(t *testing.T, id string) model.JobRun {
	t.Helper()
	s.awaitRecord(t, id)
	return s.await(t, id)
}

func (s *stack) awaitRecord(t *testing.T, id string) {
	t.Helper()
	require.Eventually(t, func() bool {
		_, err := s.Coordinator.Jobs.Wait(t.Context(), authz.Owner(), id, 0)
		return err == nil
	}, waitTimeout, pollInterval, id)
}

func nextEvent[Body any](t *testing.T, events *nats.Subscription) (string, Body) {
	t.Helper()
	message, err := events.NextMsg(waitTimeout)
	require.NoError(t, err)
	return message.Subject, parseJSON[Body](t, string(message.Data))
}

func TestPlainNATSClientStartsARefreshAndGetsItsEvent(t *testing.T) {
	_, yaml := newGatedShop(t, `jobs: {nightly: {refresh: [lines]}}`)
	s := serveStack(t, yaml)
	conn := s.connectNATS(t)
	events, err := conn.SubscribeSync("larder.events.>")
	require.NoError(t, err)
	request := func(subject, body string) string {
		reply, err := conn.Request("larder.requests."+subject, []byte(body), waitTimeout)
		require.NoError(t, err)
		return string(reply.Data)
	}

	for _, bad := range []struct{ subject, body, expected string }{
		{"refresh", `{"dataset": `, "send JSON such as"},
		{"refresh", `{"dataset": "ordrs"}`, "did you mean"},
		{"refresh", strings.Repeat(" ", 500_000), "the limit is"},
		{"job", `{"dataset": "orders"}`, "must name exactly one dataset or job"},
		{"drop", `{"dataset": "orders"}`, "unknown request kind"},
	} {
		require.Contains(t, request(bad.subject, bad.body), bad.expected)
		subject, job := nextEvent[model.JobRun](t, events)
		require.Equal(t, "larder.events.job.failed._", subject)
		require.Contains(t, errorText(job.Error), bad.expected)
	}

	const body = `{"dataset": "orders", "id": "load-42"}`
	require.NoError(t, conn.Publish("larder.requests.refresh", []byte(body)))
	subject, run := nextEvent[model.Run](t, events)
	require.Equal(t, "larder.events.run.succeeded.orders", subject)
	require.Equal(t, []string{"load-42"}, run.RequestIDs)
	require.EqualValues(t, 10, run.RowsRead)
	subject, _ = nextEvent[model.JobRun](t, events)
	require.Equal(t, "larder.events.job.succeeded._", subject)

	require.JSONEq(t, `{"stream": "LARDER_REQUESTS", "id": "load-42", "status": "succeeded"}`, request("refresh", body))
	require.Contains(t, request("job", `{"job": "nightly"}`), "queued")
	subject, _ = nextEvent[model.Run](t, events)
	require.Equal(t, "larder.events.run.succeeded.lines", subject, "the repeated id started nothing")
	subject, _ = nextEvent[model.JobRun](t, events)
	require.Equal(t, "larder.events.job.succeeded.nightly", subject)
}

func TestNATSRequestSentWhileLarderIsNotServingIsServedLater(t *testing.T) {
	_, yaml := newGatedShop(t, "")
	s := serveStack(t, yaml)
	publish := func(body string) error {
		js, err := jetstream.New(s.connectNATS(t))
		require.NoError(t, err)
		_, err = js.Publish(t.Context(), "larder.requests.refresh", []byte(body))
		return err
	}
	require.NoError(t, publish(`{"dataset": "lines", "id": "early"}`))
	require.ErrorContains(t, publish(`{"dataset": "nothing"}`), `no dataset "nothing"`)
	requireSucceeded(t, s.await(t, "early"))

	s.schedules = false
	s.restart(t)
	require.NoError(t, publish(`{"dataset": "orders", "id": "late"}`))
	s.schedules = true
	s.restart(t)
	requireSucceeded(t, s.awaitRequest(t, "late"))
}

func TestExamplePipelineRunsBesideLarderAndNeedsNoCgo(t *testing.T) {
	const example = "../examples/pipeline"
	list := exec.Command("go", "list", "-deps", "-f", "{{if and .CgoFiles (not .Standard)}}{{.ImportPath}}{{end}}", example)
	needCgo, err := list.Output()
	require.NoError(t, err)
	require.Empty(t, strings.TrimSpace(string(needCgo)))

	db := testenv.Postgres(t)
	db.Exec(t, `create table orders as select id, date '2026-01-30' + id as ordered_on, 10 * id as total from generate_series(0, 4) id;
		alter table orders add primary key (id)`)
	yaml, err := os.ReadFile(filepath.Join(example, "larder.yaml"))
	require.NoError(t, err)
	s := serveStack(t, strings.ReplaceAll(string(yaml), "${SHOP_URL}", db.URL))

	report := filepath.Join(s.Dir, "report.txt")
	output, err := exec.CommandContext(t.Context(), "go", "run", example, filepath.Join(s.Dir, ".larder", "server.json"), report).CombinedOutput()
	require.NoError(t, err, string(output))
	written, err := os.ReadFile(report)
	require.NoError(t, err)
	require.Regexp(t, `^refresh orders: succeeded, 5 rows read
refresh orders: succeeded, 2 rows read
validate orders: succeeded, \d+ rows read
refresh revenue: succeeded, 5 rows read
$`, string(written))
	owner := signIn(t, s.Server.HTTP, "", s.Server.Token)
	require.Equal(t, "pipeline", owner.getInitiator(t, rowKeys(owner.get(t, statusOK, "runs", "name", "revenue"))[0]))
}

func marshalJSON(t *testing.T, body map[string]string) []byte {
	text, err := json.Marshal(body)
	require.NoError(t, err)
	return text
}
