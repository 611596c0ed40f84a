package query_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/query/pg"
)

func TestResultIsDerivedOnlyFromCoveringResult(t *testing.T) {
	l, db := newCachedShop(t, resultCacheEnabled)
	db.Exec(t, "update orders set customer_id = case when id = 1 then 1 else 2 end where id <= 100")
	l.load("orders")
	const daily = "select date_trunc('day', ordered_at), count(*), sum(total) from orders"
	// For each cached result: the queries that follow it, and the reason why each is not derived
	// from it.
	for cachedSQL, queries := range map[string]map[string]string{
		"select id, status, total, ordered_on from orders where ordered_on >= '2024-02-01' and ordered_on < '2024-06-01'": {
			"select total, id from orders where ordered_on >= '2024-02-01' and ordered_on < '2024-06-01'":                      "",
			"select id from orders where ordered_on between '2024-03-01' and '2024-03-31' and status is null order by id desc": "",
			"select status, avg(total) from orders where ordered_on >= '2024-04-01' and ordered_on < '2024-08-01' group by 1":  "",
			"select count(*), sum(total) from orders where ordered_on = '2024-03-01' and id < 0":                               "",
			"select id from orders where ordered_on = '2024-03-03' limit 1":                                                    "no ORDER BY",
			"select quantity from orders where ordered_on = '2024-03-03'":                                                      "does not store quantity",
			"select id from orders": "only some of the rows",
		},
		"select date_trunc('quarter', ordered_on) q, count(*), sum(total), max(quantity) from orders group by 1": {
			"select date_trunc('year', ordered_on), sum(total), count(*) from orders group by 1":              "",
			"select max(quantity) from orders where ordered_on >= '2024-01-01' and ordered_on < '2025-01-01'": "",
			"select count(*), sum(total) from orders where ordered_on >= '2030-01-01'":                        "",
			"select date_trunc('month', ordered_on), count(*) from orders group by 1":                         "finer granularity",
		},
		daily + " group by 1": {
			daily + " where ordered_at >= '2024-03-10 00:00' group by 1": "",
			daily + " where ordered_at >= '2024-03-10 12:00' group by 1": "finer granularity",
		},
		"select customer_id, avg(total), count(distinct status), percentile_cont(0.5) within group (order by quantity), sum(weight) from orders where id <= 100 group by 1": {
			"select avg(total) from orders where id <= 100":                                                      "does not store",
			"select count(distinct status) from orders where id <= 100":                                          "rolled up",
			"select percentile_cont(0.5) within group (order by quantity) from orders where id <= 100":           "rolled up",
			"select sum(weight) from orders where id <= 100":                                                     "order in which rows are read",
			"select count(distinct status) from orders where id <= 100 and customer_id = 2 group by customer_id": "",
		},
		"select customer_id, sum(total), count(total) from orders where id <= 100 group by 1": {
			"select avg(total) from orders where id <= 100":                                                             "",
			"select count(*) from (select sum(total) s from orders where id <= 100 group by customer_id) t where s > 1": "",
		},
		"select id, total from orders order by id limit 10":                   {"select sum(total) from orders": "computed with LIMIT"},
		"select status, count(*) from orders group by 1 having count(*) > 20": {"select count(*) from orders": "computed with HAVING"},
	} {
		for text, expectedReason := range queries {
			l.ClearResults()
			l.assertServedBy(scan, newRequest(cachedSQL))
			if expectedReason == "" {
				l.assertServedBy(derived, newRequest(text))
			} else {
				assert.Contains(t, l.explainReasons(newRequest(text)), expectedReason, text)
				l.assertServedBy(scan, newRequest(text))
			}
			l.assertServedBy(result, newRequest(text))
		}
	}
}

func TestDerivationUsesCheapestResult(t *testing.T) {
	l, db := newCachedShop(t, resultCacheEnabled)
	l.assertServedBy(scan, newRequest("select status, total from orders"))
	assert.NotContains(t, l.explainReasons(newRequest("select sum(total) from orders")), "groups")
	l.assertServedBy(derived, newRequest("select status, sum(total) from orders group by 1"))
	assert.Contains(t, l.explainReasons(newRequest("select sum(total) from orders")), "from the groups")

	db.Exec(t, "update orders set total = 1")
	l.load("orders")
	assert.Equal(t, [][]string{{"120.00"}}, l.assertServedBy(scan, newRequest("select sum(total) from orders")))
}

