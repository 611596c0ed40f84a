package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/larder-cache/larder/server/datadir"
)

const (
	logFile          = "server.log"
	maxLogSize       = 1 << 20
	maxStartAttempts = 3
	pollInterval     = 2 * time.Millisecond
)

// Connect returns a client of the server running in dataDir. If there is none, it runs the larder
// executable at binary as a temporary server.
func Connect(ctx context.Context, dataDir, binary string) (*Client, error) {
	dir, err := datadir.Open(dataDir)
	if err != nil {
		return nil, err
	}
	clientLock, err := dir.AcquireClientLock(ctx)
	if err != nil {
		return nil, err
	}
	c, err := findOrStartServer(ctx, dir, binary)
	if err != nil {
		return nil, errors.Join(err, clientLock.Release(context.WithoutCancel(ctx)))
	}
	c.clientLock = clientLock
	return c, nil
}

func findOrStartServer(ctx context.Context, dir datadir.Dir, binary string) (*Client, error) {
	for attempts := 0; ; attempts++ {
		server, err := dir.ReadServerInfo()
		if err != nil {
			return nil, err
		}
		if server != nil {
			c, err := New(server.HTTP, server.Token)
			if err == nil {
				c.Temporary = server.Temporary
			}
			return c, err
		}
		if attempts == maxStartAttempts {
			return nil, fmt.Errorf("the server stops as soon as it has started; see %s", dir.Path(logFile))
		}
		if err := startTemporaryServer(ctx, dir, binary); err != nil {
			return nil, err
		}
	}
}

// startTemporaryServer returns when the started process is ready, or has found another server in
// the directory and exited.
func startTemporaryServer(ctx context.Context, dir datadir.Dir, binary string) error {
	log, err := openLog(dir.Path(logFile))
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	offset, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}

	// In its own session, the server survives this command's Ctrl-C and continues to serve other
	// clients.
	server := exec.Command(binary, "serve", "--temporary", "--data-dir", string(dir))
	server.Stderr, server.SysProcAttr = log, &syscall.SysProcAttr{Setsid: true}
	if err := server.Start(); err != nil {
		return fmt.Errorf("start a temporary server: %w", err)
	}
	exited := make(chan error, 1)
	go func() { exited <- server.Wait() }()

	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case err := <-exited:
			if err != nil {
				return startError(log, offset, err)
			}
			return nil
		case <-time.After(pollInterval):
			if ready, err := dir.ReadServerInfo(); err != nil || ready != nil && ready.PID == server.Process.Pid {
				return err
			}
		}
	}
}

func openLog(path string) (*os.File, error) {
	flags := os.O_CREATE | os.O_RDWR | os.O_APPEND
	if info, err := os.Stat(path); err == nil && info.Size() > maxLogSize {
		flags |= os.O_TRUNC
	}
	return os.OpenFile(path, flags, 0o600)
}

// startError returns the server's log output after offset as the error, if there is any.
func startError(log *os.File, offset int64, exitErr error) error {
	const maxOutputBytes = 2000
	output, _ := io.ReadAll(io.NewSectionReader(log, offset, maxOutputBytes))
	if text := strings.TrimSpace(string(output)); text != "" {
		return errors.New(text)
	}
	return fmt.Errorf("the temporary server ended before it was ready: %w", exitErr)
}
