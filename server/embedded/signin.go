package embedded

import (
	"net/http"
	"net/url"
	"path"

	"github.com/larder-cache/larder/internal/token"
)

// UICookie returns the session cookie for the UI of the server whose token is secret. Browsers send
// a cookie to every port of a host, so its value is not the token, which the other frontends accept
// too, and its name is unique to the data directory.
func UICookie(secret string) *http.Cookie {
	return &http.Cookie{
		Name:     "larder_" + token.Derive(secret, "cookie name")[:8],
		Value:    token.Derive(secret, "cookie"),
		Path:     "/",
		HttpOnly: true,
		SameSite: http.SameSiteLaxMode,
	}
}

// requireToken accepts requests that carry the token, or the cookie that a link with the token
// sets. Cross-origin requests that change state are rejected.
func requireToken(secret string, next http.Handler) http.Handler {
	cookie := UICookie(secret)
	hasValidCookie := func(r *http.Request) bool {
		requestCookie, err := r.Cookie(cookie.Name)
		return err == nil && token.Equal(requestCookie.Value, cookie.Value)
	}
	return http.NewCrossOriginProtection().Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch query := r.URL.Query(); {
		case r.Method == http.MethodGet && token.Equal(query.Get("token"), secret):
			http.SetCookie(w, cookie)
			query.Del("token")
			// path.Clean prevents a path such as //host from redirecting to another site.
			page := url.URL{Path: path.Clean("/" + r.URL.Path), RawPath: r.URL.RawPath, RawQuery: query.Encode()}
			http.Redirect(w, r, page.String(), http.StatusSeeOther)
		case hasValidCookie(r) || token.MatchesBearer(r.Header.Get("Authorization"), secret):
			next.ServeHTTP(w, r)
		default:
			http.Error(w, "Sign in by opening the link that `larder serve` printed; it is also temporal_ui in server.json.",
				http.StatusUnauthorized)
		}
	}))
}
