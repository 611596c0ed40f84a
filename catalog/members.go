package catalog

import (
	"context"
	"errors"
	"time"
)

const (
	// HeartbeatInterval is how often a member reports that it is alive.
	HeartbeatInterval = time.Second
	// A member with no heartbeat for this long is assigned no work.
	heartbeatTimeout = 6 * HeartbeatInterval
	// A member with no heartbeat stays listed for this long. A primary stays listed indefinitely.
	memberRetention = 10 * time.Minute
)

// ErrReplaced is returned to a serving node when another process has joined with its data
// directory.
var ErrReplaced = errors.New("another server has joined the fleet with a copy of this data directory, and has replaced this one; " +
	"stop this server, and start it on an empty --data-dir")

// A Member is one process of a fleet: a serving node or a worker.
type Member struct {
	ID    string `json:"id"` // new at each start
	Store string `json:"store"`
	Host  string `json:"host"`

	Node    string `json:"node,omitempty"`
	Address string `json:"address,omitempty"`
	// LaggingCaches counts the caches that a replica lacks or has in an older version.
	LaggingCaches int `json:"behind,omitempty"`
	// LagSeconds is how long LaggingCaches has been above zero.
	LagSeconds int `json:"behind_seconds,omitempty"`

	Queues []string `json:"queues,omitempty"`
	Slots  int      `json:"slots,omitempty"` // how many chunks a worker reads at once

	// The catalog sets these fields.
	Primary bool       `json:"primary,omitempty"`
	Alive   bool       `json:"alive"`
	SeenAt  *time.Time `json:"seen_at,omitempty"`
}

// Role is primary, replica or worker.
func (m Member) Role() string {
	switch {
	case m.Primary:
		return "primary"
	case m.Node != "":
		return "replica"
	}
	return "worker"
}

// Join adds m, replacing any member with the same store. m becomes its node's primary if it is the
// node's first member or promote is set. After a promotion, promotionPending stays true until
// CompletePromotion is called. Only a shared catalog has members.
func (s *LeaseStore) Join(ctx context.Context, m Member, promote bool) (primary, promotionPending bool, err error) {
	err = s.transact(ctx, membersLock, func(tx *transaction) {
		tx.exec(`DELETE FROM members WHERE store = $1 OR seen_at < $2 AND store NOT IN (SELECT store FROM primaries)`,
			m.Store, tx.now-memberRetention.Microseconds())
		tx.exec(`INSERT INTO members (store, id, member, seen_at) VALUES ($1, $2, $3, $4)`, m.Store, m.ID, tx.encodeJSON(m), tx.now)
		if m.Node == "" {
			return
		}
		tx.exec(`INSERT INTO primaries (node, store, settled) VALUES ($1, $2, true)
			ON CONFLICT (node) DO UPDATE SET store = $2, settled = false WHERE $3 AND primaries.store <> $2`, m.Node, m.Store, promote)
		promotionComplete := queryColumn[bool](tx, `SELECT settled FROM primaries WHERE node = $1 AND store = $2`, m.Node, m.Store)
		primary, promotionPending = len(promotionComplete) > 0, len(promotionComplete) > 0 && !promotionComplete[0]
	})
	return primary, promotionPending, err
}

// CompletePromotion records that a promoted primary has started new version sequences for its
// caches.
func (s *LeaseStore) CompletePromotion(ctx context.Context, m Member) error {
	return s.transact(ctx, membersLock, func(tx *transaction) {
		tx.exec(`UPDATE primaries SET settled = true WHERE node = $1 AND store = $2`, m.Node, m.Store)
	})
}

// Heartbeat records that m is alive, and reports whether it is its node's primary. It takes no
// lock, so that a stalled process cannot block the heartbeats of others.
func (s *LeaseStore) Heartbeat(ctx context.Context, m Member) (primary bool, err error) {
	tx := s.newAutocommit(ctx)
	primary, ok := firstItem(queryColumn[bool](tx, `INSERT INTO members (store, id, member, seen_at) VALUES ($1, $2, $3, `+serverClock+`)
		ON CONFLICT (store) DO UPDATE SET member = excluded.member, seen_at = excluded.seen_at WHERE members.id = excluded.id
		RETURNING EXISTS (SELECT 1 FROM primaries WHERE node = $4 AND store = $1)`, m.Store, m.ID, tx.encodeJSON(m), m.Node))
	if tx.err == nil && !ok {
		return false, ErrReplaced
	}
	return primary, tx.err
}

// Leave takes m out of service immediately. A primary stays listed.
func (s *LeaseStore) Leave(ctx context.Context, m Member) error {
	return s.transact(ctx, membersLock, func(tx *transaction) {
		tx.exec(`DELETE FROM members WHERE id = $1 AND store NOT IN (SELECT store FROM primaries)`, m.ID)
		tx.exec(`UPDATE members SET seen_at = $2 WHERE id = $1`, m.ID, tx.now-heartbeatTimeout.Microseconds())
	})
}

// Members lists the fleet's processes, including those whose heartbeats stopped recently.
func (s *LeaseStore) Members(ctx context.Context) ([]Member, error) {
	tx := s.newAutocommit(ctx)
	fields := func(m *Member) []any { return []any{jsonColumn{m}, timeColumn{&m.SeenAt}, &m.Alive, &m.Primary} }
	members := queryRows(tx, fields, `SELECT member, seen_at, seen_at > `+serverClock+` - $1,
		EXISTS (SELECT 1 FROM primaries p WHERE p.store = m.store AND p.node = CAST(member AS json) ->> 'node')
		FROM members m ORDER BY store`, heartbeatTimeout.Microseconds())
	return members, tx.err
}
