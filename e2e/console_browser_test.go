package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/coordinator/status"
	"github.com/larder-cache/larder/server/httpapi"
	"github.com/larder-cache/larder/testenv"
)

const browserFile = `
sources:
  shop: {url: "${SHOP_URL}"}
mappings:
  customers: {source: shop, table: customers, cache: {tier: memory}}
  big_sales: {source: shop, table: sales, where: total > 100, cache: {}}
  ratios: {source: shop, sql: "select id, 1 / divisor as ratio from divisors", cache: {retry: none}}
views:
  best: {sql: "select max(ratio) as best from ratios", cache: {}}
jobs:
  nightly: {refresh: [customers, ratios]}
`

func TestConsoleInABrowser(t *testing.T) {
	t.Parallel()
	shop := testenv.Postgres(t)
	shop.Exec(t, `create table customers as select id, '<img src=x onerror=alert(' || id || ')>' as name from generate_series(1, 3) id;
		create table divisors as select 1 as id, 0 as divisor;
		create table sales as select id, date '2026-01-01' + id % 3 as sold_on, id * 1.5 as total from generate_series(1, 1234) id;
		create function wait_for_the_test() returns boolean language sql as 'select pg_advisory_xact_lock_shared(7); select true';
		create view orders as select * from sales where (select wait_for_the_test())`)
	p := newProject(t, browserFile, "SHOP_URL="+shop.URL)
	serverProcess, server := p.serve(t)
	b := newBrowser(t)
	const enter = kb.Enter
	status := func(name string) []status.CacheStatus {
		return parseJSON[httpapi.Caches](t, p.mustRun(t, "status", "--json", name)).Caches
	}

	// The link in server.json signs the owner in, so it must not be logged.
	serverProcess.waitUntil(t, func() bool { return len(serverProcess.stdout.String()) > 0 })
	b.open(server.Console)
	b.waitForText("tr[data-key=customers]", "not loaded")
	require.NotContains(t, serverProcess.stdout.String(), server.Console)

	// Cache a table from the dialog.
	b.sendKeys("nav a[href$=sources]", enter)
	b.sendKeys("tr[data-key=shop] a", enter)
	b.waitForText(`tr[data-key="shop.customers"]`, "in memory, as customers")
	assert.NotContains(t, b.waitForText(`tr[data-key="shop.customers"]`), "Cache…", "a mapping already caches the whole table")
	b.waitForText(`tr[data-key="shop.sales"]`, "as big_sales", "Cache…")
	b.sendKeys(`[aria-label="Cache shop.orders"]`, enter)
	b.sendKeys("dialog [value=ssd]", " ")
	b.sendKeys("dialog [name=lifetime]", "soon")
	b.waitForText("dialog [data-problem]", `"soon" is not a duration`)
	b.sendKeys("dialog [name=lifetime]", kb.Backspace+kb.Backspace+kb.Backspace+kb.Backspace+"2h")
	b.sendKeys("dialog [name=strategy]", kb.ArrowDown)
	b.waitForText("dialog [name=sql]:not([aria-busy])",
		"OFFSITE CACHE TABLE shop.orders TO SSD\n"+`WITH (expireInSec "7200", deltaColumn "sold_on", deltaCycle "Daily") NOWAIT;`)
	gate := shop.Connect(t)
	_, err := gate.Exec(t.Context(), `select pg_advisory_lock(7)`)
	require.NoError(t, err)
	b.sendKeys("dialog .primary", enter)

	// Watch the load progress. The page must update without a reload and preserve the focus.
	b.waitForText("h1", "shop.orders", "running")
	b.waitForText(".facts .progress", "rows")
	b.focus(`[data-dialog*=backfill]`)
	_, err = gate.Exec(t.Context(), `select pg_advisory_unlock(7)`)
	require.NoError(t, err)
	b.waitForText("h1", "fresh")
	b.waitForText(".facts", "ssd", "1,234")
	b.waitForValue(`document.activeElement.innerText`, "Backfill")
	cached := status("shop.orders")[0]
	assert.Equal(t, []string{"ssd", "partitions", "daily"}, []string{string(cached.Tier), string(cached.Refresh), string(cached.Schedule)})
	assert.NotNil(t, cached.UncacheAt)

	// Backfill one day.
	b.runActions(chromedp.KeyEvent(enter))
	b.sendKeys("dialog [name=from]", "2026-01-01\t2026-01-02"+enter)
	b.waitForText("tbody tr", "succeeded", "console as larder", shop.Rows(t, `select count(*) from sales where sold_on = '2026-01-01'`)[0][0])

	// Run a job, of which one run fails.
	b.sendKeys("nav a[href$=jobs]", enter)
	b.sendKeys("tr[data-key=nightly] a", enter)
	b.sendKeys(`[action$=run-job] button`, enter)
	b.waitForText("h1", "nightly", "failed")
	b.waitForText(".node.good", "customers")
	b.waitForText(".node.warning", "best", "skipped")
	b.waitForValue(`String(document.querySelectorAll(".span rect").length)`, "2")

	// Open the failed run, and retry it.
	b.sendKeys(".node.bad", enter)
	b.waitForText("h1", "refresh ratios", "failed")
	b.waitForText("[data-error]", "division by zero")
	failed := b.waitForValue("location.href")
	shop.Exec(t, `update divisors set divisor = 1`)
	b.sendKeys(`[action$=retry] button`, enter)
	b.waitForText("h1", "succeeded")
	assert.NotEqual(t, failed, b.waitForValue("location.href"))

	// The history shows which frontend started each job.
	p.mustRun(t, "refresh", "customers")
	b.sendKeys("nav a[href$=jobs]", enter)
	b.waitForText("section tbody tr", "refresh customers", "command line as larder")
	b.waitForText("section tbody tr:nth-child(2)", "console as larder")

	// Create a job, and edit it.
	b.sendKeys(`[data-dialog$="dialog/job"]`, enter)
	b.sendKeys("dialog [name=name]", "weekend\tcustomers\t\tweekly"+enter)
	b.waitForText(".facts", "weekly", "in the console")
	b.sendKeys(`[data-dialog*="dialog/job"]`, enter)
	b.waitForText("dialog [name=schedule]", "weekly")
	b.sendKeys("dialog [name=refresh]", kb.End+", ratio"+enter)
	b.waitForText("dialog [data-problem]", `mean "ratios"`)
	b.sendKeys("dialog [name=refresh]", "s")
	b.sendKeys("dialog [name=timeout]", "4h"+enter)
	b.waitForText(".facts", "weekly", "4h")
	b.waitForText(".footnote", "customers, ratios")

	// Run a query twice. The second result comes from the result cache.
	b.sendKeys("nav a[href$=sql]", enter)
	b.sendKeys("#query textarea", "select name from customers order by id")
	b.sendKeys("#query textarea", enter, chromedp.KeyModifiers(kb.ModifierCtrl))
	b.waitForText("#result", "memory", "3 rows", shop.Rows(t, `select name from customers where id = 2`)[0][0])
	b.sendKeys("#query .primary", enter)
	b.waitForText("[data-layer]", "result")
	b.waitForValue(`String(document.querySelectorAll("#result img").length)`, "0")

	// Search, and uncache.
	b.sendKeys("nav a[href$=caches]", enter)
	b.waitForText("h1", "Caches")
	b.runActions(chromedp.KeyEvent("/" + kb.Backspace + "ORD")) // chromedp types the character even if the page calls preventDefault
	b.waitForValue(`"(" + [...document.querySelectorAll("tbody th")].map(e => e.innerText) + ")" + location.search`, "(shop.orders)?q=ORD")
	b.sendKeys("tbody th a", enter)
	b.sendKeys(`[data-dialog*=uncache]`, enter)
	b.waitForText("dialog [name=sql]", "OFFSITE UNCACHE TABLE shop.orders NOWAIT;")
	b.sendKeys("dialog .danger", enter)
	b.waitForValue(`"(" + [...document.querySelectorAll("tbody th")].map(e => e.innerText) + ")"`, "(best,big_sales,customers,ratios)")

	// The browser sends the cookie with a form from another port of this host, but the request is
	// rejected.
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		_, _ = fmt.Fprintf(w, `<form method="post" action="%s/console/pause"><input name="name" value="nightly"><button></button></form>`, server.HTTP)
	}))
	defer other.Close()
	b.open(other.URL)
	b.sendKeys("button", enter)
	b.waitForText("body", "cross-origin request")
	assert.False(t, parseJSON[httpapi.Jobs](t, p.mustRun(t, "jobs", "--json")).Jobs[0].Paused)
}

