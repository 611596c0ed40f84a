//go:build interop

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/testenv"
	"github.com/larder-cache/larder/testenv/fleet"
)

func TestInteropFleetRunsAJobAndItsWorkersShareALoad(t *testing.T) {
	const totals = "select count(*), sum(id), sum(length(body)) from "
	otlp := startCollector(t)
	f, err := fleet.Start(fleet.Config{
		Replicas: 1, Relayed: true, Env: append(otlp.Env, "LARDER_LOG_LEVEL=debug"),
		Seed: `create table notes (id int primary key, body text);
			insert into notes select i, repeat(md5(i::text), 8) from generate_series(1, 100000) i; analyze`,
		YAML: `
sources: {shop: {url: "${SOURCE_URL}", queue: near, live: false}}
mappings: {notes: {source: shop, table: notes, cache: {tier: lake}}}
views: {recent: {sql: select * from notes where id > 99000, cache: {tier: memory}}}
jobs: {nightly: {refresh: [notes, recent]}}
`})
	require.NoError(t, err)
	defer f.Close()
	for range 2 {
		worker, err := f.AddWorker("--queue", "near")
		require.NoError(t, err)
		// The rate limit prevents one worker from reading all chunks before the other polls for
		// one.
		worker.Relays[fleet.ToSource].SetRateLimit(1_000_000)
		// A heartbeat that takes over a second must interrupt nothing.
		worker.Relays[fleet.ToTemporal].SetDelay(550 * time.Millisecond)
	}
	conn, err := nats.Connect(f.NATS.Addr)
	require.NoError(t, err)
	defer conn.Close()
	events, err := conn.SubscribeSync("larder.events.job.>")
	require.NoError(t, err)
	require.NoError(t, conn.Flush())
	projectFor := func(server *fleet.Larder) *project {
		return newProject(t, "", "LARDER_SERVER="+server.Server().HTTP, "LARDER_TOKEN="+server.Server().Token)
	}

	job := requireSucceeded(t, parseJSON[model.JobRun](t, projectFor(f.Servers[0]).mustRun(t, "run", "nightly", "--json")))
	require.Len(t, job.Runs, 2)
	event, err := events.NextMsg(waitTimeout)
	require.NoError(t, err)
	require.Equal(t, "larder.events.job.succeeded.nightly", event.Subject)

	for _, worker := range f.Workers {
		metrics, err := worker.Get("/metrics")
		require.NoError(t, err)
		require.Regexp(t, `\nlarder_extracted_bytes_total\{dataset="notes"\} [1-9]`, metrics, worker.Name)
		require.NotContains(t, metrics, "larder_retries_total")
		require.Greater(t, worker.Relays[fleet.ToSource].SentBytes(), int64(1_000_000), worker.Name)
	}
	require.Less(t, f.Servers[0].Relays[fleet.ToSource].SentBytes(), int64(100_000))

	source := f.Source.Database("postgres")
	for _, server := range f.Servers {
		p := projectFor(server)
		require.EventuallyWithT(t, func(c *assert.CollectT) { assert.Zero(c, p.run(t, "sql", totals+"recent").Status) }, waitTimeout, 10*pollInterval)
		require.Equal(t, source.Rows(t, totals+"notes"), p.queryRows(t, totals+"notes"), server.Name)
		require.Equal(t, source.Rows(t, totals+"notes where id > 99000"), p.queryRows(t, totals+"recent"), server.Name)
		require.NoError(t, server.AwaitReady())
	}

	// The spans come from several processes.
	trace := strings.Split(event.Header.Get("traceparent"), "-")[1]
	const inJob = "POST /v1/jobs/{name}/run > submit > job > cache %s > refresh %[1]s > %s"
	otlp.awaitSpan(t, trace, fmt.Sprintf(inJob, "notes", "Extract > source query"))
	otlp.awaitSpan(t, trace, fmt.Sprintf(inJob, "notes", "Commit > tier commit"))
	otlp.awaitSpan(t, trace, fmt.Sprintf(inJob, "recent", "publish run"))

	temporal, err := fleet.DialTemporal(t.Context(), f.Temporal.Addr)
	require.NoError(t, err)
	defer temporal.Close()
	seen := map[string]string{"the histories": allHistories(t, temporal), "the collector": otlp.receivedText()}
	for _, process := range f.Larders() {
		log, err := os.ReadFile(process.LogPath())
		require.NoError(t, err)
		seen["the log of "+process.Name] = string(log)
	}
	requireNoSecret(t, seen, testenv.PostgresPassword, f.Servers[0].Server().Token)
}
