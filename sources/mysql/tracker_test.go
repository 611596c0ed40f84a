package mysql_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/testenv"
)

func queryPosition(t *testing.T, source sources.Tracker, table string) sources.Position {
	t.Helper()
	at, err := source.Position(t.Context(), sources.Query{Table: table})
	require.NoError(t, err)
	return at
}

func TestPositionListsAWriterUntilItEnds(t *testing.T) {
	db := testenv.MariaDB(t)
	db.Exec(t, accounts)
	source, writer := openSource(t, db.URL, 1), db.Connect(t)
	run := func(sql string) {
		_, err := writer.ExecContext(t.Context(), sql)
		require.NoError(t, err)
	}
	queryPosition(t, source, "accounts") // makes the server cache a transaction list from before the writer began
	run("xa start 'x'; update accounts set balance = 0 where id = 1")
	during := queryPosition(t, source, "accounts")
	assert.Empty(t, queryPosition(t, openSource(t, createUser(t, db, "select"), 1), "accounts").Open.Active)
	run("xa end 'x'; xa prepare 'x'")
	require.NoError(t, writer.Close())
	assert.False(t, during.Open.EndedBy(queryPosition(t, source, "accounts").Open))
	require.Eventually(t, func() bool { _, err := db.DB.Exec("xa commit 'x'"); return err == nil }, waitTimeout, pollInterval)
	assert.True(t, during.Open.EndedBy(queryPosition(t, source, "accounts").Open))
}

func TestGenerationChangesWithTruncateButNotWithRows(t *testing.T) {
	db := testenv.MariaDB(t)
	db.Exec(t, "create table `größe-1` (id int primary key)")
	source := openSource(t, db.URL, 1)
	first := queryPosition(t, source, "größe-1")
	db.Exec(t, "insert into `größe-1` values (1)")
	assert.Equal(t, first.Generation, queryPosition(t, source, "größe-1").Generation)
	db.Exec(t, "truncate `größe-1`")
	assert.NotEqual(t, first.Generation, queryPosition(t, source, "größe-1").Generation)
	assert.Equal(t, db.Name, first.Database)
}

func TestKeysAreFoundByIndexAndComparedByBytes(t *testing.T) {
	db := testenv.MariaDB(t)
	db.Exec(t, `create table t (name varchar(20) charset latin1, n int, pad text, primary key (name, n));
		insert into t select concat('ä', seq), seq % 3, '' from `+sequenceSQL(30_000)+`; analyze table t; create view v as select * from t`)
	source := openSource(t, db.URL, 1)
	description, err := source.Describe(t.Context(), sources.Query{Table: "t"})
	require.NoError(t, err)
	assert.Equal(t, []string{"name", "n"}, description.Key)
	assert.Contains(t, description.CaseInsensitive, "name")

	keys := &sources.Keys{Columns: description.Key, Tuples: [][]string{{"Ä3000", "0"}, {"a3003", "0"}, {"ä3006 ", "0"}, {"ä1", "1"}}}
	for i := 1; i <= 2000; i++ {
		keys.Tuples = append(keys.Tuples, []string{"ä" + strconv.Itoa(i), strconv.Itoa(i % 3)})
	}
	rowsRead := func() (total int) {
		for _, counter := range byServer([]string{"ROWS_READ"}, []string{"Handler_read_key", "Handler_read_next", "Handler_read_rnd_next"}) {
			n, err := strconv.Atoi(querySessionStatus(t, source, counter))
			require.NoError(t, err)
			total += n
		}
		return total
	}
	for _, q := range []sources.Query{{Table: "t", Keys: keys}, {SQL: "select * from t", Keys: keys}, {Table: "v", Keys: keys}} {
		before := rowsRead()
		assert.Len(t, readRows(t, source, q), 2000)
		assert.Less(t, rowsRead()-before, 5000, q.Table)
	}
}

func TestPeriodsFollowAZoneThatTheServerDoesNotKnow(t *testing.T) {
	db := testenv.MariaDB(t)
	db.Exec(t, `set sql_mode = ''; create table t (at timestamp null, wall datetime);
		insert into t values ('2026-03-31 18:14:59', '2026-03-31 23:00'), ('2026-03-31 18:15:00', '2026-05-02'), (null, null), (0, 0)`)
	source := openSource(t, db.URL, 1)
	for column, expected := range map[string][]string{
		"at":   {"2026-02-28 18:15:00+00", "2026-03-31 18:15:00+00"},
		"wall": {"2026-03-01 00:00:00", "2026-05-01 00:00:00"},
	} {
		starts, err := source.Distinct(t.Context(), sources.Query{Table: "t"}, model.Partition{Column: column, By: model.ByMonth}, "Asia/Kathmandu", 9)
		require.NoError(t, err)
		assert.Equal(t, expected, starts)
	}
	maxValue, err := source.Max(t.Context(), sources.Query{Table: "t"}, "at")
	require.NoError(t, err)
	assert.Equal(t, "2026-03-31 18:15:00+00", maxValue)
}

func TestUserWithSomeColumnsReadsThose(t *testing.T) {
	db := testenv.MariaDB(t)
	db.Exec(t, "create table t (id int primary key, ssn text, late int default 7 invisible); insert into t values (1, 'x')")
	url := createUser(t, db, "usage")
	db.Exec(t, "grant select (id, late) on t to "+db.Name)
	assert.Equal(t, [][]string{{"1", "7"}}, readRows(t, openSource(t, url, 1), sources.Query{Table: "T"}))
	assert.Len(t, readRows(t, openSource(t, strings.TrimSuffix(db.URL, db.Name), 1), sources.Query{Table: "`" + db.Name + "`.t"}), 1)
}
