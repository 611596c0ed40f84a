package datadir

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/gofrs/flock"

	"github.com/larder-cache/larder/internal/periodic"
)

const serverFile = "server.json"

// ServerInfo describes how to reach the server that owns a directory. It is stored in server.json.
type ServerInfo struct {
	HTTP       string `json:"http"`
	Console    string `json:"console"` // the owner's sign-in link
	Postgres   string `json:"postgres"`
	NATS       string `json:"nats"`
	Temporal   string `json:"temporal"`
	TemporalUI string `json:"temporal_ui"`
	Token      string `json:"token"`
	PID        int    `json:"pid"`
	// Temporary marks a server that a command started, which stops with its last client.
	Temporary bool `json:"temporary,omitempty"`
}

// ReadServerInfo returns the server that is ready in the directory, or nil.
//
// A server holds a lock on its server.json, so a stale file from a killed server is detected
// immediately, and its token is never sent to a process that has reused the port.
func (d Dir) ReadServerInfo() (*ServerInfo, error) {
	probe := flock.New(d.Path(serverFile), flock.SetFlag(os.O_RDONLY))
	stale, err := probe.TryRLock()
	if stale {
		return nil, probe.Unlock()
	}
	var text []byte
	if err == nil {
		text, err = os.ReadFile(probe.Path())
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var server ServerInfo
	if err := json.Unmarshal(text, &server); err != nil {
		return nil, fmt.Errorf("%s: %w; restart the server", probe.Path(), err)
	}
	return &server, nil
}

// InUseError reports that another server is ready in the directory.
type InUseError struct {
	Dir    Dir
	Server ServerInfo
}

func (e *InUseError) Error() string {
	return fmt.Sprintf("%s is held by the server at %s (process %d); use that one, or stop it first", e.Dir, e.Server.HTTP, e.Server.PID)
}

// A ServerLock is a server's exclusive lock on a data directory.
type ServerLock struct {
	dir            Dir
	lock           *flock.Flock
	serverFileLock *flock.Flock
}

// AcquireServerLock locks the directory for a server. It waits while another server is starting or
// stopping, and returns an *InUseError once another is ready.
func (d Dir) AcquireServerLock(ctx context.Context) (*ServerLock, error) {
	lock := d.newFileLock("server")
	for {
		acquired, err := lock.TryLock()
		if err != nil {
			return nil, err
		}
		if acquired {
			serverLock := &ServerLock{dir: d, lock: lock}
			if err := serverLock.RemoveServerInfo(); err != nil {
				return nil, errors.Join(err, lock.Unlock())
			}
			return serverLock, nil
		}
		other, err := d.ReadServerInfo()
		if err != nil {
			return nil, err
		}
		if other != nil {
			return nil, &InUseError{d, *other}
		}
		if err := periodic.Sleep(ctx, pollInterval); err != nil {
			return nil, err
		}
	}
}

// WriteServerInfo writes server.json, which signals to commands that the server is ready.
func (l *ServerLock) WriteServerInfo(server ServerInfo) error {
	text, err := json.MarshalIndent(server, "", "  ")
	if err != nil {
		return err
	}
	tempPath := l.dir.Path(serverFile + ".new")
	if err := os.WriteFile(tempPath, append(text, '\n'), 0o600); err != nil {
		return err
	}
	l.serverFileLock = flock.New(tempPath)
	if err := l.serverFileLock.Lock(); err != nil {
		return err
	}
	return os.Rename(tempPath, l.dir.Path(serverFile))
}

// RemoveServerInfo removes server.json, so that no new command connects.
func (l *ServerLock) RemoveServerInfo() error {
	if err := os.Remove(l.dir.Path(serverFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if l.serverFileLock == nil {
		return nil
	}
	return l.serverFileLock.Unlock()
}

// Release unlocks the directory for the next server.
func (l *ServerLock) Release() error { return errors.Join(l.RemoveServerInfo(), l.lock.Unlock()) }
