package query_test

import (
	"math/rand/v2"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/larder-cache/larder/query/pg"
)

// grammar maps each nonterminal to its productions: the terminating ones, and the recursive ones.
var grammar = map[string][2][]string{
	"int": {
		{"id", "quantity", "customer_id", "0", "7", "-3", "null::int"},
		{
			"(<int> + <int>)", "(<int> * <int>)", "(<int> / nullif(<int>, 0))", "(<int> % 5)", "length(<text>)", "(<date> - <date>)",
			"<numeric>::int", "coalesce(<int>, <int>)", "case when <bool> then <int> else <int> end", "strpos(<text>, <text>)", "abs(<int>)",
		},
	},
	"numeric": {
		{"total", "discount", "1.5", "-0.25", "100.005"},
		{
			"(<numeric> + <int>)", "(<numeric> - <numeric>)", "(<numeric> * <numeric>)", "round(<numeric> / nullif(<int>, 0), 2)", "round(<numeric>, 1)",
			"floor(<numeric> / 0.05)", "trunc(<numeric>)", "greatest(<numeric>, <int>)", "extract(day from <timestamp>)", "extract(epoch from <interval>)", "(<numeric> % 0.7)",
		},
	},
	"text": {
		{"status", "'open'", "''", "'e'", "null::text"},
		{
			"(<text> || <int>)", "substr(<text>, <int>::int)", "substr(<text>, <int>::int, 2)", "left(<text>, <int>::int)", "right(<text>, <int>::int)", "<date>::text",
			"replace(<text>, <text>, <text>)", "lpad(<text>, <int>::int % 9, <text>)", "split_part(<text>, <text>, 2)", "concat(<text>, <bool>)", "btrim(<text>, <text>)",
			"to_char(<timestamp>, 'IW Dy HH24')", "nullif(<text>, <text>)", "<interval>::text",
		},
	},
	"date": {{"ordered_on", "date '2024-02-29'"}, {"(<date> + <int>::int % 400)", "<timestamp>::date", "least(<date>, <date>)"}},
	"timestamp": {
		{"ordered_at", "shipped", "timestamp '2024-03-10 02:30'", "timestamptz '2024-11-03 05:30+00'"},
		{"(<timestamp> + <interval>)", "(<date> - <interval>)", "date_trunc('week', <timestamp>)", "date_trunc('hour', <timestamp>)", "(<timestamp> at time zone 'Europe/Paris')"},
	},
	"interval": {
		{"took", "interval '1 month'", "interval '-1 day 90 minutes'"},
		{"(<timestamp> - <timestamp>)", "(<interval> * 2.5)", "(<interval> / 3)", "(<interval> - <interval>)", "age(<date>::timestamp, <date>::timestamp)"},
	},
	"bool": {
		{"<filter>"},
		{
			"(<int> < <numeric>)", "(<text> >= <text>)", "(<timestamp> <= <date>)", "(<text> like <text> || '%')", "(<int> in (<int>, <int>))", "(not <bool>)",
			"(<bool> or <bool>)", "(<numeric> is distinct from <int>)", "(<int> = any (array[<int>, <int>]))", "(<timestamp> between <timestamp> and <timestamp>)",
		},
	},

	// Filters and the queries around them, which determine what is pushed down to tiers and
	// sources.
	"filter": {
		{
			"(id < 40)", "(id in (3, 60, 61))", "(status = 'open')", "(status is null)", "(total is not null)", "(total >= 333.335)", "(customer_id = 2)", "true",
			"(ordered_on between '2024-02-01' and '2024-08-01')", "(ordered_at > '2024-06-01')", "(id > 100 or id < 10)", "(quantity <> 3)", "(50 <= id)",
		},
		{"(<filter> and <filter>)", "(<filter> or <filter>)", "(not <filter>)"},
	},
	"rows": {
		{"orders"},
		{
			"(select * from <rows> o where <filter>)", "(select * from <rows> o order by id, status, ordered_on limit 50)", "(select distinct * from <rows> o)",
			"(select * from <rows> o union all select * from <rows> o)", "(select * from <rows> o except select * from orders where <filter>)",
			"(with w as (select * from <rows> o) select * from w where <filter>)",
			"(with w as (select * from <rows> o) select * from w where <filter> union all select * from w where <filter>)",
			"(select o.* from generate_series(1, 130, 3) n left join <rows> o on id = n and <filter>)",
			"(select o.* from <rows> o full join generate_series(1, 130, 3) n on id = n where <filter>)",
			"(select o.* from <rows> o left join generate_series(1, 130, 3) n on id = n and <filter>)",
			"(select b.* from <rows> a left join <rows> b on b.id = a.customer_id and a.id < 60 where a.customer_id = 2 and a.id < 30)",
			"(select a.* from <rows> a left join (select * from orders where <filter>) b on b.id = a.id and b.id > 50 where b.id is null)",
			"(select a.* from <rows> a join (select id n, status s from orders) b on n = id and s = status and n < 90)",
			"(select a.* from (select id n from orders where <filter>) b right join <rows> a on n = id)",
			"(select count(*) over () id, customer_id, status, quantity, total, discount, weight, ordered_on, ordered_at, shipped, took from <rows> o)",
		},
	},
	"values": {{"select id, <int> a, <numeric> b, <text> c, <timestamp> d, <interval> e, <bool> f from orders where id % 4 = 1"}},
	"slice": {{
		"select id, status from <rows> o where <filter>",
		"select count(*) from (select from <rows> o where <filter> limit 9 offset 2) t",
	}},
}

var nonterminal = regexp.MustCompile(`<\w+>`)

func expandGrammar(random *rand.Rand, kind string, depth int) string {
	productions := grammar[kind][0]
	if recursive := grammar[kind][1]; recursive != nil && depth > 0 && random.IntN(5) > 0 {
		productions = recursive
	}
	return nonterminal.ReplaceAllStringFunc(productions[random.IntN(len(productions))], func(nonterminal string) string {
		return expandGrammar(random, nonterminal[1:len(nonterminal)-1], depth-1)
	})
}

func TestRandomQueriesMatchPostgreSQL(t *testing.T) {
	db := newShop(t)
	conn := db.Connect(t)
	const zone, rounds = "America/New_York", 80
	queryPostgres(t, conn, "set timezone = '"+zone+"'")
	for tier, kind := range map[string]string{"memory": "values", "live": "slice"} {
		l := newLarder(t, shopSource(db.URL)+shopMappings+tierSettings[tier])
		if tier != "live" {
			l.load("orders")
		}
		random, compared := rand.New(rand.NewPCG(1, 2)), 0
		for range rounds {
			expected := queryPostgres(t, conn, expandGrammar(random, kind, 4))
			request := newRequest(expected.sql)
			request.TimeZone = zone
			actual, err := l.runQuery(request)
			if expected.code != "" || pg.Code(err) == pg.OutOfRange {
				continue // either may overflow where the other does not
			}
			compared++
			assert.Empty(t, expected.diff(actual, err), expected.sql)
		}
		assert.Greater(t, compared, rounds*3/4, "queries compared for %s", tier)
	}
}
