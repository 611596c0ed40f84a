package console

import (
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/larder-cache/larder/internal/token"
	"github.com/larder-cache/larder/server/auth"
)

type signInView struct {
	Name, Next, Problem string
}

func (c *Console) showSignIn(w http.ResponseWriter, r *http.Request) {
	view := signInView{Next: r.URL.Query().Get("next")}
	switch key := r.URL.Query().Get("key"); {
	case token.Equal(key, c.sessions.LinkKey()):
		c.startSession(w, r, "", view.Next)
	case key != "":
		view.Problem = "That link is not this server's. Use the one that it printed, or sign in here."
		renderSignIn(w, r, http.StatusUnauthorized, view)
	default:
		renderSignIn(w, r, http.StatusOK, view)
	}
}

func renderSignIn(w http.ResponseWriter, r *http.Request, status int, view signInView) {
	render(w, status, "sign-in", "bare", frame[signInView]{pageMetadata: pageMetadata{Title: "Sign in"}, Theme: themeOf(r), View: view})
}

// signIn accepts a name with its password, or a token alone.
func (c *Console) signIn(w http.ResponseWriter, r *http.Request) {
	if err := parseForm(r); err != nil {
		writeError(w, err)
		return
	}
	view := signInView{Name: strings.TrimSpace(r.PostForm.Get("name")), Next: r.PostForm.Get("next")}
	secret := r.PostForm.Get("secret")
	switch user, err := c.users.AuthenticatePasswordOrToken(r.Context(), r.RemoteAddr, view.Name, secret); {
	case errors.Is(err, auth.ErrThrottled):
		view.Problem = "Too many sign-ins from your address have failed. Wait a minute and try again."
		renderSignIn(w, r, http.StatusTooManyRequests, view)
	case err != nil:
		view.Problem = "That name, password or token is wrong."
		renderSignIn(w, r, http.StatusUnauthorized, view)
	default:
		c.startSession(w, r, user, view.Next)
	}
}

// redirectTargetPattern matches the URLs that a sign-in may redirect to.
var redirectTargetPattern = regexp.MustCompile(`^` + Root + `[a-z]+(\?[!-~]*)?$`)

func (c *Console) startSession(w http.ResponseWriter, r *http.Request, user, next string) {
	secret, err := c.sessions.Create(r.Context(), user)
	if err != nil {
		writeError(w, err)
		return
	}
	http.SetCookie(w, c.newSessionCookie(r, secret, int(auth.SessionLifetime.Seconds())))
	// The Temporal UI listens on this address alone.
	if user == "" && c.temporalCookie != nil && (&url.URL{Host: r.Host}).Hostname() == "127.0.0.1" {
		http.SetCookie(w, c.temporalCookie)
	} else {
		c.clearTemporalCookie(w)
	}
	if !redirectTargetPattern.MatchString(next) {
		next = pageURL("caches")
	}
	http.Redirect(w, r, next, http.StatusSeeOther)
}

func (c *Console) signOut(w http.ResponseWriter, r *http.Request) {
	if err := c.sessions.Delete(r.Context(), c.sessionSecret(r)); err != nil {
		writeError(w, err)
		return
	}
	http.SetCookie(w, c.newSessionCookie(r, "", -1))
	c.clearTemporalCookie(w)
	http.Redirect(w, r, pageURL("sign-in"), http.StatusSeeOther)
}

func (c *Console) clearTemporalCookie(w http.ResponseWriter) {
	if c.temporalCookie != nil {
		http.SetCookie(w, &http.Cookie{Name: c.temporalCookie.Name, Path: c.temporalCookie.Path, MaxAge: -1})
	}
}

func (c *Console) cookieName() string { return "larder_console_" + c.sessions.Scope() }

func (c *Console) newSessionCookie(r *http.Request, secret string, seconds int) *http.Cookie {
	return &http.Cookie{
		Name: c.cookieName(), Value: secret, Path: Root, MaxAge: seconds, HttpOnly: true, SameSite: http.SameSiteLaxMode,
		// With a TLS-terminating proxy, only the request's headers show that the browser uses TLS.
		Secure: r.TLS != nil || strings.HasPrefix(r.Header.Get("Origin"), "https://") || r.Header.Get("X-Forwarded-Proto") == "https",
	}
}

func (c *Console) sessionSecret(r *http.Request) string {
	cookie, err := r.Cookie(c.cookieName())
	if err != nil {
		return ""
	}
	return cookie.Value
}
