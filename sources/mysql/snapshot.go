package mysql

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
)

const monitorInterval = time.Second

var (
	errSnapshotEnded    = errors.New("the snapshot has ended, or another worker holds it")
	errBlockedMigration = errors.New("the read was aborted to unblock a migration that was waiting for the table")
)

// A snapshot is one or more transactions that see the same rows. No other process can join them, so
// it has a single chunk, whose ranges Read distributes among the sessions.
type snapshot struct {
	*relation
	pool         *pool
	ranges       []string      // conditions, in key order, that partition the rows
	idleSessions chan *session // its capacity is the number of the snapshot's sessions

	lifetime context.Context
	cancel   context.CancelCauseFunc
	lost     chan struct{}
	done     chan struct{}
}

// Split opens a snapshot with one chunk, which up to maxChunks connections will read.
func (s *Source) Split(ctx context.Context, q sources.Query, maxChunks int) (*sources.Snapshot, error) {
	first, err := s.pool.acquire(ctx)
	if err != nil {
		return nil, err
	}
	snap := &snapshot{pool: s.pool, ranges: []string{"true"}, lost: make(chan struct{}), done: make(chan struct{})}
	sessions := []*session{first}
	description, err := s.beginSnapshot(ctx, snap, &sessions, q, maxChunks)
	snap.idleSessions = make(chan *session, len(sessions))
	for _, c := range sessions {
		snap.idleSessions <- c
	}
	if err != nil {
		snap.rollBack()
		return nil, err
	}
	snap.lifetime, snap.cancel = context.WithCancelCause(context.Background())
	go snap.monitor()

	id := rand.Text()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.snapshots[id] = snap
	return &sources.Snapshot{
		Schema: description.Schema, Rows: description.Rows, Lost: snap.lost,
		Chunks: []sources.Chunk{{Query: q, Snapshot: id}},
		Close: func() {
			s.mu.Lock()
			delete(s.snapshots, id)
			s.mu.Unlock()
			snap.close()
		},
	}, nil
}

// beginSnapshot appends the sessions that it acquires to sessions, even if it fails.
func (s *Source) beginSnapshot(ctx context.Context, snap *snapshot, sessions *[]*session, q sources.Query, maxChunks int) (d sources.Description, err error) {
	first := (*sessions)[0]
	if snap.relation, err = s.resolveRelation(ctx, first, q); err != nil {
		return d, err
	}
	if d, err = snap.describe(q); err != nil {
		return d, err
	}
	if !q.Filter.IsZero() || q.Keys != nil || q.Limit > 0 || q.Where != "" {
		d.Rows = -1
	}
	isParallel := false
	if maxChunks > 1 && snap.isSplittable(q) {
		if isParallel, err = snap.beginParallel(ctx, sessions, maxChunks); err != nil {
			return d, err
		}
	}
	if !isParallel {
		if err := snap.beginTransaction(ctx, first); err != nil {
			return d, err
		}
	}
	return d, snap.resolveDecimals(ctx, first, q, d.Schema)
}

// beginTransaction starts a transaction, and acquires the metadata lock that blocks TRUNCATE and
// ALTER until it ends. A table is locked before reading its first row creates the read view.
func (r *relation) beginTransaction(ctx context.Context, c *session) error {
	start, limit := "start transaction", "1"
	if r.table == nil || r.table.View {
		start, limit = "start transaction with consistent snapshot", "0"
	}
	if err := c.setZone(ctx, r.zone); err != nil {
		return err
	}
	if err := c.exec(ctx, "set "+formatTimeouts(lockTimeout, stallTimeout), start); err != nil {
		return err
	}
	_, err := c.queryRows(ctx, "select 1 from "+r.from+" limit "+limit)
	return err
}

// resolveDecimals sets the precision and scale of each unconstrained decimal in schema from its
// values.
func (r *relation) resolveDecimals(ctx context.Context, c *session, q sources.Query, schema parts.Schema) error {
	for i, column := range schema {
		if column.Type.Kind != parts.Decimal || column.Type.Precision > 0 {
			continue
		}
		selections, err := r.fromClauses(q)
		if err != nil {
			return err
		}
		integerDigits, scale := 0, 0
		for _, selection := range selections {
			row, err := c.queryRow(ctx, fmt.Sprintf("select length(nullif(truncate(max(abs(%s)), 0), 0)), "+
				"max(length(trim(trailing '0' from substring_index(%[1]s, '.', -1))))", quoteName(column.Name))+selection)
			if err != nil {
				return err
			}
			before, _ := strconv.Atoi(row[0]) // NULL means 0 digits
			after, _ := strconv.Atoi(row[1])
			integerDigits, scale = max(integerDigits, before), max(scale, after)
		}
		if integerDigits+scale > parts.MaxPrecision {
			return fault.Permanentf("column %q: its values need %d digits, and a decimal holds %d; select cast(%s as char) in the mapping's sql",
				column.Name, integerDigits+scale, parts.MaxPrecision, quoteName(column.Name))
		}
		schema[i].Type.Precision, schema[i].Type.Scale = max(integerDigits+scale, parts.MaxIntPrecision), scale
	}
	return nil
}

func (s *snapshot) close() {
	s.cancel(errSnapshotEnded)
	<-s.done
}

// monitor pings the snapshot's sessions until it ends, and then releases them.
func (s *snapshot) monitor() {
	defer close(s.done)
	ticker := time.NewTicker(monitorInterval)
	defer ticker.Stop()
	for s.lifetime.Err() == nil {
		select {
		case <-s.lifetime.Done():
		case <-ticker.C:
			s.checkSessions()
		}
	}
	// The reader reports a permanent error: closing Lost would trigger a retry.
	if cause := context.Cause(s.lifetime); !errors.Is(cause, errSnapshotEnded) && !fault.IsPermanent(cause) {
		close(s.lost)
	}
	s.rollBack()
}

func (s *snapshot) checkSessions() {
	for range cap(s.idleSessions) {
		select {
		case c := <-s.idleSessions:
			if err := c.exec(s.lifetime, "do 0"); err != nil {
				s.cancel(err)
			}
			s.idleSessions <- c
		default:
		}
	}
	if s.pool.hasWaitingMigration(s.lifetime, "select 1 from "+s.from+" where "+s.where) {
		s.cancel(errBlockedMigration)
	}
}

func (s *snapshot) rollBack() {
	for range cap(s.idleSessions) {
		s.pool.endTransaction(<-s.idleSessions)
	}
}

func (p *pool) endTransaction(c *session) {
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	if c.exec(ctx, "rollback", "set "+defaultTimeouts) != nil {
		c.Close()
	}
	p.release(c)
}