func TestFleetInABrowser(t *testing.T) {
	t.Parallel()
	s := startServices(t)
	const yaml = `
storage: {lake: "${LAKE}"}
sources:
  shop: {url: "${SHOP_URL}"}
  plant: {url: "${SHOP_URL}", queue: plant-network, live: false}
mappings:
  orders: {source: shop, table: orders, cache: {tier: memory}}
  clicks: {source: shop, table: orders, cache: {tier: memory, node: edge}}`
	primary := newMember(t, yaml, s.fleetEnv)
	primary.mustRun(t, "refresh", "orders")
	primary.process.stop(t, syscall.SIGTERM)
	// With its primary down, a new replica cannot catch up.
	_, replica := newProject(t, yaml, s.fleetEnv...).serve(t)
	const first, second = "[data-node=main] tbody tr", "[data-node=main] tbody tr:nth-child(2)"

	b := newBrowser(t)
	b.open(replica.Console)
	b.sendKeys("nav a[href$=fleet]", kb.Enter)
	b.waitForText(first, "primary", "down", "last seen")
	b.waitForText(second, "replica", "lagging", "1 cache, for")
	b.waitForText("[data-node=edge]", "1 cache", "No server")
	b.waitForText("#queues [data-key=default]", "left to the servers", "shop")
	b.waitForText("#queues [data-key=plant-network]", "no listener", "plant")
	b.waitForText(".notices", "primary of node main", "larder serve --node edge", "larder worker --queue plant-network")

	primary.start(t)
	startWorker(t, s.fleetEnv, "--queue", "plant-network", "--slots", "3")
	b.waitForText(first, "primary", "up")
	b.waitForText(second, "replica", "up", "none")
	b.waitForText("#workers tbody tr", "up", "plant-network", "3")
	b.waitForText("#queues [data-key=plant-network]", "listening", "1 worker", "3 slots")
	assert.Equal(t, "Runs wait: node edge has no server; start one with `larder serve --node edge`", b.waitForText(".notices"))

	b.sendKeys("nav a[href$=jobs]", kb.Enter)
	b.waitForText("section tbody", "maintain orders", "larder itself", "command line as larder")
}
