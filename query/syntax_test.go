package query_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/query/pg"
)

func TestOnlyExcludesChildTables(t *testing.T) {
	db := newShop(t)
	db.Exec(t, `create table parent (id int, secret text); create table child () inherits (parent);
		insert into parent values (1, 'a'), (-1, 'b'); insert into child values (2, 'c');
		create table sliced (id int) partition by list (id); create table slice partition of sliced default; insert into sliced values (1);
		create view everyone as select id from parent; create view positive as select id from only parent where id > 0`)
	const mappings = `mappings:
  parent: {source: shop, table: parent}
  sliced: {source: shop, table: sliced}
  everyone: {source: shop, table: everyone}
  filtered: {source: shop, table: parent, where: "parent.id > 0", exclude_columns: [secret]}
results: {}
`
	conn := db.Connect(t)
	for _, tier := range []string{"live", "memory"} {
		l := newLarder(t, shopSource(db.URL)+mappings+tierSettings[tier])
		if tier != "live" {
			l.load("*")
		}
		for _, sql := range []string{
			"select count(*) from parent", "select count(*) from only parent", "select * from only (parent) p join parent * q on p.id <= q.id",
			"table only sliced", "table only everyone", "with parent as (select 1) table only parent",
		} {
			l.assertConforms(t, queryPostgres(t, conn, sql), query.Request{})
		}
		assert.Equal(t, db.Rows(t, "table positive"), l.queryRows(newRequest("table only filtered")))
	}
}

func TestUnhandledSyntaxIsRejected(t *testing.T) {
	db := newShop(t)
	l := newLarder(t, shopSource(db.URL)+shopMappings)
	for sql, message := range map[string]string{
		"select * from other.public.orders":                               "a database name",
		"select other.public.orders.id from orders":                       "a database name",
		"select 1::setof int":                                             "SETOF",
		"select * from rows from (generate_series(1, 2))":                 "ROWS FROM",
		"select * from orders join customers using (id) as j":             "an alias after USING",
		"select id from orders window unused as (order by 'a' is json)":   "json is predicate",
		"select * from orders where exists (select xmlelement(name a))":   "xml expr",
		"select * from generate_series(variadic array[1, 2])":             "VARIADIC",
		"with recursive t(n) as (select 1) cycle n set c using p table t": "CYCLE",
	} {
		l.assertFails(newRequest(sql), pg.NotSupported, message)
	}
	for _, sql := range []string{"select make_interval(1) over ()", "select * from generate_series(distinct 1, 2)", "select int4(1 order by 1)"} {
		l.assertFails(newRequest(sql), pg.WrongObject, "neither an aggregate nor a window function")
	}
	l.assertFails(newRequest("with recursive t(n) as (select 1 union select n from t for update) table t"), pg.ReadOnly, "read-only")
}

func TestNullTestOfCompositeTestsItsFields(t *testing.T) {
	db := newShop(t)
	db.Exec(t, `create type pair as (a int, b text); create type span as range (subtype = float8);
		create table pairs (id int primary key, c pair, r int4range, s span);
		insert into pairs values (1, (null, null), '(,)', '(,)'), (2, (1, null), '(,5)', '(,5)'), (3, (1, ',)"'), 'empty', '[1,)'), (4, (1, ''), null, null), (5, null, null, null)`)
	conn := db.Connect(t)
	for _, tier := range []string{"live", "memory"} {
		l := newLarder(t, shopSource(db.URL)+"mappings: {pairs: {source: shop, table: pairs}}\n"+tierSettings[tier])
		if tier != "live" {
			l.load("*")
		}
		for _, sql := range []string{
			"select id, c is null, c is not null, r is null, r is not null, s is null, s is not null, row(c) is null from pairs",
			"select id from pairs where c is null", "select id from pairs where c is not null",
			"select id, w is null, w is not null from (select id, row(r, s) w from pairs) t",
		} {
			l.assertConforms(t, queryPostgres(t, conn, sql), query.Request{})
		}
	}
}
