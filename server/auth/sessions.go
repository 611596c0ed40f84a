package auth

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/internal/token"
)

// SessionLifetime is how long a browser stays signed in.
const SessionLifetime = 12 * time.Hour

// Sessions manages browser sessions. They are stored in the catalog, so they are valid on every
// coordinator of an installation, but only the browser has a session's secret.
type Sessions struct{ users *Users }

// Sessions returns the sessions of these users.
func (u *Users) Sessions() *Sessions { return &Sessions{u} }

// Scope distinguishes this installation's sessions from those of another on the same host.
func (s *Sessions) Scope() string {
	return token.Derive(s.users.catalog.Installation(), "sessions")[:8]
}

// LinkKey returns the key of the owner's sign-in link. No other frontend accepts it.
func (s *Sessions) LinkKey() string { return token.Derive(s.users.token, "console link")[:32] }

// Create starts a session for an authenticated user and returns its secret.
func (s *Sessions) Create(ctx context.Context, user string) (string, error) {
	secret := rand.Text()
	session := catalog.Session{ID: deriveSessionID(secret), User: user, Proof: s.deriveProof(ctx, secret, user)}
	return secret, s.users.catalog.Sessions.Add(ctx, session, SessionLifetime)
}

// LookupUser returns the user of the session identified by secret. A session ends when its user is
// removed or the user's password or token changes.
func (s *Sessions) LookupUser(ctx context.Context, secret string) (user string, ok bool, err error) {
	session, ok, err := s.users.catalog.Sessions.Get(ctx, deriveSessionID(secret))
	if !ok {
		return "", false, err
	}
	if !token.Equal(session.Proof, s.deriveProof(ctx, secret, session.User)) {
		return "", false, s.Delete(ctx, secret)
	}
	return session.User, true, nil
}

// Delete ends the session identified by secret.
func (s *Sessions) Delete(ctx context.Context, secret string) error {
	return s.users.catalog.Sessions.End(ctx, deriveSessionID(secret))
}

func deriveSessionID(secret string) string { return token.Derive(secret, "id") }

// deriveProof hashes the user's credentials with the session's secret, so that passwords cannot be
// brute-forced from the catalog. The result is empty if user does not exist.
func (s *Sessions) deriveProof(ctx context.Context, secret, user string) string {
	if user == "" {
		return token.Derive(secret, "owner\x00"+s.users.token)
	}
	definition, exists := s.users.loadUsers(ctx)[user]
	if !exists {
		return ""
	}
	return token.Derive(secret, "user\x00"+s.users.expandSecret(user, definition.Password)+"\x00"+s.users.expandSecret(user, definition.Token))
}
