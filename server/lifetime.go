package server

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/larder-cache/larder/server/embedded"
)

const (
	headerTimeout       = 10 * time.Second
	idleTimeout         = 5 * time.Minute
	jobDrainTimeout     = time.Minute
	httpShutdownTimeout = 2 * time.Second
	// shutdownGracePeriod is how long a fleet process may take to stop in addition to Config.Drain.
	shutdownGracePeriod = 10 * time.Second
)

// Close stops the node. Runs in progress resume at the next start. A fleet node may stop waiting
// for unresponsive services, so its process must exit afterwards. That is as safe as a crash.
func (n *Node) Close() error {
	if n.closeTimeout == 0 {
		return n.stop()
	}
	stopped := make(chan error, 1)
	go func() { stopped <- n.stop() }()
	select {
	case err := <-stopped:
		return err
	case <-time.After(n.closeTimeout):
		slog.Warn("stopping without waiting for unresponsive services; this process's leases will expire, and other processes will take over its work", "waited", n.closeTimeout.String())
		return nil
	}
}

func (n *Node) stop() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.cleanups == nil {
		return nil
	}
	var err error
	if n.serverLock != nil {
		err = n.serverLock.RemoveServerInfo()
	}
	for _, stop := range slices.Backward(n.cleanups) {
		err = errors.Join(err, stop())
	}
	n.cleanups = nil
	return err
}

// CloseWhenIdle closes the node once the data directory has no client or ctx is done. Commands that
// arrive during shutdown wait, and then start their own server.
func (n *Node) CloseWhenIdle(ctx context.Context) error {
	var release func() error
	idle := make(chan error, 1)
	go func() {
		var err error
		release, err = n.DataDir.AwaitLastClient()
		idle <- err
	}()
	select {
	case <-ctx.Done():
		return n.Close()
	case err := <-idle:
		ctx, cancel := context.WithTimeout(withInternalCaller(ctx), jobDrainTimeout)
		defer cancel()
		return errors.Join(err, n.serverLock.RemoveServerInfo(), n.Coordinator.Drain(ctx), n.Close(), release())
	}
}

// onClose registers a cleanup function. Close calls them in reverse order.
func (n *Node) onClose(stop func() error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cleanups = append(n.cleanups, stop)
}

func withNilError(stop func()) func() error {
	return func() error {
		stop()
		return nil
	}
}

// runInBackground runs loop in a goroutine until Close.
func (n *Node) runInBackground(ctx context.Context, loop func(context.Context)) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { loop(ctx) })
	n.onClose(withNilError(func() {
		cancel()
		running.Wait()
	}))
}

func (n *Node) listen(name string, port int) (net.Listener, error) {
	listener, err := embedded.Listen(name, port)
	if err == nil {
		n.onClose(withNilError(func() { _ = listener.Close() })) // its server may have closed it already
	}
	return listener, err
}

// serve handles HTTP requests until Close, which cancels those in progress: many are long polls and
// streams that would never finish otherwise.
func (n *Node) serve(listener net.Listener, handler http.Handler) {
	baseContext, cancel := context.WithCancel(context.Background())
	server := &http.Server{
		Handler:           handler,
		BaseContext:       func(net.Listener) context.Context { return baseContext },
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		ErrorLog:          slog.NewLogLogger(slog.Default().Handler(), slog.LevelError),
	}
	go func() { _ = server.Serve(listener) }()
	n.onClose(func() error {
		cancel()
		ctx, cancel := context.WithTimeout(context.Background(), httpShutdownTimeout)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			return server.Close()
		}
		return nil
	})
}
