package sources

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/larder-cache/larder/internal/fault"
)

const (
	failuresToOpen = 3
	// breakerCooldown is how long an open breaker rejects all calls before it allows one attempt.
	breakerCooldown = 5 * time.Second
	// maxOutageWait is how long callers wait for an outage to end.
	maxOutageWait = 15 * time.Minute
)

// A BreakerSetter is a source that connects to a server through a Breaker.
type BreakerSetter interface {
	// SetBreaker must be called before the source is used.
	SetBreaker(*Breaker)
}

// An Outage is the error of an unreachable source.
type Outage struct {
	Since, LastAttempt time.Time
	// Awaitable is set if this process has reached the source before, and the outage is shorter
	// than maxOutageWait. Otherwise a wrong URL is as likely as an outage.
	Awaitable bool
	Cause     error
}

func (o Outage) Error() string { return o.Cause.Error() }
func (o Outage) Unwrap() error { return o.Cause }

// IsAwaitable reports whether err, or each of the errors that it joins, is an Outage with Awaitable
// set.
func IsAwaitable(err error) bool {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return !slices.ContainsFunc(joined.Unwrap(), func(err error) bool { return !IsAwaitable(err) })
	}
	outage, _ := errors.AsType[Outage](err)
	return outage.Awaitable
}

// A Breaker is a circuit breaker that rejects calls to a source that is down. It counts only
// connection attempts, so a failed statement cannot open it. A nil Breaker allows every call.
type Breaker struct {
	circuit *gobreaker.TwoStepCircuitBreaker[struct{}]

	mu           sync.Mutex
	hasConnected bool
	lastOutage   Outage
	outageEnded  bool // the source has responded since the last outage
}

// NewBreaker returns a closed breaker for the source called name.
func NewBreaker(name string) *Breaker {
	return &Breaker{circuit: gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
		Name:        name,
		Timeout:     breakerCooldown,
		ReadyToTrip: func(counts gobreaker.Counts) bool { return counts.ConsecutiveFailures >= failuresToOpen },
		IsExcluded:  func(err error) bool { return errors.Is(err, errCallerCancelled) },
	})}
}

// IsTransient is an isDown function for Connect: every error that is not permanent is an outage.
func IsTransient(err error) bool { return !fault.IsPermanent(err) }

var errCallerCancelled = errors.New("the caller stopped waiting")

// Connect calls connect unless the breaker is open. isDown distinguishes an outage from a rejection
// by the server, such as for a wrong password.
func (b *Breaker) Connect(ctx context.Context, isDown func(error) bool, connect func() error) error {
	if b == nil {
		return connect()
	}
	done, err := b.circuit.Allow()
	if err != nil {
		return b.newOpenError()
	}
	switch err = connect(); {
	case err != nil && ctx.Err() != nil:
		done(errCallerCancelled)
	case err != nil && isDown(err):
		err = b.recordOutage(err)
		done(err)
	default:
		b.recordResponse()
		done(nil)
	}
	return err
}

// Check fails while the breaker is open, so that callers do not queue for a connection that would
// fail.
func (b *Breaker) Check() error {
	if b == nil || b.circuit.State() != gobreaker.StateOpen {
		return nil
	}
	return b.newOpenError()
}

// CurrentOutage returns the outage that opened the breaker, until an attempt succeeds.
func (b *Breaker) CurrentOutage() (Outage, bool) {
	if b == nil || b.circuit.State() == gobreaker.StateClosed {
		return Outage{}, false
	}
	return b.latestOutage(), true
}

func (b *Breaker) newOpenError() error {
	outage := b.latestOutage()
	outage.Cause = fmt.Errorf("source %s is down, and is tried at most every %s: %w", b.circuit.Name(), breakerCooldown, outage.Cause)
	return outage
}

func (b *Breaker) latestOutage() Outage {
	b.mu.Lock()
	defer b.mu.Unlock()
	outage := b.lastOutage
	outage.Awaitable = b.hasConnected && time.Since(outage.Since) < maxOutageWait
	return outage
}

func (b *Breaker) recordOutage(cause error) Outage {
	b.mu.Lock()
	now := time.Now()
	// After more than maxOutageWait without an attempt, this may be a different outage.
	if b.outageEnded || now.Sub(b.lastOutage.LastAttempt) > maxOutageWait {
		b.lastOutage.Since, b.outageEnded = now, false
	}
	b.lastOutage.LastAttempt, b.lastOutage.Cause = now, cause
	b.mu.Unlock()
	return b.latestOutage()
}

func (b *Breaker) recordResponse() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.hasConnected, b.outageEnded = true, true
}
