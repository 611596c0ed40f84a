package catalog

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// allDefinitions is the name that represents the definitions in the changes table.
const allDefinitions = ""

// mirror tracks which stored revision the in-memory definitions and materializations reflect.
type mirror struct {
	writeMutex        *semaphore.Weighted // held to modify them; readers never acquire it
	revision          int64
	syncsStarted      atomic.Int64 // counts the Sync calls that have queried the database
	lastCompletedSync int64        // the sequence number of the last one that succeeded

	mu      sync.Mutex
	changed chan struct{}
}

// Changed returns a channel that is closed at the next change to the definitions or a
// materialization, by any process. Call it before reading them.
func (s *DefinitionStore) Changed() <-chan struct{} {
	s.mirror.mu.Lock()
	defer s.mirror.mu.Unlock()
	if s.mirror.changed == nil {
		s.mirror.changed = make(chan struct{})
	}
	return s.mirror.changed
}

func (m *mirror) notifyChanged() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.changed != nil {
		close(m.changed)
		m.changed = nil
	}
}

// Sync makes Current and Materializations reflect everything that any process had committed
// before the call. Without it they are updated asynchronously, after a short delay. On SQLite it is
// a no-op.
func (s *DefinitionStore) Sync(ctx context.Context) error {
	if !s.Shared() {
		return nil
	}
	startedBefore := s.mirror.syncsStarted.Load()
	if err := s.mirror.writeMutex.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.mirror.writeMutex.Release(1)
	if s.mirror.lastCompletedSync > startedBefore {
		return nil // Another caller has synced since this call began.
	}
	tx, sequence := s.newAutocommit(ctx), s.mirror.syncsStarted.Add(1)
	if s.loadChanges(tx); tx.err == nil {
		s.mirror.lastCompletedSync = sequence
	}
	return tx.err
}

// loadChanges reads the changes of other processes. The caller must hold mirror.writeMutex.
func (s *DefinitionStore) loadChanges(tx *transaction) {
	type change struct {
		name     string
		revision int64
	}
	changes := queryRows(tx, func(c *change) []any { return []any{&c.name, &c.revision} },
		`SELECT name, revision FROM changes WHERE revision > $1 ORDER BY revision`, s.mirror.revision)
	if len(changes) == 0 {
		return
	}
	materializations := tx.queryMaterializations(`dataset IN (SELECT name FROM changes WHERE revision > $1)`, s.mirror.revision)
	for _, changed := range changes {
		if changed.name == allDefinitions {
			s.loadDefinitions(tx)
		} else if tx.err == nil {
			s.materializations.set(changed.name, materializations[changed.name])
		}
	}
	if tx.err == nil {
		s.mirror.revision = changes[len(changes)-1].revision
	}
	s.mirror.notifyChanged()
}

// reload reads all definitions and materializations, regardless of the in-memory revision.
func (s *DefinitionStore) reload(ctx context.Context) error {
	if err := s.mirror.writeMutex.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.mirror.writeMutex.Release(1)
	tx := s.newAutocommit(ctx)
	revision := queryValue[int64](tx, `SELECT coalesce(max(revision), 0) FROM changes`)
	materializations := tx.queryMaterializations(`true`)
	if s.loadDefinitions(tx); tx.err == nil {
		s.materializations.setAll(materializations)
		s.mirror.revision = revision
		s.mirror.notifyChanged()
	}
	return tx.err
}

// writeMirrored runs change on up-to-date definitions and materializations. After the commit it
// calls publish to update the in-memory state.
func (s *DefinitionStore) writeMirrored(ctx context.Context, change func(*transaction), publish func()) error {
	if err := s.mirror.writeMutex.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.mirror.writeMutex.Release(1)
	err := s.transact(ctx, mirrorLock, func(tx *transaction) {
		if s.Shared() {
			s.loadChanges(tx)
		}
		if tx.err == nil {
			change(tx)
		}
	})
	if err == nil {
		publish()
		s.mirror.notifyChanged()
	}
	return err
}

// markChanged makes other processes reload the materializations of the dataset name, or the
// definitions if name is allDefinitions.
func (s *DefinitionStore) markChanged(tx *transaction, name string) {
	if !s.Shared() {
		return
	}
	// Using the clock makes revisions increase even after the database is restored from a backup.
	tx.exec(`INSERT INTO changes (name, revision) SELECT $1, greatest(max(revision) + 1, $2) FROM changes
		ON CONFLICT (name) DO UPDATE SET revision = excluded.revision`, name, tx.now)
	tx.notifyIDs = append(tx.notifyIDs, anyChange)
}
