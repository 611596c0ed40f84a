package datadir

import (
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func lockNewDir(t *testing.T, server ServerInfo) (Dir, *ServerLock) {
	d, err := Open(t.TempDir())
	require.NoError(t, err)
	serverLock, err := d.AcquireServerLock(t.Context())
	require.NoError(t, err)
	require.NoError(t, serverLock.WriteServerInfo(server))
	return d, serverLock
}

func TestSecondServerErrorIdentifiesLockOwner(t *testing.T) {
	d, serverLock := lockNewDir(t, ServerInfo{HTTP: "http://127.0.0.1:1", PID: 7})
	_, err := d.AcquireServerLock(t.Context())
	require.ErrorContains(t, err, "http://127.0.0.1:1 (process 7)")

	require.NoError(t, serverLock.Release())
	next, err := d.AcquireServerLock(t.Context())
	require.NoError(t, err)
	require.NoError(t, next.Release())
}

func TestGitignoreIsWrittenOnlyInNewDirectory(t *testing.T) {
	existing, err := Open(t.TempDir())
	require.NoError(t, err)
	require.NoFileExists(t, existing.Path(".gitignore"))
	created, err := Open(existing.Path(".larder"))
	require.NoError(t, err)
	require.FileExists(t, created.Path(".gitignore"))
}

func TestUnlockedServerFileIsIgnored(t *testing.T) {
	d, err := Open(t.TempDir())
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(d.Path(serverFile), []byte(`{"http": "http://127.0.0.1:1"}`), 0o600))
	server, err := d.ReadServerInfo()
	require.NoError(t, err)
	require.Nil(t, server)
}

func TestTokenIsGeneratedOnceWithOwnerOnlyPermissions(t *testing.T) {
	d, serverLock := lockNewDir(t, ServerInfo{})
	defer func() { require.NoError(t, serverLock.Release()) }()
	first, err := serverLock.LoadOrCreateToken()
	require.NoError(t, err)
	require.GreaterOrEqual(t, len(first), 26)
	second, err := serverLock.LoadOrCreateToken()
	require.NoError(t, err)
	require.Equal(t, first, second)

	for _, name := range []string{"token", serverFile} {
		info, err := os.Stat(d.Path(name))
		require.NoError(t, err)
		require.Equal(t, os.FileMode(0o600), info.Mode().Perm(), name)
	}
}

func TestConcurrentReleasesWaitForTemporaryServerToStop(t *testing.T) {
	for range 20 {
		d, serverLock := lockNewDir(t, ServerInfo{Temporary: true})
		clientLocks := make([]*ClientLock, 4)
		for i := range clientLocks {
			var err error
			clientLocks[i], err = d.AcquireClientLock(t.Context())
			require.NoError(t, err)
		}

		var stopped atomic.Bool
		var server, clients sync.WaitGroup
		server.Go(func() {
			release, err := d.AwaitLastClient()
			assert.NoError(t, err)
			assert.NoError(t, serverLock.Release())
			stopped.Store(true)
			assert.NoError(t, release())
		})
		require.NoError(t, clientLocks[0].Release(t.Context()))
		require.False(t, stopped.Load(), "stopped with clients left")
		for _, clientLock := range clientLocks[1:] {
			clients.Go(func() { assert.NoError(t, clientLock.Release(t.Context())) })
		}
		clients.Wait()
		require.True(t, stopped.Load())
		server.Wait()
	}
}
