package periodic_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/internal/periodic"
)

func TestFailureIsLoggedOnceAndDisablesWake(t *testing.T) {
	var log strings.Builder
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))

	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		alwaysReady := make(chan struct{})
		close(alwaysReady)
		outcomes := []error{nil, errors.New("first"), errors.New("second"), nil, errors.New("third"), errors.New("at the end")}
		var minutes []int
		start := time.Now()
		periodic.Loop{Interval: time.Minute, Wake: alwaysReady, FailureMessage: "it failed"}.Run(ctx, func(context.Context) error {
			if minutes = append(minutes, int(time.Since(start).Minutes())); len(minutes) == len(outcomes) {
				stop()
			}
			return outcomes[len(minutes)-1]
		})
		require.Equal(t, []int{0, 0, 1, 2, 2, 3}, minutes)
	})
	require.Equal(t, 2, strings.Count(log.String(), "it failed"))
	require.Contains(t, log.String(), "error=first")
	require.Contains(t, log.String(), "error=third")
}
