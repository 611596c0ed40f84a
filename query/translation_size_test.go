package query_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/query/translate"
	"github.com/larder-cache/larder/query/udf"
)

// nestedForms are integer expressions that use their operand X more than once.
var nestedForms = []string{
	"case X when 1 then 2 when 2 then 3 else 1 end",
	"case X when 1 then (select 2) when (select 2) then 3 else 1 end",
	"(X between 0 and 9)::int",
	"(X between symmetric (select 9) and 0)::int",
	"(1 between symmetric X and 0)::int",
	"(X in (1, 2))::int",
	"(X in (1, 2.5::float8))::int",
	"((X, 1) in ((1, 1), (2, 1)))::int",
	"((X, 1) <= (1, 2))::int",
	"(X > any (array[0, 5]))::int",
	"(X > all (array_remove(array[0, 5], 5)))::int",
	"(X = any (array_remove(array[1, 5], 5)))::int",
	"nullif(X, 7)",
	"cardinality(array_remove(array[1, 2], X))",
	"((array[1, 2, 3])[X:3])[1]",
	"length(split_part(X::text, ',', 1))",
	"round(1.5, X)::int",
	"extract(day from timestamp '2024-01-02' + X * interval '1 ms')::int",
	"extract(second from (timestamp '2024-01-02' + X * interval '1 s')::timestamp(0))::int",
	"(X::float8 * 1 + 0)::int",
}

var functionNamePattern = regexp.MustCompile(`^\w+$`)

func nest(form, operand string, depth int) string {
	for range depth {
		operand = strings.Replace(form, "X", operand, 1)
	}
	return operand
}

// translatedSize returns the size of the engine's SQL for a query that reads no dataset.
func translatedSize(t *testing.T, sql string) (int, error) {
	statement, err := translate.Parse(sql)
	require.NoError(t, err, sql)
	zone, err := time.LoadLocation("America/New_York")
	require.NoError(t, err)
	plan, err := translate.Translate(statement, nil, translate.Options{Zone: zone})
	if err != nil {
		return 0, err
	}
	return len(plan.SQL(nil)), nil
}

// assertLinear checks that nesting form twice as deep makes its translation about twice as large.
func assertLinear(t *testing.T, form string) {
	var sizes []int
	for _, depth := range []int{8, 16} {
		size, err := translatedSize(t, "select "+nest(form, "n", depth)+" from generate_series(1, 3) n")
		require.NoError(t, err, form)
		sizes = append(sizes, size)
	}
	assert.Less(t, sizes[1], 3*sizes[0], form)
}

func TestNestedOperandsAreTranslatedOnce(t *testing.T) {
	db := newShop(t)
	conn, l := db.Connect(t), newLarder(t, "")
	for _, form := range nestedForms {
		assertLinear(t, form)
		if !t.Failed() {
			l.assertConforms(t, queryPostgres(t, conn, "select "+nest(form, "n", 6)+" as v from generate_series(1, 3) n"), query.Request{})
		}
	}
	// PostgreSQL itself copies the operand of BETWEEN, so it cannot be the reference at this depth.
	for _, form := range []string{nestedForms[0], nestedForms[2], nestedForms[5]} {
		require.False(t, t.Failed())
		assert.Equal(t, [][]string{{"1"}}, l.queryRows(newRequest("select "+nest(form, "n", 30)+" from generate_series(1, 1) n")), form)
	}
}

