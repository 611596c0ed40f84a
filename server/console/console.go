// Package console is the web frontend: pages rendered from the coordinator's operations, with the
// same permissions as every other frontend. All assets are embedded in the binary. A page is a
// template in pages/ and a view struct in the Go file of the same name.
package console

import (
	"net/http"
	"net/url"

	"github.com/larder-cache/larder/coordinator"
	"github.com/larder-cache/larder/server/auth"
)

// Root is the path below which the console is served.
const Root = "/console/"

// Config configures a Console.
type Config struct {
	Coordinator *coordinator.Coordinator
	Users       *auth.Users
	// TemporalCookie, if any, signs a browser in to the Temporal UI on this host. Only the owner gets it.
	TemporalCookie *http.Cookie
}

// A Console serves the pages. Run SampleHits for as long as it is serving.
type Console struct {
	ops            *coordinator.Coordinator
	users          *auth.Users
	sessions       *auth.Sessions
	temporalCookie *http.Cookie
	hits           hitHistory
}

// New returns a console.
func New(config Config) *Console {
	return &Console{
		ops: config.Coordinator, users: config.Users, sessions: config.Users.Sessions(),
		temporalCookie: config.TemporalCookie,
	}
}

// SignInURL returns the owner's sign-in link for the server at base.
func (c *Console) SignInURL(base string) string {
	return base + pageURL("sign-in", "key", c.sessions.LinkKey())
}

// Middleware serves the console and the server's root path, and passes all other requests to next.
func (c *Console) Middleware(next http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle(Root, withSecurityHeaders(c.routes()))
	mux.Handle("GET /{$}", http.RedirectHandler(pageURL("caches"), http.StatusSeeOther))
	mux.Handle("/", next)
	return mux
}

func (c *Console) routes() http.Handler {
	mux := http.NewServeMux()
	get := func(path string, serve handler) { mux.Handle("GET "+Root+path, c.requireSession(serve)) }
	post := func(path string, serve handler) { mux.Handle("POST "+Root+path, c.requireSession(serve)) }

	mux.Handle("GET "+Root+"{$}", http.RedirectHandler(pageURL("caches"), http.StatusSeeOther))
	mux.HandleFunc("GET "+Root+"static/{version}/{file}", serveStatic)
	mux.HandleFunc("GET "+Root+"sign-in", c.showSignIn)
	mux.HandleFunc("POST "+Root+"sign-in", c.signIn)
	mux.HandleFunc("POST "+Root+"sign-out", c.signOut)

	get("caches", pageHandler("caches", c.cachesPage))
	get("cache", pageHandler("cache", c.cachePage))
	get("sources", pageHandler("sources", c.sourcesPage))
	get("source", pageHandler("source", c.sourcePage))
	get("jobs", pageHandler("jobs", c.jobsPage))
	get("job", pageHandler("job", c.jobPage))
	get("runs", pageHandler("runs", c.runsPage))
	get("run", pageHandler("run", c.runPage))
	get("lineage", pageHandler("lineage", c.lineagePage))
	get("sql", pageHandler("sql", c.editorPage))
	get("fleet", pageHandler("fleet", c.fleetPage))
	get("", pageHandler("problem", notFoundPage))

	get("dialog/cache", fragmentHandler("cache-dialog", c.cacheDialog))
	get("dialog/uncache", fragmentHandler("uncache-dialog", c.cacheActionDialog))
	get("dialog/move", fragmentHandler("move-dialog", c.cacheActionDialog))
	get("dialog/backfill", fragmentHandler("backfill-dialog", c.cacheActionDialog))
	get("dialog/validate", fragmentHandler("validate-dialog", c.cacheActionDialog))
	get("dialog/job", fragmentHandler("job-dialog", c.jobDialog))
	get("dialog/delete-job", fragmentHandler("delete-job-dialog", c.deleteJobDialog))
	get("preview", servePreview)

	post("sql", fragmentHandler("result", c.executeQuery))
	post("statement", actionHandler(c.executeStatement))
	post("refresh", actionHandler(c.refresh))
	post("validate", actionHandler(c.validate))
	post("move", actionHandler(c.move))
	post("pause", actionHandler(scheduleAction(c.ops.Jobs.Pause)))
	post("resume", actionHandler(scheduleAction(c.ops.Jobs.Resume)))
	post("run-job", actionHandler(c.runJob))
	post("create-job", actionHandler(c.createJob))
	post("edit-job", actionHandler(c.editJob))
	post("delete-job", actionHandler(c.deleteJob))
	post("cancel", actionHandler(controlAction(c.ops.Jobs.Cancel)))
	post("retry", actionHandler(controlAction(c.ops.Jobs.Retry)))
	return mux
}

// pageURL returns the URL of a page, with pairs as alternating query keys and values. Names are
// passed in the query string, where their characters cannot alter the path.
func pageURL(path string, pairs ...string) string {
	return withQuery(Root+path, url.Values{}, pairs...)
}

// withQuery sets keys of a query, and removes those whose value is empty.
func withQuery(path string, query url.Values, pairs ...string) string {
	for i := 0; i+1 < len(pairs); i += 2 {
		if query.Del(pairs[i]); pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	return (&url.URL{Path: path, RawQuery: query.Encode()}).String()
}
