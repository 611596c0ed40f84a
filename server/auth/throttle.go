package auth

import (
	"errors"
	"hash/maphash"
	"net/netip"
	"sync"
	"time"

	"github.com/maypok86/otter/v2"
	"golang.org/x/time/rate"
)

// Authentication errors. Neither reveals whether a name exists.
var (
	ErrInvalidCredentials = errors.New("the name, password or token is wrong")
	ErrThrottled          = errors.New("too many failed sign-ins from this address; wait a minute and try again")
)

// A failureLimit is a token bucket of failed attempts: its size and its refill interval.
type failureLimit struct {
	burst    int
	interval time.Duration
}

var (
	// perName applies to one name from one address. All tokens count as one name.
	perName    = failureLimit{10, 6 * time.Second}
	perAddress = failureLimit{100, time.Second}
)

// maxThrottleEntries bounds the number of tracked addresses and names.
const maxThrottleEntries = 100_000

// A throttle rate-limits failed sign-ins. No limit is keyed by name alone, which would let an
// attacker lock a user out from any address.
type throttle struct {
	mu       sync.Mutex
	seed     maphash.Seed
	failures *otter.Cache[uint64, *rate.Limiter]
	// seen holds the invalid secrets that were already counted. A client that repeats an outdated
	// secret is not guessing, and must not lock out other clients at its address.
	seen *otter.Cache[uint64, struct{}]
}

func newThrottle() *throttle {
	return &throttle{
		seed:     maphash.MakeSeed(),
		failures: otter.Must(&otter.Options[uint64, *rate.Limiter]{MaximumSize: maxThrottleEntries}),
		seen:     otter.Must(&otter.Options[uint64, struct{}]{MaximumSize: maxThrottleEntries}),
	}
}

// An attempt is a sign-in whose secret has been checked.
type attempt struct {
	peer   string // as host:port
	name   string
	secret string // the secret, if the frontend received it
	valid  bool
}

// checkAttempt rejects even a valid secret once a limit is exceeded; otherwise guessing could
// continue at full speed.
func (t *throttle) checkAttempt(a attempt, now time.Time) error {
	a.peer = peerNetwork(a.peer)
	keys := [2]uint64{maphash.Comparable(t.seed, [2]string{a.peer, a.name}), maphash.String(t.seed, a.peer)}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, key := range keys {
		if limiter, ok := t.failures.GetIfPresent(key); ok && limiter.TokensAt(now) < 1 {
			return ErrThrottled
		}
	}
	if a.valid {
		return nil
	}
	if _, first := t.seen.SetIfAbsent(maphash.Comparable(t.seed, a), struct{}{}); a.secret != "" && !first {
		return ErrInvalidCredentials
	}
	for i, limit := range [2]failureLimit{perName, perAddress} {
		limiter, _ := t.failures.SetIfAbsent(keys[i], rate.NewLimiter(rate.Every(limit.interval), limit.burst))
		limiter.AllowN(now, 1)
	}
	return ErrInvalidCredentials
}

// peerNetwork returns the throttling key of peer. An IPv6 /64 counts as one address, since one
// client often controls all of it.
func peerNetwork(peer string) string {
	parsed, err := netip.ParseAddrPort(peer)
	if err != nil {
		return peer
	}
	address := parsed.Addr().Unmap().WithZone("")
	if address.Is6() {
		address = netip.PrefixFrom(address, 64).Masked().Addr()
	}
	return address.String()
}
