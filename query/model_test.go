package query_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/model/config"
	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/testenv"
)

const shopModel = `
mappings:
  shop_customers: {source: shop, table: customers}
  crm_customers: {source: shop, sql: "select 90 as cust_no, 'Zed' as name"}
  suppliers: {source: shop, sql: "select 200 as id, 'Acme' as name"}
  lines: {source: shop, table: Order Lines}
  products: {source: shop, sql: "select 'p' || n as code, n as price from generate_series(0, 4) n"}
  orders:
    source: shop
    table: orders
    relationships:
      customer: {to: customer, join: {customer_id: id}}
      products: {to: products, through: lines, join: {id: order}, then: {select: code}}
concepts:
  party: {key: [id], properties: [id, name], mappings: {suppliers: {}}}
  customer:
    inherits: party
    properties: [region, credit]
    mappings:
      shop_customers: {}
      crm_customers: {id: cust_no, region: null, credit: null}
    relationships:
      orders: {to: orders, join: {id: customer_id}}
views:
  recent: {sql: "select o.*, o.customer.region from orders o where id > 20"}
cubes:
  sales:
    from: recent
    dimensions: {region: region, month: "date_trunc('month', ordered_on)::date", status: status}
    measures:
      revenue: sum(total)
      orders: count(*)
      largest: max(total)
      average: avg(total)
      buyers: count(distinct customer_id)
      median: percentile_cont(0.5) within group (order by quantity)
      per_unit: sum(total) / nullif(sum(quantity), 0)
roles:
  regional:
    read:
      "*": {}
      shop_customers: {where: "region = user_attribute('region')", hide: [credit]}
      orders: {where: "customer_id in (select id from shop_customers)", hide: [discount]}
  reports: {read: {sales: {where: "status = 'open'", hide: [largest]}, customer: {}}}
users:
  emea: {role: regional, attributes: {region: EMEA}, password: typed-secret}
  apac: {role: regional, attributes: {region: APAC}, token: "${APAC_TOKEN}"}
  nowhere: {role: regional, password: x}
  reporter: {role: reports, password: x}
`

// newModel also defines the model as hand-written PostgreSQL views, which give the expected
// results.
func newModel(t *testing.T) *testenv.Database {
	db := newShop(t)
	db.Exec(t, `
		create view customer as select id, name, region, credit from customers union all select 90, 'Zed', null, null;
		create view recent as select o.*, c.region, date_trunc('month', ordered_on)::date as month
			from orders o left join customer c on c.id = o.customer_id where o.id > 20`)
	return db
}

func runLiveAndCached(t *testing.T, db *testenv.Database, test func(t *testing.T, l *larder)) {
	t.Run("live", func(t *testing.T) { test(t, newLarder(t, shopSource(db.URL)+shopModel)) })
	t.Run("cached", func(t *testing.T) {
		l := newLarder(t, shopSource(db.URL)+shopModel+tierSettings["memory"])
		l.load("*")
		l.apply(strings.Replace(shopSource(db.URL), "shop: {", "shop: {live: false, ", 1) + shopModel + tierSettings["memory"])
		test(t, l)
	})
}

func (l *larder) assertEquivalentSQL(t *testing.T, db *testenv.Database, user string, cases map[string]string) {
	conn := db.Connect(t)
	for text, referenceSQL := range cases {
		expected := queryPostgres(t, conn, referenceSQL)
		require.Empty(t, expected.code, referenceSQL)
		expected.sql = text
		l.assertConforms(t, expected, query.Request{User: user})
	}
}

