package statements

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/query/pg"
)

// FuzzParse requires that an error has a position within the text, and that a trailing query
// retains its text and its position.
func FuzzParse(f *testing.F) {
	for _, sql := range []string{
		`OFFSITE CACHE TABLE a."b ""c""" TO File WITH (deltaColumn "c", deltaCycle Daily, partCount $1) NOWAIT`,
		`cache table a with (expireInSec -1, split '{by: day, values: [1, 2]}', schedule = '0 3 * * mon', retry 2)`,
		`REFRESH CACHE +a* FROM '2026-01-01'::date TO $2 PARTITION b = -1 AND c = 'é'; SET larder.live TO on; select 1`,
		`UPDATE CACHE POLICY TABLE TYPE FACT STORAGE FILE BASELINE SCAN 3 WITH (lookback '5m')`,
		`UNCACHE TABLE a; VALIDATE CACHE a; RUN JOB nightly; SHOW JOBS; CLEAR RESULT CACHE`,
		`SHOW QUERY TABLE STATISTICS TYPE FACT; DELETE QUERY STATISTICS; SHOW CACHE TABLES`,
		`SET TIME ZONE 'Europe/Paris'; /* é /* nested */ */ EXPLAIN select $$a$$, E'\''`,
		`CACHE TABLE "never ends`,
	} {
		f.Add(sql)
	}
	f.Fuzz(func(t *testing.T, sql string) {
		length := utf8.RuneCountInString(sql)
		for _, param := range []func(int) (string, error){nil, stubParam} {
			script, err := Parse(sql, param)
			if err != nil {
				var failure *pg.Error
				require.ErrorAs(t, err, &failure)
				require.LessOrEqual(t, failure.Position, length+1)
				require.True(t, failure.Position > 0 || failure.Code == pg.InvalidCharacter || failure.Code == pg.TooLarge, failure.Message)
				continue
			}
			require.Equal(t, IsStatement(sql), len(script.Statements) > 0)
			if script.Query != "" {
				require.Equal(t, length, utf8.RuneCountInString(script.Query))
				require.True(t, strings.HasSuffix(sql, strings.TrimLeft(script.Query, " ")), script.Query)
			}
		}
	})
}
