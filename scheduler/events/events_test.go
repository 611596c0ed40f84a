package events

import (
	"context"
	"encoding/json"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/internal/seeded"
	"github.com/larder-cache/larder/model"
)

func TestAnyNameMakesASubjectThatCanBePublished(t *testing.T) {
	for name, expected := range map[string]string{
		"shop.orders": "shop.orders", "Order Lines": "Order%20Lines", "größe": "größe", "a.*.>": "a.%2A.%3E", "": "_", "a..b\r\n": "a._.b%0D%0A",
	} {
		require.Equal(t, "larder.events.run.failed."+expected, Subject(model.RunEvent, model.Failed, name))
	}
	seeded.Check(t, func(t *rapid.T) {
		name := strings.Repeat(rapid.String().Draw(t, "name"), rapid.IntRange(1, 500).Draw(t, "times"))
		subject := Subject(model.JobEvent, model.Failed, name)
		require.True(t, server.IsValidPublishSubject(subject), subject)
		require.Less(t, len(subject), 3500)
	})
}

func TestEventsArePublishedOnceInOrderAfterNATSOutage(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	history, err := catalog.Open(ctx, dir)
	require.NoError(t, err)
	defer func() { require.NoError(t, history.Close()) }()
	start := func(port int) *server.Server {
		s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: port, JetStream: true, StoreDir: dir, NoSigs: true, MaxPayload: 8 << 10})
		require.NoError(t, err)
		s.Start()
		require.True(t, s.ReadyForConnections(time.Minute))
		t.Cleanup(s.Shutdown)
		return s
	}
	first := start(server.RANDOM_PORT)
	port := first.Addr().(*net.TCPAddr).Port
	conn, err := nats.Connect(first.ClientURL(), nats.ReconnectWait(10*time.Millisecond), nats.MaxReconnects(-1))
	require.NoError(t, err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	require.NoError(t, err)
	stream := New(history, js)
	require.NoError(t, stream.Publish(ctx))
	first.Shutdown()
	first.WaitForShutdown()

	tooLong := []string{strings.Repeat("x", 10_000)}
	step := catalog.Step{QueuedRun: catalog.QueuedRun{ID: "r1", Work: model.Work{Dataset: "orders", Operation: model.Refresh}}}
	_, err = history.Jobs.Add(ctx, catalog.Job{ID: "j1", Name: "nightly", Pool: 1, Notes: tooLong}, []catalog.Step{step})
	require.NoError(t, err)
	_, _, err = history.Runs.Acquire(ctx, catalog.RunClaim{StepID: "r1", Execution: "test", CanExecute: true})
	require.NoError(t, err)
	_, err = history.Runs.EndRun(ctx, catalog.RunCompletion{RunID: "r1", Status: model.Succeeded})
	require.NoError(t, err)
	require.NoError(t, history.Jobs.EndJob(ctx, "j1", "", ""))
	timeoutCtx, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	require.Error(t, stream.Publish(timeoutCtx))

	start(port)
	require.Eventually(t, func() bool { return stream.Publish(ctx) == nil }, time.Minute, 20*time.Millisecond)
	stored, err := js.Stream(ctx, StreamName)
	require.NoError(t, err)
	require.EqualValues(t, 2, stored.CachedInfo().State.Msgs)
	event, err := stored.GetMsg(ctx, 1)
	require.NoError(t, err)
	require.Equal(t, "larder.events.run.succeeded.orders", event.Subject)
	require.Equal(t, "r1", event.Header.Get("Nats-Msg-Id"))
	var run model.Run
	require.NoError(t, json.Unmarshal(event.Data, &run))
	require.Equal(t, []string{"j1"}, run.RequestIDs)
	event, err = stored.GetMsg(ctx, 2)
	require.NoError(t, err)
	require.Equal(t, "larder.events.job.succeeded.nightly", event.Subject)
}