func TestRemainderIsNotReadFromCommitMissingInCatalog(t *testing.T) {
	l, db := newCachedShop(t, resultCacheEnabled)
	l.assertServedBy(scan, newRequest("select id, total from orders where id <= 60"))
	before, err := l.backends.Catalog.Definitions.Materializations(t.Context(), "orders")
	assert.NoError(t, err)
	db.Exec(t, "update orders set total = 1")
	l.load("orders")
	assert.NoError(t, l.backends.Catalog.Definitions.PutMaterialization(t.Context(), before[0]))
	assert.Equal(t, [][]string{{"100.00"}}, l.queryRows(newRequest("select sum(total) from orders where id <= 100")))
}

func TestDerivedResultsEnforceAccessRules(t *testing.T) {
	cachedLarder, db := newCachedShop(t, resultCacheEnabled)
	live := newLarder(t, resultCacheEnabled+liveShop(db.URL, "result_ttl: 1h")+regionalShop)
	for _, l := range []*larder{cachedLarder, live} {
		l.assertServedBy(scan, newRequest("table customers"))
		for user, ids := range map[string][][]string{"ann": {{"1"}, {"3"}}, "cy": {{"5"}, {"6"}}} {
			newUserRequest := func(text string) query.Request { return query.Request{SQL: text, User: user} }
			for _, layer := range []query.Layer{derived, result} {
				assert.Equal(t, ids, l.assertServedBy(layer, newUserRequest("select id from customers")))
			}
			// The cast fails for a row of another region, and its error would show a value.
			l.assertServedBy(derived, newUserRequest("select count(*) from customers where (case when id = 2 then name else '1' end)::int = 1"))
			assert.Len(t, l.assertServedBy(derived, newUserRequest("table customers"))[0], 10)
			assert.NotContains(t, l.queryRows(newUserRequest("select c::text from customers c order by id"))[0][0], ".50")
			for _, text := range []string{"select credit from customers", "select id from customers where credit > 0", "select id from customers order by credit"} {
				l.queryRows(newRequest(text))
				l.assertFails(newUserRequest(text), pg.Denied, "permission denied")
			}
		}
		l.ClearResults()
		l.assertServedBy(scan, query.Request{SQL: "select id, region from customers", User: "ann"})
		assert.Len(t, l.assertServedBy(scan, query.Request{SQL: "select id from customers", User: "cy"}), 2)
		assert.Len(t, l.assertServedBy(scan, newRequest("select id from customers")), 6)
	}
}

func TestSlidingWindowOverLargeCacheSwitchesToRollup(t *testing.T) {
	l := newLarder(t, resultCacheEnabled+salesModel("100000"))
	l.load("sales")
	var layers []query.Layer
	for month := 1; month <= 5; month++ {
		request := newRequest(fmt.Sprintf("select sold_on, sum(total) from sales where sold_on >= '2024-%d-01' and sold_on < '2024-%d-01' group by 1 order by 1", month, month+6))
		actual, err := l.runQuery(request)
		assert.NoError(t, errors.Join(err, l.WaitForProjections(t.Context())))
		assert.Equal(t, l.queryRows(withoutLayers(request)), actual.rows)
		layers = append(layers, actual.layer)
	}
	assert.Equal(t, []query.Layer{scan, derived, derived, query.LayerProjection, query.LayerProjection}, layers)
}

func TestRemainderCoversRowsExcludedByAnotherUsersRule(t *testing.T) {
	l := newLarder(t, resultCacheEnabled+salesModel("100"))
	l.load("sales")
	l.assertServedBy(scan, query.Request{SQL: "select id from sales", User: "early"})
	assert.Equal(t, [][]string{{"30"}}, l.assertServedBy(derived, newRequest("select count(*) from sales where id >= 40 and id < 70")))
}
