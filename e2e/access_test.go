package e2e

import (
	"bufio"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/server"
	"github.com/larder-cache/larder/testenv"
)

const accessFile = `
sources:
  shop: {url: %q}
mappings:
  orders: {source: shop, table: orders, cache: {tier: memory}}
  payroll: {source: shop, table: payroll, cache: {tier: memory}}
  notes: {source: shop, table: notes}
jobs:
  nightly: {refresh: [orders, payroll]}
  hourly: {refresh: [orders]}
roles:
  regional: {read: {orders: {where: "region = user_attribute('region')", hide: [margin]}}}
  analyst: {read: {orders: {}, notes: {}}}
  loader: {operate: [orders]}
  deployer: {apply: true}
users:
  emea: {role: regional, attributes: {region: EMEA}, password: "pass:word"}
  analyst: {role: analyst, token: analyst-token}
  loader: {role: loader, token: loader-token}
  deployer: {role: deployer, token: deployer-token}
`

func TestUsersOverHTTP(t *testing.T) {
	t.Parallel()
	shop := testenv.Postgres(t)
	shop.Exec(t, `create table orders as select id, (array['EMEA', 'APAC', null])[id % 3 + 1] as region, (id % 7 / 4.0)::numeric(12,2) as margin,
			id % 2 = 0 as "order" from generate_series(1, 250) id;
		alter table orders add primary key (id); create table payroll (id int primary key);
		create table notes as select n % 2 as n, '{"a": 1}'::jsonb as body, array[n] as list from generate_series(1, 3) n`)
	file := fmt.Sprintf(accessFile, shop.URL)
	s := startStack(t, file)
	authorization := func(user string) string {
		if user == "emea" {
			return "Basic " + base64.StdEncoding.EncodeToString([]byte("emea:pass:word"))
		}
		return "Bearer " + user + "-token"
	}
	requestAs := func(user string, status int, method, path, body string) string {
		t.Helper()
		actualStatus, responseBody, err := sendRequest(t, method, s.Server.HTTP+path, body, "Authorization", authorization(user))
		require.NoError(t, err)
		assert.Equal(t, status, actualStatus, "%s %s %s: %s", user, method, path, responseBody)
		return responseBody
	}

	eventsRequest, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.Server.HTTP+"/v1/events", nil)
	require.NoError(t, err)
	eventsRequest.Header.Set("Authorization", authorization("analyst"))
	events, err := http.DefaultClient.Do(eventsRequest)
	require.NoError(t, err)
	defer func() { _ = events.Body.Close() }()
	payroll := s.refresh(t, "payroll")

	// Permission to operate.
	var job model.JobRun
	require.NoError(t, json.Unmarshal([]byte(requestAs("loader", 202, "POST", "/v1/jobs/hourly/run", "")), &job))
	assert.Contains(t, requestAs("loader", 200, "GET", "/v1/runs/"+job.ID+"?wait=5m", ""), `"rows_written":250`)
	for _, denied := range [][4]string{
		{"analyst", "POST", "/v1/caches/orders/refresh"}, {"analyst", "POST", "/v1/runs/" + job.ID + "/retry"}, {"analyst", "DELETE", "/v1/caches/orders"},
		{"loader", "POST", "/v1/caches/payroll/validate"}, {"loader", "POST", "/v1/caches/payrol/refresh"}, {"loader", "POST", "/v1/jobs/nightly/run"},
		{"loader", "POST", "/v1/refresh", `{"all": true}`}, {"loader", "POST", "/v1/refresh", `{"names": ["*"]}`},
		{"loader", "POST", "/v1/schedules/nightly/pause"}, {"loader", "POST", "/v1/sql", `{"sql": "table orders"}`},
		{"loader", "POST", "/v1/caches", `{"name": "orders", "source": "sqlite:none.db"}`}, {"loader", "POST", "/v1/apply", `{"path": "a", "text": ""}`},
		{"deployer", "POST", "/v1/caches/orders/refresh"}, {"analyst", "GET", "/v1/datasets/payroll/rows"},
	} {
		requestAs(denied[0], 403, denied[1], denied[2], denied[3])
	}
	unchangedFile, err := json.Marshal(s.file(file))
	require.NoError(t, err)
	requestAs("deployer", 200, "POST", "/v1/plan", string(unchangedFile))
	requestAs("nobody", 401, "GET", "/openapi.json", "")
	assert.NotContains(t, requestAs("nobody", 200, "GET", "/docs", ""), "https://")

	// Visibility of datasets.
	for _, path := range []string{"/v1/caches", "/v1/runs", "/metrics"} {
		assert.NotContains(t, requestAs("emea", 200, "GET", path, ""), "orders", path)
		for _, user := range []string{"analyst", "loader"} {
			assert.Contains(t, requestAs(user, 200, "GET", path, ""), "orders", path)
			assert.NotContains(t, requestAs(user, 200, "GET", path, ""), "payroll", path)
		}
	}
	assert.NotContains(t, requestAs("loader", 200, "GET", "/v1/jobs", ""), "nightly")
	requestAs("loader", 404, "GET", "/v1/runs/"+payroll.ID, "")
	requestAs("loader", 404, "POST", "/v1/runs/"+payroll.ID+"/cancel", "")
	assert.NotContains(t, requestAs("analyst", 404, "GET", "/v1/caches?name=payrol", ""), "payroll")
	first, err := bufio.NewReader(events.Body).ReadString('\n')
	require.NoError(t, err)
	assert.Contains(t, first, "larder.events.run.succeeded.orders")

	// Rows.
	var ids [][]string
	for next := new("/v1/datasets/orders/rows?margin=gte.0.5&margin=lt.1.5&region=not.is.null&%22order%22=eq.true&order=-margin&select=id&limit=7"); next != nil; {
		var page struct {
			Rows []struct{ ID int }
			Next *string
		}
		require.NoError(t, json.Unmarshal([]byte(requestAs("analyst", 200, "GET", *next, "")), &page))
		for _, row := range page.Rows {
			ids = append(ids, []string{fmt.Sprint(row.ID)})
		}
		next = page.Next
	}
	assert.Equal(t, shop.Rows(t, `select id from orders where margin >= 0.5 and margin < 1.5 and region is not null and "order" order by margin desc, id`), ids)
	assert.JSONEq(t, `{"rows": [{"id": 3, "region": "EMEA", "order": false}], "next": null}`, requestAs("emea", 200, "GET", "/v1/datasets/orders/rows?id=in.1,2,3", ""))
	assert.JSONEq(t, `{"rows": [], "next": null}`, requestAs("emea", 200, "GET", "/v1/datasets/orders/rows?region=eq.O'Neil", ""))
	assert.Contains(t, requestAs("analyst", 200, "GET", "/v1/datasets/notes/rows?limit=1", ""), `{"n":0,"body":{"a": 1},"list":[2]}`)
	for _, bad := range []string{"margin=gt.0", "order=margin", "select=margin", "id=7", "id=eq.x", "id=in.", "limit=0", "limit=1&limit=2"} {
		requestAs("emea", 400, "GET", "/v1/datasets/orders/rows?"+bad, "")
	}
	requestAs("emea", 404, "GET", "/v1/datasets/nothing/rows", "")
	described := requestAs("emea", 200, "GET", "/openapi.json", "")
	assert.Contains(t, described, `"region":{"description":"text","type":["string","null"]}`)
	assert.NotRegexp(t, "margin|payroll", described)

	conn, err := pgx.Connect(t.Context(), s.Server.Postgres)
	require.NoError(t, err)
	var count int
	require.NoError(t, conn.QueryRow(t.Context(), "select count(*) from orders").Scan(&count))
	assert.Equal(t, 250, count)
	require.NoError(t, conn.Close(t.Context()))
}

func TestListeningBeyondLoopbackNeedsTLS(t *testing.T) {
	t.Parallel()
	_, err := server.Start(t.Context(), server.Config{DataDir: t.TempDir(), Listen: server.ListenConfig{Address: "0.0.0.0"}})
	require.ErrorAs(t, err, &apierror.Usage{})
	require.ErrorContains(t, err, "--tls-cert")
}