func TestConceptsRelationshipsAndCubesMatchEquivalentSQL(t *testing.T) {
	db := newModel(t)
	runLiveAndCached(t, db, func(t *testing.T, l *larder) {
		l.assertEquivalentSQL(t, db, "", map[string]string{
			"table customer": "table customer",
			"table party":    "select id, name from customer union all select 200, 'Acme'",

			"select c.name, o.id from customer c, c.orders o where o.total > 900": "select c.name, o.id from customer c join orders o on o.customer_id = c.id where o.total > 900",
			"select c.id, count(o.id) from customer c left join c.orders o on o.total > 900 group by 1": `
				select c.id, count(o.id) from customer c left join orders o on o.customer_id = c.id and o.total > 900 group by 1`,
			"select id, orders.customer.name from orders where orders.customer.region is distinct from 'AMER'": `
				select o.id, c.name from orders o left join customer c on c.id = o.customer_id where c.region is distinct from 'AMER'`,
			"select id from customer c where not exists (select from c.orders)": "select id from customer c where not exists (select from orders where customer_id = c.id)",
			"select c.id, sum(c.orders.products.price) from customer c group by 1": `
				select c.id, sum(right(l."select", 1)::int) from customer c left join orders o on o.customer_id = c.id left join "Order Lines" l on l."order" = o.id group by 1`,

			"select region, month, status, revenue, average from sales": "select region, month, status, sum(total) revenue, avg(total) average from recent group by 1, 2, 3",
			"select status, measure(revenue), measure(orders) n, measure(largest) l, count(*) from sales group by 1": `
				select status, sum(total) measure, count(*) n, max(total) l, count(distinct (region, month)) from recent group by 1`,
			"select region, measure(average) a, measure(buyers) b, measure(s.median) m, measure(per_unit) u from sales s where month > '2024-03-01' group by 1 having measure(orders) > 5": `
				select region, avg(total) a, count(distinct customer_id) b, percentile_cont(0.5) within group (order by quantity) m, sum(total) / sum(quantity) u
				from recent where month > '2024-03-01' group by 1 having count(*) > 5`,
			"select status, measure(average) a, measure(per_unit) u from sales group by 1":  "select status, avg(total) a, sum(total) / sum(quantity) u from recent group by 1",
			"select measure(orders) n, measure(revenue) r from sales where status = 'none'": "select 0::bigint n, null::numeric r",
			"select v.s, measure(orders) n, measure(average) a from (values ('open'), ('none')) v(s) left join sales on status = s group by 1": `
				select v.s, count(id) n, avg(total) a from (values ('open'), ('none')) v(s) left join recent on status = s group by 1`,
		})
		l.assertFails(newRequest("select measure(averag) from sales"), pg.UndefinedColumn, `did you mean "average"`)
		l.assertFails(newRequest("select measure(buyers), count(*) from sales"), pg.NotSupported, "other aggregates")
		l.assertFails(newRequest("select measure(buyers) from sales where revenue > 5"), pg.NotSupported, "measure(revenue)")
		l.assertFails(newRequest("select o.custmer.name from orders o"), pg.UndefinedTable, `did you mean "customer"`)
	})
}

func TestSumsAndAveragesOfACachedCubeComeFromItsOwnRows(t *testing.T) {
	db := newModel(t)
	file := strings.NewReplacer(
		"cubes:\n", "cubes:\n  heavy: {from: orders, dimensions: {status: status}, measures: {weight: avg(weight), cut: avg(discount) filter (where id > 9)}}\n",
		"views:\n", "views:\n  copied: {sql: table heavy}\n",
	).Replace(shopModel)
	l := newLarder(t, shopSource(db.URL)+file+tierSettings["memory"])
	l.load("*")
	assert.Equal(t, "sales:memory", l.explainOrigins(newRequest("select measure(average), measure(per_unit) from sales")))
	assert.Equal(t, "heavy:memory", l.explainOrigins(newRequest("select measure(cut) from heavy")))
	assert.Equal(t, "orders:memory", l.explainOrigins(newRequest("select measure(weight) from heavy")), "sums of floats are not rolled up")
	const groupedSQL = "select status, avg(weight) weight, avg(discount) filter (where id > 9) cut from orders group by 1"
	l.assertEquivalentSQL(t, db, "", map[string]string{
		"select measure(cut) from heavy": "select avg(discount) filter (where id > 9) measure from orders", "table heavy": groupedSQL, "table copied": groupedSQL,
	})
	assert.Equal(t, "sales:memory", l.explainOrigins(newRequest("select measure(revenue) from sales")))
	assert.Equal(t, "recent:memory", l.explainOrigins(newRequest("select measure(revenue), measure(buyers) from sales")))
}

