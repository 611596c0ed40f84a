package auth

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestGuessesAreThrottledByAddressAndName(t *testing.T) {
	throttle, now := newThrottle(), time.Now()
	for i := range perName.burst {
		require.ErrorIs(t, throttle.checkAttempt(attempt{peer: fmt.Sprintf("[2001:db8::%d]:1", i), name: "ada"}, now), ErrInvalidCredentials)
	}
	valid := attempt{peer: "[2001:db8::ff]:2", name: "ada", valid: true}
	require.ErrorIs(t, throttle.checkAttempt(valid, now), ErrThrottled)
	require.NoError(t, throttle.checkAttempt(attempt{peer: valid.peer, name: "bob", valid: true}, now))
	require.NoError(t, throttle.checkAttempt(attempt{peer: "192.0.2.1:2", name: "ada", valid: true}, now))
	require.NoError(t, throttle.checkAttempt(valid, now.Add(perName.interval+time.Millisecond)))

	for i := range perAddress.burst {
		require.ErrorIs(t, throttle.checkAttempt(attempt{peer: "192.0.2.2:1", name: fmt.Sprint(i)}, now), ErrInvalidCredentials)
	}
	require.ErrorIs(t, throttle.checkAttempt(attempt{peer: "192.0.2.2:1", name: "new"}, now), ErrThrottled)
}

func TestRepeatedOutdatedSecretCausesNoLockout(t *testing.T) {
	throttle, now := newThrottle(), time.Now()
	for port := range 1000 {
		require.ErrorIs(t, throttle.checkAttempt(attempt{peer: fmt.Sprint("192.0.2.1:", port), secret: "old"}, now), ErrInvalidCredentials)
	}
	require.NoError(t, throttle.checkAttempt(attempt{peer: "192.0.2.1:1", secret: "new", valid: true}, now))
}
