package query_test

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/testenv"
)

func TestRandomTextComparesAsInMySQL(t *testing.T) {
	db := testenv.MariaDB(t)
	collations := []string{
		"utf8mb4_general_ci", "utf8mb4_unicode_ci", "utf8mb4_unicode_520_ci", "utf8mb4_bin", "latin1_swedish_ci", "latin1_general_ci", "latin1_bin", "ascii_general_ci",
	}
	if strings.Contains(db.Rows(t, "select version()")[0][0], "MariaDB") {
		collations = append(collations, "utf8mb4_general_nopad_ci", "utf8mb4_uca1400_ai_ci", "utf8mb4_nopad_bin")
	} else {
		collations = append(collations, "utf8mb4_0900_ai_ci", "utf8mb4_0900_as_ci", "utf8mb4_0900_as_cs", "utf8mb4_0900_bin")
	}
	db.Exec(t, "create table input (id int primary key, s varchar(40) character set utf8mb4)")
	texts := generateTexts(2000, randomTextAlphabet)
	args := make([]any, 0, 2*len(texts))
	for id, text := range texts {
		args = append(args, id, text)
	}
	db.Exec(t, "insert into input values "+strings.Repeat(",(?, ?)", len(texts))[1:], args...)
	var definitions, values []string
	for _, collation := range collations {
		charset, _, _ := strings.Cut(collation, "_")
		definitions = append(definitions, fmt.Sprintf("%s varchar(40) character set %s collate %[1]s", collation, charset))
		values = append(values, "convert(s using "+charset+")")
	}
	db.Exec(t, "create table texts (id int primary key, "+strings.Join(definitions, ", ")+")")
	db.Exec(t, "insert ignore into texts select id, "+strings.Join(values, ", ")+" from input")
	l := newLarder(t, shopSource(db.URL)+"mappings: {texts: {source: shop, table: texts, cache: {tier: memory}}}")
	l.load("*")
	for _, column := range collations {
		for _, template := range []string{
			"select id from texts order by #, id",
			"select min(id), count(*) from texts group by # order by 1",
			"select id from texts where # = 'A' or # between 'ss' and 'Z ' order by id",
			"select id from texts where # like '%a_' or # like 'E%\\_%' or # like 'ss%' order by id",
		} {
			text := strings.ReplaceAll(template, "#", column)
			expected, actual := db.Rows(t, text), l.queryRows(newRequest(text))
			require.NotEmpty(t, expected, text)
			assert.True(t, assert.ObjectsAreEqual(expected, actual), "%s: %s", text, describeFirstDifference(expected, actual))
		}
	}
}

func describeFirstDifference(expected, actual [][]string) string {
	for i := range min(len(expected), len(actual)) {
		if !assert.ObjectsAreEqual(expected[i], actual[i]) {
			return fmt.Sprintf("row %d is %q, expected %q", i+1, actual[i], expected[i])
		}
	}
	return fmt.Sprintf("%d rows, expected %d", len(actual), len(expected))
}

func TestMySQLCaseInsensitiveColumnsAndEnums(t *testing.T) {
	db := testenv.MariaDB(t)
	db.Exec(t, `create table tickets (id int primary key, name varchar(9), exact varchar(9) collate utf8mb4_bin, czech varchar(9) collate utf8mb4_czech_ci,
			priority enum('low', 'medium', 'it''s', 'high'), days set('mon', 'tue', 'fri')) character set utf8mb4 collate utf8mb4_general_ci;
		insert into tickets values (1, 'Ann', 'ann', 'ch', 'high', 'fri'), (2, 'ann', 'Ann ', 'd', 'low', 'mon,tue'), (3, 'bob', 'bob', 'i', 'medium', ''),
			(4, 'Zoe', 'zoe', 'h', 'it''s', 'mon,fri'), (5, 'ÁNN ', 'x', 'c', 'low', 'tue')`)
	for _, tier := range []string{"live", "memory"} {
		l := newLarder(t, shopSource(db.URL)+`mappings:
  tickets: {source: shop, table: tickets}
  selected: {source: shop, sql: select * from tickets}
views:
  urgent: {sql: "select id, priority from tickets"}
`+tierSettings[tier])
		if tier != "live" {
			l.load("*")
		}
		for _, text := range []string{
			"select id from tickets where name = 'ANN' order by id",
			"select id from tickets where name in ('ANN', 'zoe') and id > 1 order by id",
			"select id from tickets where name = exact or exact = 'Ann' order by id",
			"select count(distinct name), max(name) from tickets",
			"select id from tickets order by name desc, id limit 3",
			"select id from tickets order by priority, id",
			"select id from tickets order by days",
			"select id from tickets order by concat(priority, ''), id",
			"select priority, count(*) from tickets group by priority order by priority desc",
			"select min(priority), max(priority) from tickets",
			"select id from tickets where priority = 'LOW' or priority > 'm' order by id",
		} {
			assert.Equal(t, db.Rows(t, text), l.queryRows(newRequest(text)), "%s: %s", tier, text)
		}
		assert.Equal(t, [][]string{{"2"}, {"5"}, {"3"}, {"4"}, {"1"}}, l.queryRows(newRequest("select id from urgent order by priority, id")))
		assert.Equal(t, [][]string{{"3"}}, l.queryRows(newRequest("select count(*) from selected where name = 'ANN'")))
		assert.Equal(t, [][]string{{"2"}}, l.queryRows(newRequest(`select id from tickets where name collate "C" = 'ann'`)))
		for text, remedy := range map[string]string{
			"select id from tickets where czech = 'CH'": `add COLLATE "C"`, "select id from selected order by priority": "map its table instead",
		} {
			_, err := l.runQuery(newRequest(text))
			assert.Equal(t, pg.NotSupported, pg.Code(err), text)
			assert.ErrorContains(t, err, remedy, text)
		}
	}
}

func TestSQLiteCollationsMatchSQLite(t *testing.T) {
	file := newSQLite(t)
	file.exec(`create table people (id integer primary key, name text collate nocase, padded text collate rtrim, plain text);
		insert into people values (1, 'Ann', 'a ', 'b'), (2, 'ann', 'a', 'B'), (3, 'Émile', 'A', 'a'), (4, 'émile', 'b', 'a '), (5, '_x', 'a  ', 'A'), (6, 'Zoe', '', '');
		create view renamed as select id, name as label, plain collate nocase as folded from people`)
	db, err := sql.Open("sqlite", strings.TrimPrefix(file.url, "sqlite:"))
	require.NoError(t, err)
	defer func() { require.NoError(t, db.Close()) }()
	for _, tier := range []string{"live", "memory"} {
		l := newLarder(t, shopSource(file.url)+"mappings: {people: {source: shop, table: people}, renamed: {source: shop, table: renamed}}\n"+tierSettings[tier])
		if tier != "live" {
			l.load("*")
		}
		for _, text := range []string{
			"select id from people where name = 'ANN' order by id", "select id from people where padded = 'a' order by id",
			"select id from people where plain = 'a'", "select id from people order by name, id", "select id from people order by plain, id",
			"select min(id) as id from people group by name order by 1", "select id from people where name like 'A%' order by id",
			"select id from renamed where label = 'ZOE' or folded = 'b' order by id",
		} {
			var expected string
			require.NoError(t, db.QueryRowContext(t.Context(), "select group_concat('[' || id || ']', ' ') from ("+text+")").Scan(&expected))
			assert.Equal(t, "["+expected+"]", fmt.Sprint(l.queryRows(newRequest(text))), "%s: %s", tier, text)
		}
	}
}
