package console

import (
	"bytes"
	"cmp"
	"errors"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"sync"

	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/server/httpapi"
)

// The headers between a page's script and the server.
const (
	scriptHeader = "Larder-Script" // set on the script's requests
	nextHeader   = "Larder-Next"   // the page that shows the job that an action started
)

// templates has a set for each file of pages/, joined by the shared ones in pages/shared/.
// They are parsed at first use, since most processes never show a page.
var templates = sync.OnceValue(func() map[string]*template.Template {
	shared := template.Must(template.New("").Funcs(templateFunctions).ParseFS(files, "pages/shared/*.html"))
	sets := map[string]*template.Template{"": template.Must(shared.Clone())}
	names, _ := fs.Glob(files, "pages/*.html") // the pattern is valid
	for _, name := range names {
		sets[strings.TrimSuffix(path.Base(name), ".html")] = template.Must(template.Must(shared.Clone()).ParseFS(files, name))
	}
	return sets
})

// pageMetadata is what the shared layout needs to know about a page.
type pageMetadata struct {
	Title   string
	Section string // the navigation entry that the page belongs to
	// PollMillis is the page's polling interval in milliseconds, or 0 to disable polling.
	PollMillis int
}

func (h pageMetadata) metadata() pageMetadata { return h }

// pollInterval returns PollMillis for a page that shows work in progress (busy) or may soon.
func pollInterval(busy bool) int {
	if busy {
		return 1000
	}
	return 4000
}

type frame[V any] struct {
	pageMetadata
	User, Role, Theme string
	ShowsFleet        bool
	View              V
}

func themeOf(r *http.Request) string {
	if cookie, err := r.Cookie("larder_theme"); err == nil && (cookie.Value == "light" || cookie.Value == "dark") {
		return cookie.Value
	}
	return ""
}

func render[V any](w http.ResponseWriter, status int, set, name string, view V) {
	var text bytes.Buffer
	if err := templates()[set].ExecuteTemplate(&text, name, view); err != nil {
		writeError(w, err)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = text.WriteTo(w) // fails only if the browser has disconnected
}

type view interface{ metadata() pageMetadata }

func wrapInFrame[V view](req userRequest, view V) frame[V] {
	return frame[V]{
		pageMetadata: view.metadata(), User: cmp.Or(req.permissions.User(), model.Owner), Role: cmp.Or(req.permissions.Role(), "owner"), Theme: themeOf(req.Request),
		ShowsFleet: req.inFleet && req.permissions.AuthorizeApply() == nil, View: view,
	}
}

type problemView struct {
	pageMetadata
	Message string
}

// pageHandler serves a complete page.
func pageHandler[V view](name string, build func(userRequest) (V, error)) handler {
	return func(w http.ResponseWriter, req userRequest) {
		view, err := build(req)
		if err != nil {
			status := httpapi.StatusOf(err)
			render(w, status, "problem", "frame", wrapInFrame(req, problemView{pageMetadata{Title: http.StatusText(status)}, err.Error()}))
			return
		}
		render(w, http.StatusOK, name, "frame", wrapInFrame(req, view))
	}
}

func notFoundPage(userRequest) (problemView, error) {
	return problemView{}, apierror.NotFound{Err: errors.New("the console has no such page")}
}

// fragmentHandler serves an HTML fragment that the script inserts into a page.
func fragmentHandler[V any](name string, build func(userRequest) (V, error)) handler {
	return func(w http.ResponseWriter, req userRequest) {
		view, err := build(req)
		if err != nil {
			writeError(w, err)
			return
		}
		render(w, http.StatusOK, "", name, view)
	}
}

// actionHandler serves a form submission. perform returns the URL of the page that shows the
// outcome.
func actionHandler(perform func(userRequest) (next string, err error)) handler {
	return func(w http.ResponseWriter, req userRequest) {
		switch next, err := perform(req); {
		case err != nil:
			writeError(w, err)
		case req.Header.Get(scriptHeader) == "":
			http.Redirect(w, req.Request, next, http.StatusSeeOther)
		default:
			w.Header().Set(nextHeader, next)
			w.WriteHeader(http.StatusNoContent)
		}
	}
}

func writeError(w http.ResponseWriter, err error) { http.Error(w, err.Error(), httpapi.StatusOf(err)) }
