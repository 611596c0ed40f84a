package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/client"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/server/httpapi"
	"github.com/larder-cache/larder/testenv"
	"github.com/larder-cache/larder/workflows"
)

const consoleFile = `
sources:
  shop: {url: %q}
mappings:
  orders: {source: shop, table: orders, cache: {tier: memory}}
  payroll: {source: shop, sql: "select id, ('<u>salary ' || id)::int as pay from payroll", cache: {retry: none}}
views:
  totals: {sql: "select count(*) as n from orders", cache: {}}
jobs:
  nightly: {refresh: [orders, payroll]}
  hourly: {refresh: [orders]}
roles:
  regional: {read: {orders: {where: "region = 'EMEA'", hide: [margin]}}}
  analyst: {read: {orders: {}}}
  loader: {operate: [orders, totals, "shop.n*"]}
users:
  emea: {role: regional, password: "pass word"}
  analyst: {role: analyst, token: analyst-token}
  loader: {role: loader, token: loader-token}
`

const (
	statusOK           = http.StatusOK
	statusRedirect     = http.StatusSeeOther
	statusBadRequest   = http.StatusBadRequest
	statusUnauthorized = http.StatusUnauthorized
	statusForbidden    = http.StatusForbidden
	statusNotFound     = http.StatusNotFound
)

// specialTable and specialColumn would terminate a quoted name, a tag or a query string if not
// escaped.
const specialTable, specialColumn = `n"; <u>x'&a=1#/..`, `<u>"at" '`

