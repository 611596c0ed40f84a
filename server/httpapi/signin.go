package httpapi

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/server/auth"
)

type principalKey struct{}

// callerPrincipal returns the principal that requireCredential authenticated, or else one without
// permissions.
func callerPrincipal(ctx context.Context) authz.Principal {
	principal, _ := ctx.Value(principalKey{}).(authz.Principal)
	return principal
}

func authenticate(r *http.Request, users *auth.Users) (user string, err error) {
	if name, password, basic := r.BasicAuth(); basic {
		return users.AuthenticatePassword(r.Context(), r.RemoteAddr, name, password)
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return "", auth.ErrInvalidCredentials
	}
	return users.AuthenticateToken(r.Context(), r.RemoteAddr, token)
}

// CommandAgent is the User-Agent prefix of the larder command.
const CommandAgent = "larder/"

func callerFrontend(r *http.Request) catalog.Frontend {
	if strings.HasPrefix(r.UserAgent(), CommandAgent) {
		return catalog.ByCommand
	}
	return catalog.ByHTTP
}

// requireCredential rejects requests without a valid credential.
func requireCredential(users *auth.Users, next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		user, err := authenticate(r, users)
		if errors.Is(err, auth.ErrThrottled) {
			w.Header().Set("Retry-After", "60")
			writeProblem(w, newProblem(http.StatusTooManyRequests, err.Error()))
			return
		} else if err != nil {
			// A Basic challenge would make a browser store the password and attach it to cross-site
			// requests.
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeProblem(w, newProblem(http.StatusUnauthorized, "the token is missing or wrong; the right one is in the server's server.json"))
			return
		}
		principal := auth.PrincipalOf(user)
		ctx := authz.WithCaller(r.Context(), callerFrontend(r), principal)
		next.ServeHTTP(w, r.WithContext(context.WithValue(ctx, principalKey{}, principal)))
	}
}
