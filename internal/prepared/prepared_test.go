package prepared

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"modernc.org/sqlite"
)

func beginWithNumbersTable(t *testing.T) *sql.Tx {
	db, err := Open(filepath.Join(t.TempDir(), "test.db"))
	require.NoError(t, err)
	tx, err := db.Begin()
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, tx.Commit(), "no statement is still in progress")
		require.NoError(t, db.Close())
	})
	_, err = tx.Exec(`create table numbers (n int primary key); insert into numbers values (1), (2), (3)`)
	require.NoError(t, err)
	return tx
}

func TestQueryCanRunWhileItsPreviousRowsAreOpen(t *testing.T) {
	const query = `select n from numbers where n >= $1 order by n`
	tx := beginWithNumbersTable(t)
	var pairs []int
	for range 2 {
		outer, err := tx.Query(query, 2)
		require.NoError(t, err)
		for outer.Next() {
			var n, first int
			require.NoError(t, outer.Scan(&n))
			require.NoError(t, tx.QueryRow(query, n-1).Scan(&first))
			pairs = append(pairs, n, first)
		}
		require.NoError(t, outer.Err())
	}
	require.Equal(t, []int{2, 1, 3, 2, 2, 1, 3, 2}, pairs)
}

func TestStatementWorksAfterErrorSchemaChangeAndEviction(t *testing.T) {
	tx := beginWithNumbersTable(t)
	insert := func(n int) error {
		_, err := tx.Exec(`insert into numbers (n) values ($1)`, n)
		return err
	}
	require.NoError(t, insert(4))
	require.IsType(t, &sqlite.Error{}, insert(4))
	require.NoError(t, insert(5))
	_, err := tx.Exec(`alter table numbers add weight int default 10`)
	require.NoError(t, err)
	require.NoError(t, insert(6))
	for i := range 2 * maxCachedStatements {
		var total int
		require.NoError(t, tx.QueryRow(fmt.Sprintf(`select sum(n * weight) + %d from numbers`, i)).Scan(&total))
		require.Equal(t, 210+i, total)
	}
	require.NoError(t, insert(7))
}

func TestOnlyListedStatementsOutsideTransactionsSkipTheSync(t *testing.T) {
	const recordMode = ` into modes select synchronous from pragma_synchronous`
	db, err := Open("file:"+t.TempDir()+"/test.db?_pragma=journal_mode(wal)&_pragma=synchronous(full)", "replace ")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	db.SetMaxOpenConns(1)
	for _, statement := range []string{"create table modes (mode int)", "replace" + recordMode, "insert" + recordMode, "replace" + recordMode} {
		_, err := db.Exec(statement)
		require.NoError(t, err)
	}
	tx, err := db.Begin()
	require.NoError(t, err)
	_, err = tx.Exec("replace" + recordMode)
	require.NoError(t, err)
	require.NoError(t, tx.Commit())

	var modes string
	require.NoError(t, db.QueryRow(`select group_concat(case mode when 1 then 'normal' when 2 then 'full' end) from modes`).Scan(&modes))
	require.Equal(t, "normal,full,normal,full", modes)
}
