package catalog

import (
	"context"

	"github.com/larder-cache/larder/model"
)

// An OutboxEntry is a finished run or job whose event has not been published yet.
type OutboxEntry struct {
	Seq  int64
	Kind model.EventKind
	ID   string
}

func (tx *transaction) addToOutbox(kind model.EventKind, id string) {
	tx.exec(`INSERT INTO outbox (kind, id) VALUES ($1, $2)`, kind, id)
	tx.notifyIDs = append(tx.notifyIDs, id, AnyEvent)
}

// Outbox returns up to limit unpublished entries, oldest first.
func (s *RunStore) Outbox(ctx context.Context, limit int) ([]OutboxEntry, error) {
	tx := s.newAutocommit(ctx)
	entries := queryRows(tx, func(e *OutboxEntry) []any { return []any{&e.Seq, &e.Kind, &e.ID} },
		`SELECT seq, kind, id FROM outbox ORDER BY seq LIMIT $1`, limit)
	return entries, tx.err
}

// MarkPublished deletes the outbox entries up to and including seq.
func (s *RunStore) MarkPublished(ctx context.Context, seq int64) error {
	return s.writeHistory(ctx, func(tx *transaction) { tx.exec(`DELETE FROM outbox WHERE seq <= $1`, seq) })
}
