package catalog

import (
	"context"
	"time"
)

// A SessionStore stores console sessions, and the secret of a fleet's owner token.
type SessionStore struct{ *database }

// maxSessionsPerUser bounds the table: adding a session beyond it deletes the user's oldest.
const maxSessionsPerUser = 100

// A Session is a browser that is signed in to the console.
type Session struct {
	ID    string
	User  string // empty for the owner
	Proof string // derived from the credential used to sign in
}

// Add stores s for lifetime, and deletes expired sessions.
func (s *SessionStore) Add(ctx context.Context, session Session, lifetime time.Duration) error {
	return s.writeHistory(ctx, func(tx *transaction) {
		tx.exec(`INSERT INTO sessions (id, user_name, proof, expires_at) VALUES ($1, $2, $3, $4)`,
			session.ID, session.User, session.Proof, tx.now+lifetime.Microseconds())
		tx.exec(`DELETE FROM sessions WHERE expires_at <= $1 OR (user_name = $2 AND id NOT IN (
			SELECT id FROM sessions WHERE user_name = $2 ORDER BY expires_at DESC LIMIT $3))`, tx.now, session.User, maxSessionsPerUser)
	})
}

// Get returns the session with the given id, unless it has expired or been deleted.
func (s *SessionStore) Get(ctx context.Context, id string) (Session, bool, error) {
	tx := s.newAutocommit(ctx)
	fields := func(s *Session) []any { return []any{&s.ID, &s.User, &s.Proof} }
	session, ok := firstItem(queryRows(tx, fields, `SELECT id, user_name, proof FROM sessions WHERE id = $1 AND expires_at > $2`, id, tx.now))
	return session, ok, tx.err
}

// End deletes a session.
func (s *SessionStore) End(ctx context.Context, id string) error {
	return s.writeHistory(ctx, func(tx *transaction) { tx.exec(`DELETE FROM sessions WHERE id = $1`, id) })
}
