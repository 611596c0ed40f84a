// Package auth authenticates callers for every frontend. A caller is either the owner, who has the
// server's token, or a user in the definitions.
package auth

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/internal/token"
	"github.com/larder-cache/larder/model"
)

// Users checks credentials against the current definitions on each call. Its methods represent the
// owner as the empty string, as query.Request does.
type Users struct {
	catalog  *catalog.Catalog
	token    string
	warned   sync.Map // secret references that failed to expand
	throttle *throttle
}

// New returns the users of an installation whose owner has this token.
func New(catalogStore *catalog.Catalog, token string) *Users {
	return &Users{catalog: catalogStore, token: token, throttle: newThrottle()}
}

// LookupPassword returns the user that name identifies and their password, or their token if they
// have no password. The password is empty if name cannot sign in.
func (u *Users) LookupPassword(ctx context.Context, name string) (user, password string) {
	if name == model.Owner {
		return "", u.token
	}
	definition := u.loadUsers(ctx)[name]
	if definition.Password == "" {
		return name, u.expandSecret(name, definition.Token)
	}
	return name, u.expandSecret(name, definition.Password)
}

// AuthenticatePassword checks a name and password sent by peer, a host:port. As with every
// Authenticate method, the error is ErrInvalidCredentials or ErrThrottled.
func (u *Users) AuthenticatePassword(ctx context.Context, peer, name, secret string) (user string, err error) {
	user, password := u.LookupPassword(ctx, name)
	return user, u.checkAttempt(attempt{peer, name, secret, token.Equal(secret, password)}, name == model.Owner)
}

// AuthenticatePasswordOrToken accepts a token alone, or a name with its password or token.
func (u *Users) AuthenticatePasswordOrToken(ctx context.Context, peer, name, secret string) (user string, err error) {
	if name == "" {
		return u.AuthenticateToken(ctx, peer, secret)
	}
	user, password := u.LookupPassword(ctx, name)
	tokenUser, tokenValid := u.findUserByToken(ctx, secret)
	return user, u.checkAttempt(attempt{peer, name, secret, token.Equal(secret, password) || tokenValid && tokenUser == user}, name == model.Owner)
}

// AuthenticateProof records whether peer proved that it knows the password that LookupPassword
// returned for name.
func (u *Users) AuthenticateProof(peer, name string, proved bool) error {
	return u.checkAttempt(attempt{peer: peer, name: name, valid: proved}, name == model.Owner)
}

// minRandomTokenLength is the length from which the owner's token is assumed to be random.
const minRandomTokenLength = 26

// checkAttempt applies the throttle. A valid owner credential bypasses it, unless the token is
// shorter than minRandomTokenLength.
func (u *Users) checkAttempt(a attempt, asOwner bool) error {
	if a.valid && asOwner && len(u.token) >= minRandomTokenLength {
		return nil
	}
	return u.throttle.checkAttempt(a, time.Now())
}

// AuthenticateToken returns the user whose token was sent. A token shared by several users is
// rejected.
func (u *Users) AuthenticateToken(ctx context.Context, peer, secret string) (user string, err error) {
	if secret == "" {
		return "", ErrInvalidCredentials
	}
	user, tokenValid := u.findUserByToken(ctx, secret)
	return user, u.checkAttempt(attempt{peer: peer, secret: secret, valid: tokenValid}, user == "")
}

func (u *Users) findUserByToken(ctx context.Context, secret string) (user string, ok bool) {
	if token.Equal(secret, u.token) {
		return "", true
	}
	matchCount := 0
	for name, definition := range u.loadUsers(ctx) {
		if token.Equal(secret, u.expandSecret(name, definition.Token)) {
			user = name
			matchCount++
		}
	}
	return user, matchCount == 1
}

func (u *Users) loadUsers(ctx context.Context) map[string]model.User {
	defs, err := u.catalog.Definitions.Current(ctx)
	if err != nil {
		slog.Error("no user can sign in", "error", err)
		return nil
	}
	return defs.Users
}

// expandSecret resolves reference. It logs a failure instead of returning it, since the client must
// not learn the reason.
func (u *Users) expandSecret(user, reference string) string {
	secret, err := u.catalog.Definitions.Expand(reference)
	if err != nil {
		if _, alreadyWarned := u.warned.LoadOrStore(reference, true); !alreadyWarned {
			slog.Warn("a user cannot sign in", "user", user, "error", err)
		}
		return ""
	}
	return secret
}

// PrincipalOf returns the principal of a user that Users or Sessions has authenticated.
func PrincipalOf(user string) authz.Principal {
	if user == "" {
		return authz.Owner()
	}
	return authz.User(user)
}