func TestAccessRulesApplyInEveryLayer(t *testing.T) {
	db := newModel(t)
	runLiveAndCached(t, db, func(t *testing.T, l *larder) {
		for user, region := range map[string]string{"emea": "'EMEA'", "apac": "'APAC'", "nowhere": "null"} {
			regionFilter := " where region = " + region
			l.assertEquivalentSQL(t, db, user, map[string]string{
				"table customer":                                        "select id, name, region from customer" + regionFilter + " or id = 90",
				"select c from customer c where id < 90":                "select c from (select id, name, region from customer" + regionFilter + ") c",
				"select to_jsonb(c) ? 'credit' x from shop_customers c": "select false x from customers" + regionFilter,
				"select count(*) from orders":                           "select count(*) from orders join customer c on c.id = customer_id" + regionFilter,
				"select id from shop_customers where id = 2":            "select 2 id where false",
				"select sum(revenue) from sales":                        "select sum(total) from recent" + regionFilter,
				"select measure(average) from sales":                    "select avg(total) measure from recent" + regionFilter,
				"select count(c.orders.id) from customer c":             "select count(*) from orders join customer c on c.id = customer_id" + regionFilter,
				// These casts fail for the rows of another region, and their errors would show a value.
				"select count(*) from orders where (case when customer_id = 2 then 'x' else '1' end)::int = 1": "select count(*) from orders join customer c on c.id = customer_id" + regionFilter,
				"select count(*) from shop_customers where (case when id = 2 then name else '1' end)::int = 1": "select count(*) from customers" + regionFilter,
			})
		}
		for _, text := range []string{
			"select credit from shop_customers", "select id from customer where credit > 0", "select id from customer order by credit",
			"select discount from recent", "select o.customer.credit from orders o", "select count(*) from (select credit from customer) t",
			"select 1 from customer a join customer b using (credit)", "select sum(discount) from orders", "table shop.orders",
			"select d from customer c(a, b, c, d)",
		} {
			l.assertFails(query.Request{SQL: text, User: "emea"}, pg.Denied, "permission denied")
		}
		l.assertFails(query.Request{SQL: "select 1", User: "unknown"}, pg.Denied, "does not exist")

		l.assertEquivalentSQL(t, db, "reporter", map[string]string{
			"select sum(revenue) from sales":     "select sum(total) from recent where status = 'open'",
			"select measure(average) from sales": "select avg(total) measure from recent where status = 'open'",
		})
		for _, text := range []string{"table orders", "select measure(largest) from sales", "select measure(buyers), measure(largest) from sales", "select c.orders.id from customer c"} {
			l.assertFails(query.Request{SQL: text, User: "reporter"}, pg.Denied, "permission denied")
		}
		_, err := l.runQuery(query.Request{SQL: "table suppliars", User: "reporter"})
		assert.NotContains(t, err.Error(), "suppliers", "a suggestion names only what the user may read")
	})
}

func TestMetadataListsOnlyReadableDatasetsAndColumns(t *testing.T) {
	l := newLarder(t, shopSource(newModel(t).URL)+shopModel)
	names, err := l.ListNames(t.Context(), "reporter")
	require.NoError(t, err)
	assert.Equal(t, []string{"customer", "sales"}, names)
	names, err = l.ListNames(t.Context(), "")
	require.NoError(t, err)
	assert.Subset(t, names, []string{"orders", "shop.kinds", "shop.Order Lines"})

	for user, expected := range map[string][2]int{"": {4, 1}, "emea": {3, 1}, "reporter": {4, 0}} {
		customer, err := l.DescribeDataset(t.Context(), user, "customer")
		require.NoError(t, err)
		assert.Equal(t, expected, [2]int{len(customer.Columns), len(customer.Relationships)}, user)
		assert.Equal(t, []string{"id"}, customer.Key)
	}
}

