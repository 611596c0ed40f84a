package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/testenv"
)

func mysqlProject(db *testenv.MariaDatabase, mappings ...string) string {
	return fmt.Sprintf("sources: {shop: {url: %q, max_connections: 1}}\nmappings:\n  %s\n", db.URL, strings.Join(mappings, "\n  "))
}

func TestMySQLEquivalentKeyUnderCaseInsensitiveCollationStaysOneRow(t *testing.T) {
	db := testenv.MariaDB(t)
	db.Exec(t, `create table t (k varchar(9) collate utf8mb4_unicode_ci primary key, n int);
		insert into t values ('a', 1), ('e', 2), ('o', 3), ('ß', 4), ('z', 5)`)
	s := startStack(t, mysqlProject(db,
		"m: {source: shop, table: t, cache: {tier: memory, refresh: cdc, watermark: n}}",
		"l: {source: shop, table: t, cache: {tier: lake, refresh: cdc, watermark: n}}"))
	for range 2 {
		for _, name := range []string{"m", "l"} {
			s.refresh(t, name)
			assert.ElementsMatch(t, db.Rows(t, "select * from t"), s.queryRows(t, "select * from "+name))
		}
		db.Exec(t, "update t set n = n + 10, k = case k when 'a' then 'A' when 'e' then 'É' when 'o' then 'o ' else 'SS' end where k <> 'z'")
	}
}

func TestMySQLLateCommitArrivesWithNextRefresh(t *testing.T) {
	db := testenv.MariaDB(t)
	db.Exec(t, "create table t (id int primary key, at timestamp(6)); insert into t values (1, now() - interval 3 hour)")
	s := startStack(t, mysqlProject(db, "t: {source: shop, table: t, cache: {refresh: cdc, watermark: at}}"))
	s.refresh(t, "t")
	slow := db.Connect(t)
	_, err := slow.ExecContext(t.Context(), "begin; insert into t values (2, now() - interval 2 hour)")
	require.NoError(t, err)
	db.Exec(t, "insert into t values (3, now() - interval 1 hour)")
	s.refresh(t, "t")
	s.refresh(t, "t")
	_, err = slow.ExecContext(t.Context(), "commit")
	require.NoError(t, err)
	s.refresh(t, "t")
	assert.Equal(t, [][]string{{"1"}, {"2"}, {"3"}}, s.queryRows(t, "select id from t order by id"))
}