func TestEveryFunctionIsTranslatedInLinearSize(t *testing.T) {
	checkedCount := 0
	for _, signature := range translate.Signatures() {
		for nested := range signature.Params {
			args := make([]string, len(signature.Params))
			for i, param := range signature.Params {
				if param.Kind == pg.Unknown {
					param.Kind = pg.Text
				}
				switch {
				case i == nested:
					args[i] = "X::text::" + param.String()
				case param.Is(pg.Text) && slices.Contains([]string{"extract", "date_part", "date_trunc"}, signature.Name) && i == 0:
					args[i] = "'hour'"
				default:
					args[i] = "n::text::" + param.String()
				}
			}
			form := `"` + signature.Name + `"(` + strings.Join(args, ", ") + ")"
			if !functionNamePattern.MatchString(signature.Name) {
				form = "(" + args[0] + " " + signature.Name + " " + args[1] + ")"
			}
			// Some arguments must be constants.
			if _, err := translatedSize(t, "select "+nest(form, "n", 1)+" from generate_series(1, 3) n"); err == nil {
				assertLinear(t, form)
				checkedCount++
			}
		}
	}
	assert.Greater(t, checkedCount, 400)
}

func TestRandomOperandIsEvaluatedOnce(t *testing.T) {
	const sql = "select count(case (random() < 0.5) when true then 1 when false then 1 end), count(nullif(nullif(random() < 0.5, true), false)) from generate_series(1, 500)"
	assert.Equal(t, [][]string{{"500", "0"}}, newLarder(t, "").queryRows(newRequest(sql)))
}

func TestLongRowListIsJoinedAsTable(t *testing.T) {
	db := newShop(t)
	conn, l := db.Connect(t), newLarder(t, shopSource(db.URL)+shopMappings)
	pairs := make([]string, 2000)
	for i := range pairs {
		pairs[i] = fmt.Sprintf("(%d, '%s')", 2*i, []string{"open", "paid", "sent"}[i%3])
	}
	list := strings.Join(pairs, ", ")
	size, err := translatedSize(t, "select (n, n::text) in ("+list+") from generate_series(1, 3) n")
	require.NoError(t, err)
	assert.Less(t, size, len(list)+1000, "the list appears once, and the compared row is not repeated")

	list = strings.Join(pairs[:100], ", ")
	for _, sql := range []string{
		"select id, (id, status) in (" + list + ") from orders",
		"select id from orders where (id, status) not in (" + list + ", (7, null), (null, 'sent'))",
		"select count(*), count(c.id) from orders o left join customers c on (o.id + c.id, status) in (" + list + ")",
	} {
		l.assertConforms(t, queryPostgres(t, conn, sql), query.Request{})
	}
}

func TestHugeFunctionResultsAreRejected(t *testing.T) {
	l := newLarder(t, "")
	// Each result would have about 4 MB.
	for _, expression := range []string{
		"replace(repeat('a', 2000), 'a', repeat('b', 2000))",
		"regexp_replace(repeat('a', 2000), 'a', repeat('b', 2000), 'g')",
		`regexp_replace(repeat('a', 2000), '.*', repeat('\&', 2000))`,
		"array_to_string(string_to_array(repeat('a', 2000), null), repeat('b', 2000))",
		"format(repeat('%1$s', 2000), repeat('b', 2000))",
		nest("replace(X, 'a', 'aa')", "'a'", 22),
	} {
		l.assertFails(newRequest("select length("+expression+")"), pg.TooLarge, "at most")
	}
	assert.Equal(t, [][]string{{"1000001"}}, l.queryRows(newRequest("select length(replace(repeat('a', 999999) || 'b', 'b', 'cc'))")))
}

// A check for cancellation around a join key would turn a hash join into a nested loop.
func TestOnlyPairwiseJoinConditionsCheckForCancellation(t *testing.T) {
	for condition, expected := range map[string]bool{
		"a = b": false, "coalesce(a, b) = c": false, "a in (b)": false, "a between b and b + 1": false, "a is not distinct from b": false,
		"(a = b and c = 1) or (a = b and c = 2)": false, "a + b = 5": true, "a = a + b": true, "a::text like b::text": true,
	} {
		statement, err := translate.Parse("select from (select 1 a) x, (select 1 b) y, (select 1 c) z where " + condition)
		require.NoError(t, err)
		plan, err := translate.Translate(statement, nil, translate.Options{})
		require.NoError(t, err)
		assert.Equal(t, expected, strings.Contains(plan.SQL(nil), udf.PollSQL), condition)
	}
}
