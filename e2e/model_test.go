package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/testenv"
	"github.com/larder-cache/larder/workflows"
)

const stackedModel = `
sources: {shop: {url: %q}}
mappings:
  orders:
    source: shop
    table: orders
    relationships: {buyer: {to: buyer, join: {buyer_id: id}}}
    cache: {tier: lake, refresh: partitions, partition: {column: day, by: month}, window: 7d}
  buyers: {source: shop, table: buyers, cache: {tier: ssd, format: delta}}
concepts:
  buyer: {key: [id], properties: [id, region], mappings: {buyers: {region: area}}, cache: {}}
views:
  paid: {sql: "select day, total, took, o.buyer.region from orders o where paid", cache: {tier: lake}}
cubes:
  sales:
    from: paid
    dimensions: {day: day, region: region}
    measures: {revenue: sum(total), average: avg(total), max_took: max(took)}
    cache: {refresh: partitions, partition: {column: day, by: month}, window: 7d}
`

func TestCubeTracksCachedInputsAndServesWithoutSource(t *testing.T) {
	db := testenv.DedicatedPostgres(t).NewDatabase(t)
	db.Exec(t, `create table buyers as select n as id, 'area ' || n % 2 as area from generate_series(1, 5) n;
		create table orders as select n as id, n % 6 as buyer_id, date '2024-01-01' + n % 150 as day, n * 1.25 as total,
			n % 7 > 0 as paid, n * interval '1 hour' as took from generate_series(1, 400) n`)
	s := startStack(t, fmt.Sprintf(stackedModel, db.URL))
	const rolledUp = `select region, measure(revenue)::numeric(12,2), round(measure(average), 4), measure(max_took) from sales group by 1 order by 1`
	const stored = `select day, region, revenue::numeric(12,2), round(average, 4) from sales order by 1, 2`
	const rows = ` from orders left join buyers b on b.id = buyer_id where paid `
	expected := func() [2][][]string {
		return [2][][]string{
			db.Rows(t, `select area, sum(total), round(avg(total), 4), max(took)`+rows+`group by 1 order by 1`),
			db.Rows(t, `select day, area, sum(total), round(avg(total), 4)`+rows+`group by 1, 2 order by 1, 2`),
		}
	}
	results := func() [2][][]string { return [2][][]string{s.queryRows(t, rolledUp), s.queryRows(t, stored)} }
	refresh := func(request workflows.JobRequest) { requireSucceeded(t, s.await(t, s.submit(t, request).ID)) }

	require.Equal(t, expected(), results(), "live")
	refresh(workflows.JobRequest{All: true, Work: model.Work{Operation: model.Refresh}})
	cachedResults := expected()
	db.Server.Stop(t)
	require.Equal(t, cachedResults, results(), "cached, with the source stopped")

	db.Server.Start(t)
	db.Exec(t, `update orders set total = total * 2 where day between '2024-03-01' and '2024-03-31'`)
	refresh(workflows.JobRequest{Names: []string{"orders"}, Work: model.Work{Operation: model.Refresh, From: "2024-03-01", To: "2024-04-01"}})
	require.Equal(t, expected(), results(), "a backfill far outside the cube's window reaches it")
}
