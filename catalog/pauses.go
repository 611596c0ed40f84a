package catalog

import "context"

// SetPaused sets whether automatic starts of the named job or cache are suspended.
func (s *JobStore) SetPaused(ctx context.Context, name string, paused bool) error {
	return s.writeHistory(ctx, func(tx *transaction) {
		if paused {
			tx.exec(`INSERT INTO pauses VALUES ($1) ON CONFLICT DO NOTHING`, name)
		} else {
			tx.exec(`DELETE FROM pauses WHERE name = $1`, name)
		}
	})
}

// Paused returns the names of the paused jobs and caches.
func (s *JobStore) Paused(ctx context.Context) (map[string]bool, error) {
	tx, paused := s.newAutocommit(ctx), map[string]bool{}
	for _, name := range queryColumn[string](tx, `SELECT name FROM pauses`) {
		paused[name] = true
	}
	return paused, tx.err
}
