package events

import (
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
)

func TestStreamFitsAnAccountThatRequiresMaxBytes(t *testing.T) {
	type limits = server.JetStreamAccountLimits
	for name, c := range map[string]struct {
		tier                               string
		limits                             limits
		existingMaxBytes, expectedMaxBytes int64
	}{
		"not required":     {limits: limits{MaxStore: -1}, expectedMaxBytes: -1},
		"no other limit":   {limits: limits{MaxBytesRequired: true, MaxStore: -1}, expectedMaxBytes: 256 << 20},
		"stream limit":     {limits: limits{MaxBytesRequired: true, MaxStore: -1, StoreMaxStreamBytes: 1 << 20}, expectedMaxBytes: 1 << 20},
		"account limit":    {limits: limits{MaxBytesRequired: true, MaxStore: 8 << 20}, expectedMaxBytes: 2 << 20},
		"tiered limit":     {tier: "R1", limits: limits{MaxBytesRequired: true, MaxStore: 8 << 20}, expectedMaxBytes: 2 << 20},
		"created manually": {limits: limits{MaxBytesRequired: true, MaxStore: 8 << 20}, existingMaxBytes: 8 << 20, expectedMaxBytes: 8 << 20},
	} {
		t.Run(name, func(t *testing.T) {
			s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true})
			require.NoError(t, err)
			s.Start()
			t.Cleanup(s.Shutdown)
			require.True(t, s.ReadyForConnections(time.Minute))
			require.NoError(t, s.GlobalAccount().DisableJetStream())
			require.NoError(t, s.GlobalAccount().EnableJetStream(map[string]limits{c.tier: c.limits}, nil))
			conn, err := nats.Connect(s.ClientURL())
			require.NoError(t, err)
			defer conn.Close()
			js, err := jetstream.New(conn)
			require.NoError(t, err)
			if c.existingMaxBytes > 0 {
				_, err = js.CreateStream(t.Context(), jetstream.StreamConfig{Name: StreamName, Subjects: []string{prefix + ">"}, MaxBytes: c.existingMaxBytes})
				require.NoError(t, err)
			}

			require.NoError(t, New(nil, js).ensureStream(t.Context()))
			_, err = js.Publish(t.Context(), prefix+"run.succeeded.orders", []byte("{}"))
			require.NoError(t, err)
			stream, err := js.Stream(t.Context(), StreamName)
			require.NoError(t, err)
			require.Equal(t, c.expectedMaxBytes, stream.CachedInfo().Config.MaxBytes)
		})
	}
}
