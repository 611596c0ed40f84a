package database

import (
	"context"
	"errors"
	"sync"
	"time"
)

const blockingCheckInterval = 500 * time.Millisecond

var errPreempted = errors.New("the refresh was preempted by a migration that was waiting for a table lock")

// runPreemptible runs work, and cancels it once isBlocking reports that another session waits for a
// lock that work holds on a user's table: every later query of that table would wait too.
func runPreemptible(ctx context.Context, isBlocking func(context.Context) bool, work func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer cancel(nil)

	watcher.Go(func() {
		for {
			select {
			case <-time.After(blockingCheckInterval):
				if isBlocking(ctx) {
					cancel(errPreempted)
				}
			case <-ctx.Done():
				return
			}
		}
	})
	err := work(ctx)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
