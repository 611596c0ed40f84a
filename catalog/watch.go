package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/larder-cache/larder/internal/periodic"
)

const (
	// AnyEvent is the id to Watch for new entries in the outbox.
	AnyEvent = ""
	// anyChange is the id of changes to the definitions and materializations.
	anyChange = "\x00changes"

	// maxNotificationBytes is below PostgreSQL's limit on a NOTIFY payload.
	maxNotificationBytes = 7000
	// idleCheckInterval is how long the LISTEN connection may be idle before it is checked.
	idleCheckInterval = 5 * time.Second
)

type watchers struct {
	mu   sync.Mutex
	byID map[string]map[chan struct{}]bool
}

// Watch returns a channel that receives when the run or job with that id ends, in any process.
// Spurious wakeups are possible.
func (d *database) Watch(id string) (ended <-chan struct{}, stop func()) {
	w, channel := &d.watchers, make(chan struct{}, 1)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byID == nil {
		w.byID = map[string]map[chan struct{}]bool{}
	}
	if w.byID[id] == nil {
		w.byID[id] = map[chan struct{}]bool{}
	}
	w.byID[id][channel] = true
	return channel, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.byID[id], channel)
		if len(w.byID[id]) == 0 {
			delete(w.byID, id)
		}
	}
}

func (w *watchers) notify(ids []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, id := range ids {
		wakeChannels(w.byID[id])
	}
}

func (w *watchers) notifyAll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, channels := range w.byID {
		wakeChannels(channels)
	}
}

func wakeChannels(channels map[chan struct{}]bool) {
	for channel := range channels {
		select {
		case channel <- struct{}{}:
		default:
		}
	}
}

// notifyOtherProcesses makes the commit of tx wake the watchers in other processes. An empty
// payload wakes all watchers.
func (d *database) notifyOtherProcesses(tx *transaction) {
	if !d.Shared() || len(tx.notifyIDs) == 0 {
		return
	}
	payload := tx.encodeJSON(slices.Compact(slices.Sorted(slices.Values(tx.notifyIDs))))
	if len(payload) > maxNotificationBytes {
		payload = ""
	}
	tx.exec(`SELECT pg_notify($1, $2)`, d.server.schema, payload)
}

// forwardNotifications delivers other processes' notifications to local watchers until ctx is
// cancelled.
func (c *Catalog) forwardNotifications(ctx context.Context) {
	changed, stop := c.Watch(anyChange)
	defer stop()
	c.background.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-changed:
			}
			for c.Definitions.Sync(ctx) != nil && periodic.Sleep(ctx, time.Second) == nil { //nolint:revive // The condition is the work.
			}
		}
	})
	for disconnected := false; ; {
		err := c.listen(ctx, func() { disconnected = false })
		if ctx.Err() != nil {
			return
		}
		if !disconnected {
			slog.WarnContext(ctx, "the catalog is unreachable; caches continue serving, and runs wait", "error", err)
		}
		disconnected = true
		_ = periodic.Sleep(ctx, 200*time.Millisecond) // The loop checks ctx.
	}
}

func (c *Catalog) listen(ctx context.Context, onListening func()) error {
	conn, err := pgx.ConnectConfig(ctx, c.server.config)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	subscribe := func() error {
		ctx, cancel := context.WithTimeout(ctx, 2*idleCheckInterval)
		defer cancel()
		_, err := conn.Exec(ctx, `LISTEN `+pgx.Identifier{c.server.schema}.Sanitize())
		return err
	}
	if err := subscribe(); err != nil {
		return err
	}
	// Notifications were missed, and the server may have been restored from a backup.
	if err := c.Definitions.reload(ctx); err != nil {
		return err
	}
	c.watchers.notifyAll()
	onListening()
	for {
		waitCtx, cancel := context.WithTimeout(ctx, idleCheckInterval)
		notification, err := conn.WaitForNotification(waitCtx)
		cancel()
		var ids []string
		switch {
		case errors.Is(err, context.DeadlineExceeded):
			err = subscribe()
		case err != nil:
		case json.Unmarshal([]byte(notification.Payload), &ids) == nil:
			c.watchers.notify(ids)
		default:
			c.watchers.notifyAll()
		}
		if err != nil {
			return err
		}
	}
}
