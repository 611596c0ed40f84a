package sources

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/internal/fault"
)

var errNoRoute = errors.New("no route")

// A fakeServer counts the attempts that reach it through a breaker.
type fakeServer struct {
	*Breaker
	attempts int
}

func (s *fakeServer) attemptConnect(ctx context.Context, result error) error {
	return s.Connect(ctx, IsTransient, func() error {
		s.attempts++
		return result
	})
}

func isAwaitableOutage(err error) bool {
	outage, _ := errors.AsType[Outage](err)
	return outage.Awaitable
}

func TestOpenBreakerAllowsOneAttemptAfterEachCooldown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &fakeServer{Breaker: NewBreaker("shop")}
		require.NoError(t, s.attemptConnect(t.Context(), nil))
		for range 600 {
			require.True(t, isAwaitableOutage(s.attemptConnect(t.Context(), errNoRoute)))
			time.Sleep(100 * time.Millisecond)
		}
		require.Equal(t, 1+failuresToOpen+11, s.attempts)
		require.EqualError(t, s.Check(), "source shop is down, and is tried at most every 5s: no route")

		time.Sleep(breakerCooldown)
		_, open := s.CurrentOutage()
		require.True(t, open, "only a successful attempt closes it")
		require.NoError(t, s.attemptConnect(t.Context(), nil))
		_, open = s.CurrentOutage()
		require.False(t, open)
	})
}

func TestOnlyARecentOutageOfAPreviouslyReachedSourceIsAwaitable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &fakeServer{Breaker: NewBreaker("shop")}
		require.False(t, isAwaitableOutage(s.attemptConnect(t.Context(), errNoRoute)))
		require.NoError(t, s.attemptConnect(t.Context(), nil))
		for minute := range 30 {
			require.Equal(t, minute < 15, isAwaitableOutage(s.attemptConnect(t.Context(), errNoRoute)), minute)
			time.Sleep(time.Minute)
		}
		time.Sleep(24 * time.Hour)
		require.True(t, isAwaitableOutage(s.attemptConnect(t.Context(), errNoRoute)), "it may have been up in between")
	})
}

func TestRejectionsAndCancelledCallersLeaveTheBreakerClosed(t *testing.T) {
	s := &fakeServer{Breaker: NewBreaker("shop")}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for range 10 {
		require.Equal(t, context.Canceled, s.attemptConnect(cancelled, context.Canceled))
	}
	for range 10 {
		require.EqualError(t, s.attemptConnect(t.Context(), fault.Permanentf("wrong password")), "wrong password")
	}
	require.Equal(t, 20, s.attempts)
}
