package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/server/httpapi"
	"github.com/larder-cache/larder/testenv"
)

// sendRequest sends an HTTP request. headers alternates names and values.
func sendRequest(t testing.TB, method, address, body string, headers ...string) (status int, responseBody string, err error) {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), method, address, strings.NewReader(body))
	require.NoError(t, err)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(r)
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

// callAPI sends a request to the API, requires status, and returns the body.
func (s *stack) callAPI(t testing.TB, status int, method, path, body string, headers ...string) string {
	t.Helper()
	actualStatus, responseBody, err := sendRequest(t, method, s.Server.HTTP+path, body, append(headers, "Authorization", "Bearer "+s.Server.Token)...)
	require.NoError(t, err)
	require.Equal(t, status, actualStatus, responseBody)
	return responseBody
}

func TestHTTP(t *testing.T) {
	t.Parallel()
	shop := testenv.Postgres(t)
	shop.Exec(t, `create table orders as select id, (id / 4.0)::numeric(12,2) as total from generate_series(1, 300000) id;
		create table "a/b c" (id int primary key)`)
	s := startStack(t, `
sources:
  shop: {url: "`+shop.URL+`"}
mappings:
  orders: {source: shop, table: orders, cache: {tier: memory}}
  "odd name?": {source: shop, table: '"a/b c"', cache: {tier: memory}}
jobs:
  nightly: {refresh: [orders]}
`)
	s.refresh(t, "orders")

	t.Run("every listener needs the token", func(t *testing.T) {
		ui, _, _ := strings.Cut(s.Server.TemporalUI, "?")
		for _, address := range []string{s.Server.HTTP + "/v1/caches", s.Server.HTTP + "/metrics", s.Server.HTTP + "/openapi.json", ui} {
			for _, header := range []string{"", "Bearer ", "Bearer guess", s.Server.Token} {
				status, _, err := sendRequest(t, "GET", address, "", "Authorization", header)
				require.NoError(t, err)
				require.Equal(t, http.StatusUnauthorized, status, address)
			}
		}
		_, err := nats.Connect(strings.Replace(s.Server.NATS, s.Server.Token+"@", "", 1))
		require.ErrorIs(t, err, nats.ErrAuthorization)
		_, err = client.DialContext(t.Context(), client.Options{HostPort: s.Server.Temporal})
		require.ErrorContains(t, err, "unauthorized")
	})

	t.Run("probes need none", func(t *testing.T) {
		for _, probe := range []string{"/healthz", "/readyz"} {
			status, _, err := sendRequest(t, "GET", s.Server.HTTP+probe, "")
			require.NoError(t, err)
			require.Equal(t, http.StatusOK, status)
		}
	})

	t.Run("a repeated key starts nothing new", func(t *testing.T) {
		for _, path := range []string{"/v1/caches/odd%20name%3F/refresh", "/v1/caches/odd%20name%3F/validate", "/v1/jobs/nightly/run"} {
			start := func() string {
				return parseJSON[model.JobRun](t, s.callAPI(t, 202, "POST", path, "", "Idempotency-Key", "load of "+path)).ID
			}
			id := start()
			first := requireSucceeded(t, parseJSON[model.JobRun](t, s.callAPI(t, 200, "GET", "/v1/runs/"+url.PathEscape(id)+"?wait=3m", "")))
			require.Equal(t, id, start())
			require.Equal(t, first.Runs[0].ID, s.await(t, id).Runs[0].ID)
		}
	})

	t.Run("sql accepts parameters and returns exact decimals", func(t *testing.T) {
		require.JSONEq(t, `{"columns": ["id", "total", "note"], "types": ["integer", "numeric", "text"], "rows": [[5, "1.25", "'\"\n"]]}`,
			s.callAPI(t, 200, "POST", "/v1/sql", `{"sql": "select *, $2::text as note from orders where id = $1", "params": [5, "'\"\n"]}`))
	})

	t.Run("a large result is complete", func(t *testing.T) {
		require.Len(t, parseJSON[httpapi.Result](t, s.callAPI(t, 200, "POST", "/v1/sql", `{"sql": "select * from orders"}`)).Rows, 300_000)
	})

	t.Run("a result that fails mid-stream does not look complete", func(t *testing.T) {
		const late = `select id, 1 / (300000 - id) from orders`
		status, responseBody, err := sendRequest(t, "POST", s.Server.HTTP+"/v1/sql", `{"sql": "`+late+`"}`, "Authorization", "Bearer "+s.Server.Token)
		require.True(t, status != http.StatusOK || err != nil && !json.Valid([]byte(responseBody)))
		_, err = s.query(t.Context(), httpapi.SQLRequest{SQL: late})
		require.ErrorContains(t, err, "by zero")
	})

	t.Run("bad requests are rejected with their cause", func(t *testing.T) {
		for _, bad := range []struct {
			status                    int
			method, path, body, cause string
		}{
			{404, "POST", "/v1/caches/ordrs/refresh", ``, `did you mean \"orders\"`},
			{404, "GET", "/v1/runs/none", ``, `no run or job`},
			{400, "GET", "/v1/runs/none?wait=soon", ``, `between 0s and 1h`},
			{422, "GET", "/v1/runs?limt=1", ``, `limt`},
			{422, "POST", "/v1/caches/orders/refresh", `{"ful": true}`, `body.ful`},
			{400, "POST", "/v1/refresh", `{}`, `all`},
			{400, "POST", "/v1/sql", `{"sql": `, `JSON`},
			{400, "POST", "/v1/sql", `{"sql": "selec 1"}`, `"code":"42601"`},
			{400, "POST", "/v1/sql", `{"sql": "select 1", "params": ` + strings.Repeat("[", 20_000) + `}`, `depth`},
			{413, "POST", "/v1/refresh", strings.Repeat(" ", 1<<20+1), `too large`},
		} {
			require.Contains(t, s.callAPI(t, bad.status, bad.method, bad.path, bad.body), bad.cause)
		}
	})

	t.Run("state is listed", func(t *testing.T) {
		require.Len(t, parseJSON[httpapi.Caches](t, s.callAPI(t, 200, "GET", "/v1/caches", "")).Caches, 2)
		require.Equal(t, "nightly", parseJSON[httpapi.Jobs](t, s.callAPI(t, 200, "GET", "/v1/jobs", "")).Jobs[0].Name)
		require.Len(t, parseJSON[httpapi.Runs](t, s.callAPI(t, 200, "GET", "/v1/runs?limit=1", "")).Runs, 1)
		require.Contains(t, s.callAPI(t, 200, "GET", "/metrics", ""), `larder_cache_stale{dataset="orders"} 0`)
		require.Contains(t, s.callAPI(t, 200, "GET", "/openapi.json", ""), `"/v1/caches/{name}/refresh"`)
	})
}