func TestInlinePasswordsAreNotStoredInDefinitions(t *testing.T) {
	l := newLarder(t, shopSource("postgres://localhost/unused")+shopModel)
	defs, err := l.backends.Catalog.Definitions.Current(t.Context())
	require.NoError(t, err)
	stored, err := json.Marshal(defs)
	require.NoError(t, err)
	assert.NotContains(t, string(stored), "typed-secret")
	password, err := l.backends.Catalog.Definitions.Expand(defs.Users["emea"].Password)
	require.NoError(t, err)
	assert.Equal(t, "typed-secret", password)
}

func TestChangedRelationshipChangesDependentFingerprints(t *testing.T) {
	file := shopSource("postgres://localhost/unused") + shopModel
	l := newLarder(t, file)
	before := l.getDataset("sales")
	assert.ElementsMatch(t, []string{"orders", "customer"}, l.getDataset("recent").Inputs)
	l.apply(strings.Replace(file, "join: {customer_id: id}", "join: {quantity: id}", 1))
	assert.NotEqual(t, before.Fingerprint, l.getDataset("sales").Fingerprint)
}

func TestValidationErrorsReportTheirLocation(t *testing.T) {
	for _, testCase := range [][3]string{
		{"inherits: party", "inherits: part", `concepts.customer.inherits: no concept "part"; did you mean "party"?`},
		{"party: {key", "party: {inherits: customer, key", "reads itself"},
		{"{id: cust_no", "{idd: cust_no", `crm_customers.idd: "idd" is not among the concept's properties`},
		{"{suppliers: {}}", "{supliers: {}}", `did you mean "suppliers"?`},
		{"o.customer.region", "o.custmer.region", `views.recent.sql: orders has no relationship "custmer"`},
		{"to: customer,", "to: nobody,", "relationships.customer.to"},
		{", then: {select: code}", "", "through and then go together"},
		{"from: recent", "from: recnt", `cubes.sales.from: no dataset "recnt"`},
		{"count(*)", "count(*", "cubes.sales.measures.orders: syntax error"},
		{"largest: max", "status: max", "is also the name of a dimension"},
		{`"status = 'open'"`, `"true) or (true"`, "roles.reports.read.sales.where: syntax error"},
		{`"*": {}`, `"*": {hide: [x]}`, "not a glob"},
		{"{role: reports", "{role: report", `did you mean "reports"?`},
		{"reports, password: x", "reports", "needs a password or a token"},
	} {
		require.Contains(t, shopModel, testCase[0])
		file := shopSource("postgres://localhost/unused") + strings.Replace(shopModel, testCase[0], testCase[1], 1)
		_, err := config.Parse("larder.yaml", []byte(file), query.Inputs)
		assert.ErrorContains(t, err, testCase[2])
	}
}

func TestDimensionsAndRulesCanFollowRelationships(t *testing.T) {
	db := newModel(t)
	file := strings.NewReplacer(
		"cubes:\n", "cubes:\n  by_name: {from: orders, dimensions: {name: orders.customer.name}, measures: {average: avg(total)}}\n",
		"views:\n", "views:\n  mine: {sql: select current_user}\n",
		"roles:\n", "roles:\n  own: {read: {by_name: {}, orders: {where: lower(orders.customer.region) = current_user}}}\n",
		"users:\n", "users:\n  amer: {role: own, password: x}\n",
	).Replace(shopModel)
	l := newLarder(t, shopSource(db.URL)+file)
	const joined = " from orders left join customer c on c.id = customer_id"
	l.assertEquivalentSQL(t, db, "", map[string]string{
		"select name > 'B' late, measure(average) from by_name group by 1": "select name > 'B' late, avg(total) measure" + joined + " group by 1",
	})
	l.assertEquivalentSQL(t, db, "amer", map[string]string{"table by_name": "select name, avg(total) average" + joined + " where region = 'AMER' group by 1"})
	l.assertFails(newRequest("table mine"), pg.NotSupported, "its cache is shared")
}
