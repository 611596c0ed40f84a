package e2e

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/protobuf/proto"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/testenv"
	"github.com/larder-cache/larder/workflows"
)

// callerSpanID is the parent span of the tests' requests.
const callerSpanID = "00f067aa0ba902b7"

func newTrace() (id, traceparent string) {
	id = hex.EncodeToString([]byte(rand.Text()[:16]))
	return id, "00-" + id + "-" + callerSpanID + "-01"
}

// tracerHeader sends a span as the OpenTelemetry interceptors of Temporal's SDKs do.
type tracerHeader struct {
	workflow.ContextPropagator
	traceparent *string
}

func (h tracerHeader) Inject(_ context.Context, to workflow.HeaderWriter) error {
	payload, err := converter.GetDefaultDataConverter().ToPayload(map[string]string{"traceparent": *h.traceparent})
	to.Set("_tracer-data", payload)
	return err
}

func TestRefreshIsOneTraceFromEveryFrontendAndLeaksNoSecret(t *testing.T) {
	t.Parallel()
	const wrong, collectorKey = "wrong-Kc93r", "collector-Tt12m"
	db, otlp := testenv.Postgres(t), startCollector(t)
	db.Exec(t, `create table orders (id int primary key, region int); insert into orders select i, i % 2 from generate_series(1, 10) i`)
	p := newProject(t, `
sources:
  shop: {url: "${SHOP_URL}"}
  locked: {url: "`+strings.Replace(db.URL, testenv.PostgresPassword, wrong, 1)+`"}
mappings:
  orders: {source: shop, table: orders, cache: {}}
  split: {source: shop, table: orders, cache: {tier: lake, partition: {column: region, by: value}, split: {values: [0, 1]}}}
  gated: {source: shop, sql: "select id from orders where pg_advisory_xact_lock_shared(1) is not null", cache: {}}
  rejected: {source: locked, table: orders, cache: {retry: {count: 0}}}
  timed: {source: shop, table: orders, cache: {schedule: every 2s}}
`, append(otlp.Env, "SHOP_URL="+db.URL, "LARDER_LOG_LEVEL=debug", "LARDER_LOG_FORMAT=json", "OTEL_EXPORTER_OTLP_HEADERS=key="+collectorKey)...)
	serverProcess, server := p.serve(t)
	send := func(t *testing.T, method, path, body, traceparent string) string {
		status, responseBody, err := sendRequest(t, method, server.HTTP+path, body, "Authorization", "Bearer "+server.Token, "traceparent", traceparent)
		require.NoError(t, err)
		require.Less(t, status, 300, responseBody)
		return responseBody
	}
	conn, err := nats.Connect(server.NATS)
	require.NoError(t, err)
	defer conn.Close()
	var sender string
	temporal, err := client.DialContext(t.Context(), client.Options{
		HostPort: server.Temporal, Namespace: workflows.Namespace, Credentials: client.NewAPIKeyStaticCredentials(server.Token),
		ConnectionOptions: client.ConnectionOptions{TLSDisabled: true}, ContextPropagators: []workflow.ContextPropagator{tracerHeader{traceparent: &sender}},
	})
	require.NoError(t, err)
	defer temporal.Close()
	const posted = callerSpanID + " > POST /v1/caches/{name}/refresh > submit"

	t.Run("HTTP, through chunks, to the events", func(t *testing.T) {
		events, err := conn.SubscribeSync("larder.events.run.succeeded.split")
		require.NoError(t, err)
		require.NoError(t, conn.Flush())
		trace, traceparent := newTrace()
		job := parseJSON[model.JobRun](t, send(t, "POST", "/v1/caches/split/refresh", "{}", traceparent))
		const run = posted + " > job > cache split > refresh split"
		for _, path := range []string{run + " > Plan", run + " > Extract > source query", run + " > Commit > tier commit", posted + " > job > publish job"} {
			otlp.awaitSpan(t, trace, path)
		}
		event, err := events.NextMsg(waitTimeout)
		require.NoError(t, err)
		require.Equal(t, "00-"+trace+"-"+otlp.awaitSpan(t, trace, run+" > publish run").id+"-01", event.Header.Get("traceparent"))
		for path := range otlp.spansByPath(trace) {
			require.True(t, strings.HasPrefix(path, callerSpanID+" > POST"), "%s is not connected", path)
		}
		require.Regexp(t, `"msg":"a run ended".*"run_id":"`+job.Runs[0].ID+`","trace_id":"`+trace+`"`, serverProcess.stderr.String())
	})

	const committed = " > submit > job > cache orders > refresh orders > Plan > tier commit"
	t.Run("NATS", func(t *testing.T) {
		trace, traceparent := newTrace()
		require.NoError(t, conn.PublishMsg(&nats.Msg{
			Subject: "larder.requests.refresh", Header: nats.Header{"traceparent": {traceparent}}, Data: []byte(`{"dataset": "orders"}`),
		}))
		otlp.awaitSpan(t, trace, callerSpanID+" > nats request"+committed)
	})
	t.Run("a signal", func(t *testing.T) {
		var trace string
		trace, sender = newTrace()
		require.NoError(t, temporal.SignalWorkflow(t.Context(), workflows.InboxID, "", workflows.SignalRefresh, map[string]string{"dataset": "orders"}))
		otlp.awaitSpan(t, trace, callerSpanID+" > signal refresh"+committed)
	})
	t.Run("a job's workflow, started directly", func(t *testing.T) {
		var trace string
		trace, sender = newTrace()
		options := client.StartWorkflowOptions{ID: workflows.JobWorkflowID("direct"), TaskQueue: workflows.TaskQueue}
		_, err := temporal.ExecuteWorkflow(t.Context(), options, workflows.TypeJob, workflows.JobRequest{Names: []string{"orders"}})
		require.NoError(t, err)
		otlp.awaitSpan(t, trace, callerSpanID+committed)
	})
	t.Run("SQL", func(t *testing.T) {
		wire, err := pgconn.Connect(t.Context(), server.Postgres)
		require.NoError(t, err)
		require.NoError(t, wire.Exec(t.Context(), "REFRESH CACHE orders").Close())
		otlp.awaitSpan(t, "", "sql"+committed)
		require.Error(t, wire.Exec(t.Context(), "select '"+db.URL+"'::int").Close())
		require.NoError(t, wire.Close(t.Context()))
	})
	t.Run("a schedule", func(t *testing.T) {
		otlp.awaitSpan(t, "", "schedule > submit > job > cache timed > refresh timed > Plan > source query")
	})

	t.Run("requests that merge are linked", func(t *testing.T) {
		gate := db.Connect(t)
		_, err := gate.Exec(t.Context(), "select pg_advisory_lock(1)")
		require.NoError(t, err)
		var traces []string
		for _, expected := range []model.Status{model.Running, model.Queued, model.Queued} {
			trace, traceparent := newTrace()
			traces = append(traces, trace)
			id := parseJSON[model.JobRun](t, send(t, "POST", "/v1/caches/gated/refresh", "{}", traceparent)).ID
			serverProcess.waitUntil(t, func() bool {
				job := parseJSON[model.JobRun](t, send(t, "GET", "/v1/runs/"+id, "", ""))
				return job.Status == model.Running && job.Runs[0].Status == expected
			})
		}
		require.NoError(t, gate.Close(t.Context()))
		run, merged := otlp.awaitSpan(t, traces[1], posted+" > job > cache gated > refresh gated"), otlp.awaitSpan(t, traces[2], posted+" > job > cache gated")
		require.Equal(t, []string{merged.id}, run.links)
		require.Equal(t, []string{run.id}, merged.links)
	})

	t.Run("a failure", func(t *testing.T) {
		trace, traceparent := newTrace()
		send(t, "POST", "/v1/caches/rejected/refresh", "{}", traceparent)
		require.Contains(t, otlp.awaitSpan(t, trace, posted+" > job > cache rejected > refresh rejected").failure, "password authentication failed")
	})

	send(t, "POST", "/v1/sql", `{"sql": "select count(*) from orders"}`, "")
	scraped := send(t, "GET", "/metrics", "", "")
	for _, series := range []string{
		`larder_cache_rows{dataset="split"} 10`, `larder_cache_failing{dataset="rejected"} 1`, `larder_cache_failing{dataset="split"} 0`,
		`larder_rows_read_total{dataset="orders"} 40`, `larder_runs_total{dataset="gated",operation="refresh",status="succeeded"} 2`,
		`larder_run_queue_wait_seconds_count{operation="refresh",tier="lake"} 1`, `larder_source_breaker_open{source="shop"} 0`,
		`larder_extracted_bytes_total{dataset="split"} `, `larder_task_queue_wait_seconds_count{`, `larder_query_layer_misses_total{layer="result"} `,
		`larder_query_duration_seconds_count{status="failed"} 1`,
	} {
		assert.Contains(t, scraped, "\n"+series)
	}

	seen := map[string]string{"/metrics": scraped, "the histories": allHistories(t, temporal)}
	require.Contains(t, seen["the histories"], "password authentication failed")
	seen["the log"] = serverProcess.stop(t, syscall.SIGTERM).Stderr
	seen["the collector"] = otlp.receivedText()
	for _, name := range []string{"larder_cache_stale", "larder_cache_fresh_as_of_seconds", "larder_runs", "larder_run_duration_seconds"} {
		assert.True(t, strings.Contains(seen["the collector"], `"`+name+`"`), "%s was not exported", name)
	}
	requireNoSecret(t, seen, testenv.PostgresPassword, wrong, collectorKey, server.Token)
}

func requireNoSecret(t *testing.T, seen map[string]string, secrets ...string) {
	for _, location := range slices.Sorted(maps.Keys(seen)) {
		for _, secret := range secrets {
			assert.False(t, strings.Contains(seen[location], secret), "%s is in %s", secret, location)
		}
	}
}

// allHistories returns the events of every workflow, in an encoding that leaves payloads readable.
func allHistories(t *testing.T, temporal client.Client) string {
	listed, err := temporal.ListWorkflow(t.Context(), &workflowservice.ListWorkflowExecutionsRequest{PageSize: 1000})
	require.NoError(t, err)
	var all []byte
	for _, found := range listed.GetExecutions() {
		execution := found.GetExecution()
		events := temporal.GetWorkflowHistory(t.Context(), execution.GetWorkflowId(), execution.GetRunId(), false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
		for events.HasNext() {
			event, err := events.Next()
			require.NoError(t, err)
			all, err = proto.MarshalOptions{}.MarshalAppend(all, event)
			require.NoError(t, err)
		}
	}
	return string(all)
}