func TestConsoleOverHTTP(t *testing.T) {
	t.Parallel()
	shop := testenv.Postgres(t)
	shop.Exec(t, `create table orders as select id, (array['EMEA', 'APAC'])[id % 2 + 1] as region, id * 7 as margin from generate_series(1, 600) id;
		create table payroll as select 1 as id;
		create table "n""; <u>x'&a=1#/.." as select 1 as id, date '2026-01-01' as "<u>""at"" '", '<u>value</u>' as body`)
	file := fmt.Sprintf(consoleFile, shop.URL)
	s := serveStack(t, file)
	baseURL := s.Server.HTTP
	owner, loader := signIn(t, baseURL, "", s.Server.Token), signIn(t, baseURL, "loader", "loader-token")
	analyst, emea := signIn(t, baseURL, "", "analyst-token"), signIn(t, baseURL, "emea", "pass word")
	nightly := s.await(t, owner.startJob(t, "run-job", "name", "nightly"))
	require.Equal(t, model.Failed, nightly.Status)

	t.Run("only a credential signs in", func(t *testing.T) {
		v := newConsoleClient(t, baseURL)
		response := v.send(t, http.MethodGet, v.base+"cache?name=orders", "")
		assert.Equal(t, "/console/sign-in?next="+url.QueryEscape("/console/cache?name=orders"), response.Header.Get("Location"))
		v.post(t, statusUnauthorized, "refresh", "name", "orders")
		v.post(t, statusUnauthorized, "sign-in", "name", "emea", "secret", "analyst-token")
		v.post(t, statusUnauthorized, "sign-in")
		v.get(t, statusUnauthorized, "sign-in", "key", "wrong")
		for next, expected := range map[string]string{"/console/cache?name=orders": "/console/cache?name=orders", "//other.test/": "/console/caches", `/console/../\other.test`: "/console/caches"} {
			assert.Equal(t, expected, v.post(t, statusRedirect, "sign-in", "secret", "analyst-token", "next", next).Header.Get("Location"))
		}
		assert.NotContains(t, s.Server.Console, s.Server.Token)
	})

	t.Run("signing out ends the session and the Temporal UI's", func(t *testing.T) {
		v := newConsoleClient(t, baseURL)
		cookie := v.send(t, http.MethodGet, s.Server.Console, "").Header.Get("Set-Cookie")
		assert.Contains(t, cookie, "HttpOnly; SameSite=Lax")
		temporal := findMatches(v.get(t, statusOK, "run", "id", nightly.ID), `href="(http:[^"]*)"`)
		require.Equal(t, []string{nightly.Link}, temporal)
		assert.Equal(t, statusOK, v.send(t, http.MethodGet, temporal[0], "").Status)
		assert.Equal(t, statusUnauthorized, loader.send(t, http.MethodGet, temporal[0], "").Status)
		v.post(t, statusRedirect, "sign-out")
		assert.Equal(t, statusUnauthorized, v.send(t, http.MethodGet, temporal[0], "").Status)
		sessionCookie, _, _ := strings.Cut(cookie, ";")
		assert.Equal(t, statusRedirect, v.send(t, http.MethodGet, v.base+"caches", "", "Cookie", sessionCookie).Status)
	})

	t.Run("cross-site requests are rejected", func(t *testing.T) {
		for _, action := range []string{"pause", "sql", "statement", "sign-out", "sign-in"} {
			for _, header := range [][]string{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "http://other.test"}} {
				assert.Equal(t, statusForbidden, owner.send(t, http.MethodPost, owner.base+action, "name=nightly&sql=select+1", header...).Status, action)
			}
		}
		owner.get(t, statusNotFound, "pause", "name", "nightly")
		assert.NotContains(t, owner.get(t, statusOK, "jobs"), "Resume")
		header := owner.send(t, http.MethodGet, owner.base+"caches", "").Header
		assert.Contains(t, header.Get("Content-Security-Policy"), "frame-ancestors 'none'")
		assert.NotContains(t, header.Get("Content-Security-Policy"), "unsafe")
		session := owner.client.Jar.Cookies(&url.URL{Scheme: "http", Host: "127.0.0.1", Path: "/console/"})[0]
		assert.Equal(t, statusUnauthorized, owner.send(t, http.MethodGet, baseURL+"/v1/caches", "", "Cookie", session.String()).Status, "the API takes no cookie")
	})

	t.Run("names and values are escaped", func(t *testing.T) {
		name := "shop." + specialTable
		assert.Contains(t, findMatches(loader.get(t, statusOK, "dialog/cache", "name", name), `<option value="([^"]*)"`), specialColumn)
		sql := loader.get(t, statusOK, "preview", "name", name, "tier", "memory", "strategy", "delta", "delta_column", specialColumn, "delta_cycle", "Monthly")
		loader.post(t, statusRedirect, "statement", "sql", sql, "name", name)
		requireSucceeded(t, s.await(t, loader.startJob(t, "refresh", "name", name, "full", "1")))
		assert.Equal(t, model.Partitions, s.cacheStatus(t, name).Refresh)
		owner.post(t, statusRedirect, "create-job", "name", `<u>job"&`, "refresh", name)
		requireSucceeded(t, s.await(t, owner.startJob(t, "run-job", "name", `<u>job"&`)))

		pages := owner.crawl(t)
		require.Contains(t, pages, "dialog/backfill?"+encodeForm([]string{"name", name}))
		query := findMatches(pages["sql?"+encodeForm([]string{"name", name})], `autofocus>([^<]*)</textarea>`)[0]
		pages["result"] = owner.post(t, statusOK, "sql", "sql", query).Body
		pages["search"], pages["missing"] = owner.get(t, statusOK, "runs", "q", `"><u>`), owner.get(t, statusNotFound, "cache", "name", "<u>")
		assert.Contains(t, findMatches(pages["result"], `<td>([^<]*)</td>`), "<u>value</u>")
		assert.Contains(t, findMatches(pages["run?id="+nightly.ID], `data-error>([^<]*)<`)[0], "<u>salary 1")
		for address, page := range pages {
			assert.NotContains(t, page, "<u>", address)
			assert.NotContains(t, page, "ZgotmplZ", address)
			assert.NotContains(t, page, s.Server.Token, address)
		}
		rejection := owner.post(t, statusBadRequest, "sql", "sql", `select "<u>"`)
		assert.Contains(t, rejection.Header.Get("Content-Type"), "text/plain")
		owner.post(t, statusRedirect, "delete-job", "name", `<u>job"&`)
	})

	t.Run("a user sees only what the role allows", func(t *testing.T) {
		for user, v := range map[string]consoleClient{"loader": loader, "analyst": analyst, "emea": emea} {
			for address, page := range v.crawl(t) {
				for _, secret := range []string{"payroll", "salary", "postgres://", "/workflows/"} {
					assert.NotContains(t, page, secret, "%s on %s", user, address)
				}
				if user != "loader" {
					assert.NotRegexp(t, `data-action|data-dialog|totals`, page, "%s on %s", user, address)
				}
			}
			for _, page := range []string{"cache", "lineage"} {
				v.get(t, statusNotFound, page, "name", "payroll")
			}
			v.get(t, statusNotFound, "job", "name", "nightly")
			v.get(t, statusForbidden, "dialog/cache", "name", "shop.payroll")
		}
		assert.Equal(t, []string{"orders"}, rowKeys(analyst.get(t, statusOK, "caches")))
		assert.Equal(t, []string{"shop." + specialTable}, rowKeys(loader.get(t, statusOK, "source", "name", "shop")))
		analyst.get(t, statusNotFound, "source", "name", "shop")
		assert.Empty(t, rowKeys(emea.get(t, statusOK, "caches")+emea.get(t, statusOK, "runs")+emea.get(t, statusOK, "jobs")), "row counts would reveal hidden rows")
		responseBody := emea.post(t, statusOK, "sql", "sql", "select * from orders").Body
		assert.Contains(t, responseBody, "300 rows")
		assert.NotRegexp(t, "APAC|margin", responseBody)
	})

	t.Run("a user does only what the role allows", func(t *testing.T) {
		for _, action := range []string{"refresh", "validate", "move", "pause", "resume"} {
			analyst.post(t, statusForbidden, action, "name", "orders", "tier", "ssd")
			loader.post(t, statusForbidden, action, "name", "payroll", "tier", "ssd")
		}
		for _, action := range []string{"run-job", "pause", "edit-job", "delete-job", "retry", "cancel"} {
			loader.post(t, statusForbidden, action, "name", "nightly", "id", nightly.ID, "refresh", "orders")
		}
		loader.get(t, statusForbidden, "dialog/job", "name", "nightly")
		loader.get(t, statusForbidden, "fleet")
		assert.Contains(t, owner.get(t, statusOK, "fleet"), "no part of a fleet")
		for _, pattern := range []string{"payroll", "ord*", "orders+"} {
			loader.post(t, statusForbidden, "create-job", "name", "mine", "refresh", pattern)
			loader.post(t, statusForbidden, "create-job", "name", "mine", "refresh", "orders", "validate", pattern)
		}
		analyst.post(t, statusForbidden, "create-job", "name", "mine", "refresh", "orders")
		loader.post(t, statusForbidden, "statement", "sql", "OFFSITE CACHE TABLE shop.payroll TO Memory")
		analyst.post(t, statusForbidden, "sql", "sql", "REFRESH CACHE orders")
		requireSucceeded(t, s.await(t, loader.startJob(t, "move", "name", "shop."+specialTable, "tier", "ssd", "format", "delta")))
		assert.Equal(t, model.Delta, *s.cacheStatus(t, "shop."+specialTable).Format)
		assert.Equal(t, "loader", s.cacheStatus(t, "shop."+specialTable).CreatedByUser)
	})

	t.Run("a job created in the console survives apply", func(t *testing.T) {
		for expected, pairs := range map[string][]string{
			"already a job":    {"name", "hourly", "refresh", "orders"},
			"a dataset's name": {"name", "orders", "refresh", "orders"},
			"needs caches":     {"name", "mine"},
			`mean "orders"`:    {"name", "mine", "refresh", "ordes"},
			"schedule: ":       {"name", "mine", "refresh", "orders", "schedule", "often"},
			"pool: must be":    {"name", "mine", "refresh", "orders", "pool", "0"},
			"retry.count: ":    {"name", "mine", "refresh", "orders", "retries", "-1"},
		} {
			assert.Contains(t, owner.post(t, statusBadRequest, "create-job", pairs...).Body, expected)
		}
		loader.post(t, statusRedirect, "create-job", "name", "mine", "refresh", "orders, totals", "schedule", "every 1s", "pool", "1", "retries", "5", "retry_interval", "1m")
		require.Eventually(t, func() bool {
			return len(rowKeys(loader.get(t, statusOK, "job", "name", "mine", "status", "succeeded"))) > 0
		}, waitTimeout, pollInterval, "its schedule fires")
		loader.post(t, statusRedirect, "pause", "name", "mine")
		s.apply(t, strings.Replace(file, "hourly", "often", 1))
		page := loader.get(t, statusOK, "job", "name", "mine")
		for _, text := range []string{"every 1s", `5 <span class="muted">1m apart`, "in the console", "Resume", ">schedule<"} {
			assert.Contains(t, page, text)
		}

		loader.post(t, statusForbidden, "edit-job", "name", "mine", "refresh", "payroll")
		assert.Contains(t, loader.post(t, statusBadRequest, "edit-job", "name", "mine", "refresh", "orders", "schedule", "often").Body, "schedule: ")
		assert.Equal(t, []string{"mine", "orders, totals", "", "every 1s", "", "", "1", "5", "1m"},
			findMatches(loader.get(t, statusOK, "dialog/job", "name", "mine"), `<input[^>]* value="([^"]*)"`), "a rejected edit changes nothing")
		loader.post(t, statusRedirect, "edit-job", "name", "mine", "refresh", "totals", "schedule", "daily")
		page = loader.get(t, statusOK, "job", "name", "mine")
		for _, text := range []string{"daily", "each cache's", "Refreshes totals,", "Resume", ">schedule<"} {
			assert.Contains(t, page, text)
		}
		for _, action := range []string{"edit-job", "delete-job"} {
			assert.Contains(t, owner.post(t, statusBadRequest, action, "name", "nightly", "refresh", "orders").Body, "the file declares")
			owner.post(t, statusNotFound, action, "name", "theirs", "refresh", "orders")
		}
		loader.post(t, statusRedirect, "delete-job", "name", "mine")
		loader.get(t, statusNotFound, "job", "name", "mine")
	})

	t.Run("a job and its run record the initiating frontend and user", func(t *testing.T) {
		const refresh = `{"dataset": "orders", "id": %q}`
		command, err := client.New(baseURL, "loader-token")
		require.NoError(t, err)
		frontends := map[string]func(){
			"console as loader": func() { loader.startJob(t, "refresh", "name", "orders") },
			"console as larder": func() { owner.post(t, statusOK, "sql", "sql", "REFRESH CACHE orders") },
			"SQL as larder":     func() { s.connectAs(t, "").query(t, "REFRESH CACHE orders") },
			"command line as loader": func() {
				_, err := (&stack{Client: command}).query(t.Context(), httpapi.SQLRequest{SQL: "REFRESH CACHE orders"})
				require.NoError(t, err)
			},
			"HTTP as loader": func() {
				response := newConsoleClient(t, baseURL).send(t, http.MethodPost, baseURL+"/v1/caches/orders/refresh", "", "Authorization", "Bearer loader-token")
				require.Equal(t, http.StatusAccepted, response.Status, response.Body)
			},
			"NATS": func() {
				require.NoError(t, s.connectNATS(t).Publish("larder.requests.refresh", fmt.Appendf(nil, refresh, "by-nats")))
				s.awaitRecord(t, "by-nats")
			},
			"signal": func() {
				body := json.RawMessage(fmt.Sprintf(refresh, "by-signal"))
				require.NoError(t, s.Temporal.Client.SignalWorkflow(t.Context(), workflows.InboxID, "", workflows.SignalRefresh, body))
				s.awaitRecord(t, "by-signal")
			},
		}
		for expected, submit := range frontends {
			submit()
			newest, err := s.Backends.Catalog.Jobs.Search(t.Context(), catalog.Search{Limit: 1})
			require.NoError(t, err)
			job := s.await(t, newest[0].ID)
			assert.Equal(t, expected, owner.getInitiator(t, job.ID))
			assert.Equal(t, expected, owner.getInitiator(t, job.Runs[0].ID))
			assert.Equal(t, strings.TrimSuffix(expected, " as larder"), loader.getInitiator(t, job.ID), "only administrators see the names of other users")
		}
	})

	t.Run("a run is cancelled", func(t *testing.T) {
		lock, err := shop.Connect(t).Begin(t.Context())
		require.NoError(t, err)
		_, err = lock.Exec(t.Context(), `lock table orders`)
		require.NoError(t, err)
		id := s.submit(t, workflows.JobRequest{Names: []string{"orders"}}).ID
		assert.Contains(t, loader.get(t, statusOK, "run", "id", id), "/console/cancel")
		loader.post(t, statusRedirect, "cancel", "id", id)
		assert.Equal(t, model.Cancelled, s.await(t, id).Status)
		require.NoError(t, lock.Rollback(t.Context()))
		assert.Contains(t, rowKeys(loader.get(t, statusOK, "jobs", "status", "cancelled")), id)
	})

	t.Run("the editor shows the start of a large result", func(t *testing.T) {
		responseBody := owner.post(t, statusOK, "sql", "sql", "select repeat('é', 1000) from orders", "from", "live").Body
		assert.Len(t, findMatches(responseBody, `<td>(é{250}…)</td>`), 500)
		assert.Equal(t, []string{"live"}, findMatches(responseBody, `data-layer>([^<]*)<`))
		owner.post(t, statusBadRequest, "sql", "sql", strings.Repeat("x", 5<<20))
	})

	t.Run("a thousand caches are searched and paged", func(t *testing.T) {
		views := "views:\n"
		for i := range 1000 {
			views += fmt.Sprintf("  v%03d: {sql: select %d as n from totals, cache: {}}\n", i, i)
		}
		s.apply(t, strings.Replace(file, "views:\n", views, 1))
		assert.Len(t, rowKeys(owner.get(t, statusOK, "caches")), 50)
		assert.Equal(t, "v949", rowKeys(owner.get(t, statusOK, "caches", "q", "V", "sort", "-name", "page", "2"))[0])
		assert.Equal(t, []string{"payroll"}, rowKeys(owner.get(t, statusOK, "caches", "state", "failed", "page", "99")))
		nodeLabels := func(pairs ...string) []string {
			return findMatches(owner.get(t, statusOK, "lineage", pairs...), `<text x="26" y="22">([^<]*)<`)
		}
		assert.Equal(t, []string{"shop", "orders", "totals", "v500"}, nodeLabels("name", "v500"))
		assert.Len(t, nodeLabels("name", "totals"), 3+8)
		assert.Empty(t, nodeLabels())
	})

	t.Run("a user who is removed or has a new password is signed out immediately", func(t *testing.T) {
		s.apply(t, strings.NewReplacer("  loader: {role: loader, token: loader-token}\n", "", "pass word", "new word").Replace(file))
		loader.get(t, statusRedirect, "caches")
		emea.post(t, statusUnauthorized, "sql", "sql", "select 1")
		analyst.get(t, statusOK, "caches")
	})
}
