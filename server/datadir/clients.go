package datadir

import (
	"context"
	"errors"

	"github.com/gofrs/flock"

	"github.com/larder-cache/larder/internal/periodic"
)

// A ClientLock marks a command as a client of a data directory. Clients hold a shared lock, and a
// temporary server stops when it can acquire that lock exclusively.
type ClientLock struct {
	dir     Dir
	clients *flock.Flock
}

// AcquireClientLock registers the caller as a client. It blocks while a temporary server is
// stopping.
func (d Dir) AcquireClientLock(ctx context.Context) (*ClientLock, error) {
	clients := d.newFileLock("clients")
	if _, err := clients.TryRLockContext(ctx, pollInterval); err != nil {
		return nil, err
	}
	return &ClientLock{d, clients}, nil
}

// Release unregisters the client. The last client of a temporary server waits for the server to
// stop, so that nothing writes to the directory after the command exits.
func (c *ClientLock) Release(ctx context.Context) (err error) {
	// Releases are serialized. Otherwise two clients could each interpret the other's lock probe as
	// an active client, and neither would wait.
	releaseLock := c.dir.newFileLock("leaving")
	if _, err := releaseLock.TryLockContext(ctx, pollInterval); err != nil {
		return errors.Join(err, c.clients.Unlock())
	}
	defer func() { err = errors.Join(err, c.clients.Unlock(), releaseLock.Unlock()) }()

	if err := c.clients.Unlock(); err != nil {
		return err
	}
	for {
		idle, err := c.isServerIdle()
		if err != nil {
			return err
		}
		if !idle {
			// This returns immediately if other clients hold the lock, or after a stopping server
			// has exited.
			_, err := c.clients.TryRLockContext(ctx, pollInterval)
			return err
		}
		if err := periodic.Sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
}

// isServerIdle reports whether a temporary server has no client and has not yet detected that.
func (c *ClientLock) isServerIdle() (bool, error) {
	server, err := c.dir.ReadServerInfo()
	if server == nil || !server.Temporary {
		return false, err
	}
	acquired, err := c.clients.TryLock()
	return acquired, errors.Join(err, c.clients.Unlock())
}

// AwaitLastClient blocks until the directory has no client. New clients then block until release is
// called or the process exits.
func (d Dir) AwaitLastClient() (release func() error, err error) {
	clients := d.newFileLock("clients")
	return clients.Unlock, clients.Lock()
}
