// Package periodic repeats a background task until its context is cancelled.
package periodic

import (
	"context"
	"log/slog"
	"time"
)

// A Loop configures how a periodic task is repeated.
type Loop struct {
	// Interval is the delay between iterations.
	Interval time.Duration
	// Wake, if set, ends the delay early, except after a failed iteration.
	Wake <-chan struct{}
	// FailureMessage is logged once for each series of consecutive failures.
	FailureMessage string
}

// Run calls task immediately, and then repeatedly until ctx is done.
func (l Loop) Run(ctx context.Context, task func(context.Context) error) {
	for failing := false; ; {
		err := task(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			slog.WarnContext(ctx, l.FailureMessage, "error", err)
		}
		wake := l.Wake
		if failing = err != nil; failing {
			wake = nil
		}
		select {
		case <-ctx.Done():
			return
		case <-wake:
		case <-time.After(l.Interval):
		}
	}
}

// Sleep waits for d, or returns ctx.Err() if ctx is done first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
