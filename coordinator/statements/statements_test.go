package statements

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/larder-cache/larder/internal/seeded"
	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/query/translate"
)

func stubParam(int) (string, error) { return "1", nil }

func TestQueriesAreNotStatements(t *testing.T) {
	for _, sql := range []string{"select 1", "-- cache\nwith a as (select) table a", "update t set a = 1", "delete from cache", "cached", "", `"cache"`} {
		assert.False(t, IsStatement(sql), sql)
	}
	assert.Zero(t, testing.AllocsPerRun(10, func() { IsStatement("/* a */ with a as (select) table a") }))
}

func TestOptionsBecomeKeysOfACache(t *testing.T) {
	script, err := Parse(`cache table a with (EXPIREINSEC -1, deltaColumn "a "" {b}", deltaCycle 'weekly', partCount 3, timezone = 'Europe/Paris')`, stubParam)
	require.NoError(t, err)
	assert.Equal(t, map[string]string{
		"uncache_after": "never", "refresh": "partitions", "partition": `{"column":"a \" {b}","by":"day"}`,
		"schedule": "weekly", "part_count": "3", "timezone": "Europe/Paris",
	}, script.Statements[0].Options.Settings())
}

func TestErrorsIncludePositionAndAlternatives(t *testing.T) {
	for marked, expected := range map[string]string{
		`OFFSITE ^CASHE TABLE a`:                                           `expected CACHE, UNCACHE, SHOW`,
		`/* é */ CACHE TABLE^`:                                             `at the end of the statement: expected the name of a dataset`,
		`CACHE TABLE a ^INTO Memory`:                                       `expected TO, WITH, NOWAIT or the end of the statement`,
		`CACHE TABLE a WITH (^expireInSecs "1")`:                           `the options are expireInSec, deltaColumn, deltaCycle, partCount, alert_after,`,
		`CACHE TABLE a WITH (expireInSec ^"0")`:                            `a number of seconds, or -1 for never`,
		`CACHE TABLE a WITH (expireInSec ^"99999999999")`:                  `expireInSec: "99999999999s" is longer than 100 years`,
		`CACHE TABLE a WITH (expireInSec "1" ^partCount "2")`:              `expected "," or ")"`,
		`CACHE TABLE a WITH (expireInSec "1", uncache_after ^"2d")`:        `expireInSec sets uncache_after`,
		`CACHE TABLE a WITH (format "delta", ^FORMAT "delta")`:             `format is given twice`,
		`CACHE TABLE a WITH (deltaColumn ^"c")`:                            `needs a deltaCycle`,
		`CACHE TABLE a WITH (deltaColumn "c", deltaCycle ^"Yearly")`:       `Hourly, Daily, Weekly or Monthly`,
		`CACHE TABLE a WITH (refresh ^"cdcc")`:                             `refresh: "cdcc" is not one of full, partitions, cdc`,
		`CACHE TABLE a WITH (partition ^'{column: c, by: dya}')`:           `partition[0].by: "dya" is not one of hour, day`,
		`CACHE TABLE a WITH (schedule ^"daily)`:                            `never ends`,
		`REFRESH CACHE a FROM ^'last week'`:                                `is not a date or a time`,
		`REFRESH CACHE a ^WAIT`:                                            `expected FULL, FROM, TO, PARTITION, NOWAIT or`,
		`UPDATE CACHE POLICY TABLE TYPE ^FACTS`:                            `expected DIMENSION, FACT or OTHER`,
		`UPDATE CACHE POLICY TABLE TYPE FACT STORAGE SSD BASELINE SCAN ^0`: `1 or more`,
		`SHOW QUERY TABLE STATISTICS ^ALL`:                                 `expected TYPE or a query's hash in quotes`,
		`SET larder.^result = off`:                                         `expected result_cache, projections or live`,
		`SET ^search_path = shop`:                                          `expected larder, TIME or timezone`,
		`SET TIME ZONE ^'Europe/Pariss'`:                                   `use a name such as Europe/Paris`,
		`SET timezone TO ^-5`:                                              `use a name such as Europe/Paris`,
		`SET larder.live = ^maybe`:                                         `on or off`,
		`EXPLAIN ^ANALYZE select 1`:                                        `takes no options`,
		`explain ^(format json) select 1`:                                  `takes no options`,
		`explain^;`:                                                        `expected a query`,
		`SHOW ^'postgres://ada:secret@host/db'`:                            `expected CACHE, QUERY or JOBS`,
	} {
		before, after, _ := strings.Cut(marked, "^")
		require.True(t, IsStatement(before+after), marked)
		_, err := Parse(before+after, stubParam)
		var failure *pg.Error
		require.ErrorAs(t, err, &failure, marked)
		assert.Contains(t, failure.Message, expected, marked)
		assert.NotContains(t, failure.Message, "secret")
		assert.Equal(t, len([]rune(before))+1, failure.Position, marked)
	}
}

func TestRejectedQueryErrorSuggestsAFix(t *testing.T) {
	for sql, expected := range map[string]string{
		"select 1; refresh cache a": "nothing can come here",
		"select ';'; select 2":      "nothing can come here",
		"select from from; run job": `syntax error at or near "from"`,
		"select 1 +;":               `syntax error at or near ";"`,
		"delete from a":             "read-only",
	} {
		_, err := translate.Parse(sql)
		var failure *pg.Error
		require.ErrorAs(t, err, &failure, sql)
		assert.Contains(t, RefineSyntaxError(sql, failure).Message, expected, sql)
	}
}

func TestMutatedStatementIsParsedOrRejectedWithAPosition(t *testing.T) {
	validStatements := []string{
		`OFFSITE CACHE TABLE a."b" TO File WITH ( deltaColumn "c" , deltaCycle Daily , partCount $1 ) NOWAIT`,
		`REFRESH CACHE a FROM '2026' TO $2 PARTITION b = -1 AND c = 'd' ; SET larder.live TO on ; select 1`,
		`UPDATE CACHE POLICY TABLE TYPE FACT STORAGE FILE BASELINE SCAN 3 WITH ( split '{by: day}' )`,
	}
	fragments := append(strings.Fields(strings.Join(validStatements, " ")), "", `"`, `""`, "'", "/*", "--", "$", "$0", "$$", "é", `E'\`)
	seeded.Check(t, func(t *rapid.T) {
		words := strings.Fields(rapid.SampledFrom(validStatements).Draw(t, "statement"))
		for range rapid.IntRange(0, 3).Draw(t, "changes") {
			words[rapid.IntRange(1, len(words)-1).Draw(t, "at")] = rapid.SampledFrom(fragments).Draw(t, "piece")
		}
		sql := strings.Join(words, " ")
		for _, param := range []func(int) (string, error){nil, stubParam} {
			script, err := Parse(sql, param)
			if err == nil {
				require.Equal(t, IsStatement(sql), len(script.Statements) > 0, sql)
				continue
			}
			var failure *pg.Error
			require.ErrorAs(t, err, &failure, sql)
			require.Positive(t, failure.Position, sql)
			require.LessOrEqual(t, failure.Position, len([]rune(sql))+1, sql)
		}
	})
}
