package e2e

import (
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A consoleClient uses the console over HTTP, with cookies and without following redirects.
type consoleClient struct {
	base   string
	client *http.Client
}

// A consoleResponse is a response with its body read.
type consoleResponse struct {
	Status int
	Header http.Header
	Body   string
}

func newConsoleClient(t testing.TB, server string) consoleClient {
	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	noRedirect := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return consoleClient{server + "/console/", &http.Client{Jar: jar, CheckRedirect: noRedirect}}
}

func signIn(t testing.TB, server, name, secret string) consoleClient {
	t.Helper()
	v := newConsoleClient(t, server)
	v.post(t, http.StatusSeeOther, "sign-in", "name", name, "secret", secret)
	return v
}

func encodeForm(pairs []string) string {
	values := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		values.Add(pairs[i], pairs[i+1])
	}
	return values.Encode()
}

func (v consoleClient) send(t testing.TB, method, address, body string, headers ...string) consoleResponse {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), method, address, strings.NewReader(body))
	require.NoError(t, err)
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	response, err := v.client.Do(r)
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return consoleResponse{response.StatusCode, response.Header, string(text)}
}

// get requests page with the key-value pairs as its query, requires status, and returns the body.
func (v consoleClient) get(t testing.TB, status int, page string, pairs ...string) string {
	t.Helper()
	response := v.send(t, http.MethodGet, v.base+page+"?"+encodeForm(pairs), "")
	require.Equal(t, status, response.Status, "%s %q: %s", page, pairs, response.Body)
	return response.Body
}

// post submits the key-value pairs to action and requires status.
func (v consoleClient) post(t testing.TB, status int, action string, pairs ...string) consoleResponse {
	t.Helper()
	response := v.send(t, http.MethodPost, v.base+action, encodeForm(pairs))
	require.Equal(t, status, response.Status, "%s %q: %s", action, pairs, response.Body)
	return response
}

// startJob posts an action that starts a job, and returns the job's ID.
func (v consoleClient) startJob(t testing.TB, action string, pairs ...string) string {
	t.Helper()
	next, err := url.Parse(v.post(t, http.StatusSeeOther, action, pairs...).Header.Get("Location"))
	require.NoError(t, err)
	return next.Query().Get("id")
}

// findMatches returns the unescaped first group of each match of pattern in page.
func findMatches(page, pattern string) []string {
	var texts []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(page, -1) {
		texts = append(texts, html.UnescapeString(match[1]))
	}
	return texts
}

// rowKeys returns the data-key attribute of each table row in page.
func rowKeys(page string) []string { return findMatches(page, `<tr data-key="([^"]*)"`) }

// getInitiator returns the initiator shown on the page of the job or run id.
func (v consoleClient) getInitiator(t testing.TB, id string) string {
	t.Helper()
	initiatorHTML := findMatches(v.get(t, http.StatusOK, "run", "id", id), `<dd data-initiator>(.*?)</dd>`)[0]
	return regexp.MustCompile(`<.*?>`).ReplaceAllString(initiatorHTML, "")
}

// crawl returns every page and dialog that links lead to, by address.
func (v consoleClient) crawl(t testing.TB) map[string]string {
	t.Helper()
	pages := map[string]string{}
	for queue := []string{"caches"}; len(queue) > 0; queue = queue[1:] {
		if _, seen := pages[queue[0]]; seen || strings.Contains(queue[0], "sort=") || strings.HasPrefix(queue[0], "static/") {
			continue
		}
		response := v.send(t, http.MethodGet, v.base+queue[0], "")
		require.Equal(t, http.StatusOK, response.Status, "%s: %s", queue[0], response.Body)
		pages[queue[0]] = response.Body
		queue = append(queue, findMatches(response.Body, `(?:href|data-dialog)="/console/([^"]*)"`)...)
	}
	return pages
}
