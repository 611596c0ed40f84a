package catalog

import (
	"context"
	"crypto/rand"

	"github.com/larder-cache/larder/internal/token"
)

// Token derives a fleet's token from the catalog's salt and otherSalt, which is stored elsewhere.
// Every process derives the same token, and no single store or backup contains it.
func (s *SessionStore) Token(ctx context.Context, otherSalt string) (string, error) {
	tx := s.newAutocommit(ctx)
	tx.exec(`UPDATE installation SET salt = $1 WHERE salt = ''`, rand.Text())
	salt := queryValue[string](tx, `SELECT salt FROM installation`)
	if tx.err != nil {
		return "", tx.err
	}
	return token.Derive(salt, otherSalt)[:32], nil
}
