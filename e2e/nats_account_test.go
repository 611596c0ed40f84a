package e2e

import (
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
)

func TestRequestsAndEventsWorkInANATSAccountThatRequiresMaxBytes(t *testing.T) {
	t.Parallel()
	limited, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true})
	require.NoError(t, err)
	limited.Start()
	t.Cleanup(limited.Shutdown)
	require.True(t, limited.ReadyForConnections(waitTimeout))
	require.NoError(t, limited.GlobalAccount().UpdateJetStreamLimits(map[string]server.JetStreamAccountLimits{
		"": {MaxBytesRequired: true, MaxStore: 8 << 20, StoreMaxStreamBytes: 1 << 20, MaxStreams: 3},
	}))
	p := newProject(t, "views: {one: {sql: select 1 as n, cache: memory}}", "LARDER_NATS="+limited.ClientURL())
	p.serve(t)

	conn, err := nats.Connect(limited.ClientURL())
	require.NoError(t, err)
	defer conn.Close()
	_, err = conn.Request("larder.requests.refresh", []byte(`{"dataset": "one"}`), waitTimeout)
	require.NoError(t, err)
	js, err := jetstream.New(conn)
	require.NoError(t, err)
	require.Eventually(t, func() bool {
		stream, err := js.Stream(t.Context(), "LARDER_EVENTS")
		if err == nil {
			_, err = stream.GetLastMsgForSubject(t.Context(), "larder.events.run.succeeded.one")
		}
		return err == nil
	}, waitTimeout, pollInterval)
	requests, err := js.Stream(t.Context(), "LARDER_REQUESTS")
	require.NoError(t, err)
	require.Equal(t, jetstream.DiscardNew, requests.CachedInfo().Config.Discard)
}
