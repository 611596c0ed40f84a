package console

import (
	"context"
	"net/http"
	"net/url"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/server/auth"
)

// maxFormBytes fits a query of the maximum size with every byte escaped.
const maxFormBytes = 4 << 20

// contentSecurityPolicy allows only the console's own files: no inline script or style, and no
// framing.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// withSecurityHeaders prevents other sites from sending requests through a signed-in browser and
// from reading the responses.
func withSecurityHeaders(next http.Handler) http.Handler {
	next = http.NewCrossOriginProtection().Handler(http.MaxBytesHandler(next, maxFormBytes))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentSecurityPolicy)
		header.Set("X-Frame-Options", "DENY")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

// A userRequest is an authenticated request.
type userRequest struct {
	*http.Request
	ctx       context.Context
	principal authz.Principal
	// permissions only choose what a page shows. Each operation authorizes principal itself.
	permissions authz.Permissions
	inFleet     bool
}

// formValue returns a query parameter or a posted form field.
func (req userRequest) formValue(key string) string { return req.Form.Get(key) }

func (req userRequest) hasValue(key string) bool { return req.formValue(key) != "" }

// urlWith returns the current URL with the query parameters in pairs replaced.
func (req userRequest) urlWith(pairs ...string) string {
	return withQuery(req.URL.Path, req.URL.Query(), pairs...)
}

type handler func(http.ResponseWriter, userRequest)

// requireSession loads the session and permissions for each request, so that a change to either
// takes effect immediately.
func (c *Console) requireSession(serve handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		user, ok, err := c.sessions.LookupUser(r.Context(), c.sessionSecret(r))
		if err == nil && !ok {
			redirectToSignIn(w, r)
			return
		}
		req := userRequest{Request: r, inFleet: c.ops.InFleet()}
		if err == nil {
			req.principal = auth.PrincipalOf(user)
			req.ctx = authz.WithCaller(r.Context(), catalog.ByConsole, req.principal)
			req.permissions, err = c.ops.LoadPermissions(req.ctx, req.principal)
		}
		if err == nil {
			err = parseForm(r)
		}
		if err != nil {
			writeError(w, err)
			return
		}
		serve(w, req)
	}
}

func parseForm(r *http.Request) error {
	if err := r.ParseForm(); err != nil {
		return apierror.Usagef("the request cannot be read: %w", err)
	}
	return nil
}

// redirectToSignIn redirects a navigation to the sign-in page. Other requests get status 401, on
// which the script reloads the page.
func redirectToSignIn(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet || r.Header.Get(scriptHeader) != "" {
		http.Error(w, "You are signed out.", http.StatusUnauthorized)
		return
	}
	currentURL := url.URL{Path: r.URL.Path, RawQuery: r.URL.RawQuery}
	http.Redirect(w, r, pageURL("sign-in", "next", currentURL.String()), http.StatusSeeOther)
}
