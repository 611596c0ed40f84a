package catalog

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/larder-cache/larder/internal/periodic"
	"github.com/larder-cache/larder/internal/quota"
)

// A LeaseStore stores what a process holds only while it is alive: leases, locks and its
// membership in a fleet.
type LeaseStore struct {
	*database
	definitions  *DefinitionStore // synchronized when a lock is acquired
	localMutexes sync.Map         // the in-process mutex of each lock, by lock name
}

const (
	defaultLeaseDuration = 10 * time.Second
	releaseTimeout       = 2 * time.Second
	// expiredCondition gives every lease a grace period after PostgreSQL restarts, since none could
	// be renewed during the outage.
	expiredCondition = `expires_at < $1 AND CAST(extract(epoch FROM pg_postmaster_start_time()) * 1000000 AS bigint) < $1 - $2`
)

// A Lease is one owner's share of a limited number of slots in a shared catalog. It expires, by the
// database's clock, unless Claim is called every RenewInterval. It is not safe for concurrent use.
type Lease struct {
	catalog      *LeaseStore
	name, owner  string
	limit        int
	note         string
	changed      <-chan struct{}
	stopWatching func()
	claimed      bool // the catalog may have a row for it
}

// NewLease returns a lease that holds no slots yet. The caller must close it.
func (s *LeaseStore) NewLease(name string, limit int) *Lease {
	l := &Lease{catalog: s, name: name, owner: rand.Text(), limit: limit}
	l.changed, l.stopWatching = s.Watch(l.topic())
	return l
}

func (l *Lease) topic() string { return "\x00lease " + l.name }

// Changed receives a value when an owner of a lease with the same name has changed its claim.
func (l *Lease) Changed() <-chan struct{} { return l.changed }

// RenewInterval is how often a non-empty claim must be renewed.
func (l *Lease) RenewInterval() time.Duration { return l.catalog.server.leaseDuration / 5 }

// Claim records the slots that the owner holds and requests, and grants what is available. The held
// count is trusted: slots in use count even after the lease has expired.
func (l *Lease) Claim(ctx context.Context, claim quota.Claim) (grant quota.Grant, err error) {
	err = l.transact(ctx, func(tx *transaction, owners leaseOwners) { grant = l.applyClaim(tx, owners, claim) })
	return grant, err
}

// leaseOwners holds the rows of one lease name.
type leaseOwners struct {
	own            leaseRow // zero if there is none
	earlier, later []quota.Claim
	notes          []string // of the other owners
}

type leaseRow struct {
	owner, note string
	quota.Claim
	since int64
}

func isWaiting(c quota.Claim) bool { return c.HighPriority+c.LowPriority > 0 }

func (l *Lease) transact(ctx context.Context, change func(*transaction, leaseOwners)) error {
	l.claimed = true
	return l.catalog.transact(ctx, l.topic(), func(tx *transaction) {
		if tx.exec(`DELETE FROM leases WHERE name = $3 AND `+expiredCondition, tx.now, l.catalog.server.leaseDuration.Microseconds(), l.name) > 0 {
			tx.notifyIDs = append(tx.notifyIDs, l.topic())
		}
		fields := func(l *leaseRow) []any {
			return []any{&l.owner, &l.note, &l.Held, &l.Pinned, &l.HighPriority, &l.LowPriority, &l.since}
		}
		var owners leaseOwners
		for _, row := range queryRows(tx, fields, `SELECT holder, note, held, pinned, urgent, patient, since FROM leases WHERE name = $1 ORDER BY since, holder`, l.name) {
			switch {
			case row.owner == l.owner:
				owners.own = row
				continue
			case isWaiting(owners.own.Claim):
				owners.later = append(owners.later, row.Claim)
			default:
				owners.earlier = append(owners.earlier, row.Claim)
			}
			owners.notes = append(owners.notes, row.note)
		}
		if tx.err == nil {
			change(tx, owners)
		}
	})
}

func (l *Lease) applyClaim(tx *transaction, owners leaseOwners, claim quota.Claim) quota.Grant {
	grant, since := quota.Allocate(l.limit, claim, owners.earlier, owners.later), owners.own.since
	if !isWaiting(owners.own.Claim) || grant.Held > claim.Held {
		since = tx.now
	}
	if grant.Claim != owners.own.Claim {
		tx.notifyIDs = append(tx.notifyIDs, l.topic())
	}
	if grant.Claim == (quota.Claim{}) {
		tx.exec(`DELETE FROM leases WHERE name = $1 AND holder = $2`, l.name, l.owner)
		return grant
	}
	tx.exec(`INSERT INTO leases VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT (name, holder) DO UPDATE
		SET held = $4, pinned = $5, urgent = $6, patient = $7, since = $8, expires_at = $9`,
		l.name, l.owner, l.note, grant.Held, grant.Pinned, grant.HighPriority, grant.LowPriority, since, tx.now+l.catalog.server.leaseDuration.Microseconds())
	return grant
}

// Close releases all the lease's slots. If the catalog is unreachable, the lease expires instead.
func (l *Lease) Close() {
	l.stopWatching()
	if l.claimed {
		ctx, cancel := context.WithTimeout(context.Background(), releaseTimeout)
		defer cancel()
		_, _ = l.Claim(ctx, quota.Claim{})
	}
}

// DeleteExpiredLeases deletes the leases of processes that exited without closing them.
func (s *LeaseStore) DeleteExpiredLeases(ctx context.Context) error {
	if !s.Shared() {
		return nil
	}
	return s.transact(ctx, "lapsed", func(tx *transaction) {
		tx.exec(`DELETE FROM leases WHERE `+expiredCondition, tx.now, s.server.leaseDuration.Microseconds())
	})
}

// A SettingConflictError reports that a fleet's running processes use a different value than this
// one.
type SettingConflictError struct{ FleetValue string }

func (d SettingConflictError) Error() string {
	return "the fleet's running processes use " + d.FleetValue
}

// RegisterSetting records, until unregister is called, that this process uses value for a setting
// that must be the same across the fleet. It returns a SettingConflictError if a running process
// uses another value. isFirst reports that no running process has registered the setting.
func (s *LeaseStore) RegisterSetting(ctx context.Context, setting, value string) (isFirst bool, unregister func(), err error) {
	if !s.Shared() {
		return true, func() {}, nil
	}
	l := s.NewLease("agree "+setting, 0)
	l.note = sanitizeText(value)
	register := func(ctx context.Context) (isFirst bool, err error) {
		err = l.transact(ctx, func(tx *transaction, owners leaseOwners) {
			isFirst = len(owners.notes) == 0
			for _, fleetValue := range owners.notes {
				if fleetValue != l.note {
					tx.err = SettingConflictError{fleetValue}
				}
			}
			l.applyClaim(tx, owners, quota.Claim{Held: 1})
		})
		return isFirst, err
	}
	if isFirst, err = register(ctx); err != nil {
		l.Close()
		return false, nil, err
	}
	return isFirst, l.startRenewal(ctx, func(ctx context.Context) bool {
		_, err := register(ctx)
		return !errors.As(err, &SettingConflictError{})
	}), nil
}

// startRenewal calls renew every RenewInterval until it returns false. release stops the renewal
// and closes the lease.
func (l *Lease) startRenewal(ctx context.Context, renew func(context.Context) bool) (release func()) {
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer l.Close()
		for held := true; held && periodic.Sleep(ctx, l.RenewInterval()) == nil; {
			held = renew(ctx)
		}
	}()
	return func() {
		stop()
		// An unresponsive catalog must not block the caller.
		select {
		case <-done:
		case <-time.After(releaseTimeout):
		}
	}
}
