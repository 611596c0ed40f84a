package sources

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFilterOfASingleTableQueryIsDropped(t *testing.T) {
	for sql, expected := range map[string]string{
		"select * from t":                  "select * from t",
		"select a, b from t order by a, b": "select a, b from t order by a, b",
		"SELECT a, 'where' FROM s.t x WHERE deleted IS NULL ORDER BY a;":       "SELECT a, 'where' FROM s.t x ",
		`/* join */ select "group", extract(day from at) from t where a`:       `/* join */ select "group", extract(day from at) from t `,
		"select a from t -- where\nwhere a in (select max(b) from u, v) and b": "select a from t -- where\n",
	} {
		q, ok := Query{SQL: sql, Where: "a > 1"}.Unfiltered()
		require.True(t, ok, sql)
		require.Equal(t, Query{SQL: expected}, q)
	}
}

func TestFilterOfOtherQueriesIsNotDerived(t *testing.T) {
	for _, sql := range []string{
		"select a from t, u where t.a = u.a",
		"select a from t join u using (a) where b",
		"select a from (select a from t where b) x",
		"select a, (select 1 from u) from t where b",
		"select max(a) from t where b",
		"select distinct a from t where b",
		"select a from t where b group by a",
		"select a from t where b limit 5",
		"select a from t where b union select a from u",
		"with x as (select 1) select * from x where b",
		"select $$ from t where $$ from u",
		`select E'\' from t where ' from u`,
		"select 1",
	} {
		_, ok := Query{SQL: sql}.Unfiltered()
		require.False(t, ok, sql)
	}
}
