// Package token verifies the secret that authenticates clients to a server's frontends.
package token

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"strings"
)

// Equal compares sent with secret in constant time. An empty secret matches nothing.
func Equal(sent, secret string) bool {
	return secret != "" && subtle.ConstantTimeCompare([]byte(sent), []byte(secret)) == 1
}

// MatchesBearer reports whether header, the value of an Authorization header, has secret as its
// bearer token.
func MatchesBearer(header, secret string) bool {
	scheme, sent, _ := strings.Cut(header, " ")
	return strings.EqualFold(scheme, "Bearer") && Equal(sent, secret)
}

// Derive derives a secret for purpose. The original secret cannot be recovered from it.
func Derive(secret, purpose string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(purpose))
	return hex.EncodeToString(mac.Sum(nil))
}
