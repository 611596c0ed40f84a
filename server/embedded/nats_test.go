package embedded

import (
	"net"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
)

func TestNATSRequiresTokenAndPersistsMessagesAcrossRestart(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	first, err := StartNATS(dir, testToken, 0)
	require.NoError(t, err)
	_, err = first.JetStream.CreateStream(ctx, jetstream.StreamConfig{Name: "notes"})
	require.NoError(t, err)

	_, err = nats.Connect(strings.Replace(first.URL, testToken+"@", "", 1))
	require.ErrorIs(t, err, nats.ErrAuthorization)
	externalClient, err := nats.Connect(first.URL)
	require.NoError(t, err)
	_, err = externalClient.RequestWithContext(ctx, "notes", []byte("persisted"))
	require.NoError(t, err)
	externalClient.Close()
	first.Close()

	second, err := StartNATS(dir, testToken, 0)
	require.NoError(t, err)
	defer second.Close()
	stream, err := second.JetStream.Stream(ctx, "notes")
	require.NoError(t, err)
	message, err := stream.GetLastMsgForSubject(ctx, "notes")
	require.NoError(t, err)
	require.Equal(t, "persisted", string(message.Data))
}

func TestPortInUseErrorSuggestsRemedy(t *testing.T) {
	occupied, err := Listen("test", 0)
	require.NoError(t, err)
	defer func() { require.NoError(t, occupied.Close()) }()
	port := occupied.Addr().(*net.TCPAddr).Port

	_, err = StartNATS(t.TempDir(), testToken, port)
	require.ErrorContains(t, err, "--ports auto")
	_, err = StartTemporal(t.Context(), t.TempDir(), testToken, port)
	require.ErrorContains(t, err, "--ports auto")
}
