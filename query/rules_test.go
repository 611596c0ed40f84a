package query_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/query/pg"
)

func TestRulesOnlyRemoveRowsAndApplyUnderEveryName(t *testing.T) {
	db := newModel(t)
	l := newLarder(t, shopSource(db.URL)+strings.NewReplacer(
		"views:\n", "views:\n  names: {sql: table customer, cache: memory}\n  spelt: {sql: select id from shop_public.customers, cache: memory}\n",
		"roles:\n", `roles:
  many: {read: {customer: {where: customer.orders.total > 900}}}
  some: {read: {customer: {where: exists(select from customer.orders o where o.total > 900)}}}
  heir: {read: {"*": {}, party: {where: "party.name <> 'Zed'", hide: [name]}}}
  short: {read: {spelt: {}, shop.customers: {where: id = 1}}}
  long: {read: {"shop.*": {}, shop_public.customers: {where: id = 1}}}
`,
		"users:\n", `users:
  many: {role: many, password: x}
  some: {role: some, password: x}
  heir: {role: heir, password: x}
  short: {role: short, password: x}
  long: {role: long, password: x}
`).Replace(shopModel))
	l.load("names", "spelt")
	l.assertFails(query.Request{SQL: "table customer", User: "many"}, pg.NotSupported, "exists(select from customer.orders r")
	l.assertEquivalentSQL(t, db, "some", map[string]string{"table customer": "select * from customer where id in (select customer_id from orders where total > 900)"})
	const inherited = "select id, region, credit from customer where name <> 'Zed'"
	l.assertEquivalentSQL(t, db, "heir", map[string]string{
		"table customer": inherited, "table names": inherited,
		"table party": "select id from customer where name <> 'Zed' union all select 200",
	})
	l.assertFails(query.Request{SQL: "select name from customer", User: "heir"}, pg.Denied, "permission denied")
	assert.Equal(t, [][]string{{"1"}}, l.queryRows(query.Request{SQL: "table spelt", User: "short"}))
	assert.Equal(t, [][]string{{"1"}}, l.queryRows(query.Request{SQL: "select id from shop.customers", User: "long"}))
}

func TestCubesThatCannotBeRolledUpAreRejected(t *testing.T) {
	l := newLarder(t, shopSource(newModel(t).URL)+strings.Replace(shopModel, "cubes:\n", `cubes:
  fanned: {from: orders, dimensions: {p: orders.products.price}, measures: {m: sum(total)}}
  bare: {from: orders, measures: {m: total}}
  mixed: {from: orders, measures: {m: sum(total) + quantity}}
  sound: {from: orders, measures: {m: "count(*) filter (where id = 1)", n: "string_agg(status::text, ',' order by id)"}}
`, 1))
	l.assertFails(newRequest("select measure(m) from fanned"), pg.NotSupported, "on a view or on the link dataset")
	l.assertFails(newRequest("select measure(m) from bare"), pg.Grouping, "not an aggregate")
	l.assertFails(newRequest("select measure(m) from mixed"), pg.Grouping, "not an aggregate")
	assert.Equal(t, [][]string{{"1"}}, l.queryRows(newRequest("select measure(m) from sound")))
}
