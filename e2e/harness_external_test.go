package e2e

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/scheduler/events"
	"github.com/larder-cache/larder/server/embedded"
	"github.com/larder-cache/larder/testenv"
	"github.com/larder-cache/larder/testenv/buckets"
)

// services holds the external services of a fleet. Temporal requires mutual TLS and an API key, and
// NATS requires a token.
type services struct {
	temporal        *embedded.Temporal
	nats            *embedded.NATS
	natsRelay       *testenv.Relay
	catalogDB, shop *testenv.Database
	secret          string
	// baseEnv has the variables that every larder process needs. fleetEnv adds those to join the
	// fleet.
	baseEnv, fleetEnv []string
}

func startServices(t *testing.T) *services {
	s := &services{catalogDB: testenv.Postgres(t), shop: testenv.Postgres(t), secret: rand.Text()}
	var err error
	s.temporal, err = embedded.StartTemporal(t.Context(), t.TempDir(), s.secret, 0)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.temporal.Close()) })
	s.nats, err = embedded.StartNATS(t.TempDir(), s.secret, 0)
	require.NoError(t, err)
	t.Cleanup(s.nats.Close)
	_, natsAddr, _ := strings.Cut(s.nats.URL, "@")
	s.natsRelay = testenv.Proxy(t, natsAddr)

	s.shop.Exec(t, `create table orders (id int primary key); insert into orders values (1), (2)`)
	s.baseEnv = []string{"SHOP_URL=" + s.shop.URL, "LAKE=" + buckets.GCS(t)}
	s.fleetEnv = slices.Concat(s.baseEnv, temporalEnv(t, s.temporal, s.secret), []string{
		fmt.Sprintf("LARDER_NATS=nats://%s@%s", s.secret, s.natsRelay.Addr),
		"LARDER_CATALOG=" + s.catalogDB.URL, "LARDER_STAGING=" + buckets.GCS(t),
	})
	return s
}

// temporalEnv returns the variables that connect larder to temporal by mutual TLS and an API key.
func temporalEnv(t *testing.T, temporal *embedded.Temporal, secret string) []string {
	certificate := testenv.NewCertificate(t)
	certificate.Mutual.NextProtos = []string{"h2"}
	return []string{
		"LARDER_TEMPORAL=" + testenv.TLSProxy(t, temporal.Address, certificate.Mutual).Addr, "LARDER_TEMPORAL_API_KEY=" + secret,
		"LARDER_TEMPORAL_CA=" + certificate.CertFile, "LARDER_TEMPORAL_CERT=" + certificate.CertFile, "LARDER_TEMPORAL_KEY=" + certificate.KeyFile,
	}
}

// withEnv returns a project in the same directory with other variables. For a duplicate name, the
// last value is used.
func (p *project) withEnv(env []string, more ...string) *project {
	return &project{Dir: p.Dir, Env: slices.Concat(env, more)}
}

// requireFailure requires a command to exit with status and print message to stderr.
func (p *project) requireFailure(t *testing.T, status int, message string, args ...string) string {
	t.Helper()
	result := p.run(t, args...)
	require.Contains(t, result.Stderr, message)
	require.Equal(t, status, result.Status, result.Stderr)
	return result.Stdout + result.Stderr
}

// countRunEvents counts the stored events of each run.
func (s *services) countRunEvents(t *testing.T) map[string]int {
	stream, err := s.nats.JetStream.Stream(t.Context(), events.StreamName)
	require.NoError(t, err)
	counts := map[string]int{}
	for sequence := range stream.CachedInfo().State.LastSeq {
		message, err := stream.GetMsg(t.Context(), sequence+1)
		require.NoError(t, err)
		if strings.HasPrefix(message.Subject, "larder.events.run.") {
			counts[message.Header.Get(jetstream.MsgIDHeader)]++
		}
	}
	return counts
}

// backUp copies the data directory and returns a function that restores the copy.
func (p *project) backUp(t *testing.T) (restore func()) {
	backup := filepath.Join(t.TempDir(), "backup")
	require.NoError(t, os.CopyFS(backup, os.DirFS(string(p.dataDir()))))
	return func() {
		require.NoError(t, os.RemoveAll(string(p.dataDir())))
		require.NoError(t, os.Rename(backup, string(p.dataDir())))
	}
}
