package strategy

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/larder-cache/larder/tiers"
)

// Heartbeats continue while a tier hangs, so each write to a tier has its own timeout.
const (
	minWriteTimeout    = 10 * time.Minute
	writeTimeoutPerMiB = time.Second
	// inDatabaseTimeout is added for a commit that also runs the source's query, of unknown cost.
	inDatabaseTimeout = 12 * time.Hour
)

// getWriteTimeout returns the timeout for a write to a table of the given size.
func getWriteTimeout(bytes int64) time.Duration {
	return minWriteTimeout + time.Duration(bytes>>20)*writeTimeoutPerMiB
}

// commitWithTimeout commits change, with a timeout that grows with its size and its table's.
func commitWithTimeout(ctx context.Context, tier tiers.Tier, table tiers.Table, change tiers.Change) (head tiers.Head, err error) {
	bytes := change.Base.Bytes
	for _, part := range change.Add.Parts {
		bytes += part.Bytes
	}
	timeout := getWriteTimeout(bytes)
	if change.Add.Select != "" {
		timeout += inDatabaseTimeout
	}
	err = runWithTimeout(ctx, "commit", timeout, func(ctx context.Context) error {
		head, err = tier.Commit(ctx, table, change)
		return err
	})
	return head, err
}

// runWithTimeout cancels write after timeout, and then returns a transient error that names operation.
func runWithTimeout(ctx context.Context, operation string, timeout time.Duration, write func(context.Context) error) error {
	timedOut := fmt.Errorf("its tier's %s timed out after %s", operation, timeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, timedOut)
	defer cancel()
	err := write(ctx)
	if err != nil && errors.Is(context.Cause(ctx), timedOut) {
		return timedOut
	}
	return err
}
