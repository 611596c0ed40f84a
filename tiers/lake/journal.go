package lake

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"time"

	"github.com/larder-cache/larder/tiers"
)

// A commitJournal is the catalog database's write-ahead record of the lake: one row per commit,
// written before the commit is attempted. So storage is never ahead of it, unless the commit was
// made with another database. A row also lists the files that its commit replaces, from which
// maintenance computes their retention.
type commitJournal struct{ db *sql.DB }

// A journalRow is one commit. Times are in milliseconds, as in the formats' logs.
type journalRow struct {
	table, commit string
	sequence      int64
	triedAt       time.Time
	replaces      []string
}

// latestSequence returns the highest sequence that has been attempted, or 0 for an unknown table.
func (l commitJournal) latestSequence(ctx context.Context, table string) (sequence int64, err error) {
	err = l.db.QueryRowContext(ctx, `select coalesce(max(sequence), 0) from lake_commits where lake_table = $1`, table).Scan(&sequence)
	return sequence, err
}

// addRow rejects a commit to a table that is dropped or has a higher sequence. If first is true,
// row is the table's first and is not checked.
func (l commitJournal) addRow(ctx context.Context, row journalRow, first bool) error {
	statement := `insert into lake_commits select cast($1 as text), cast($2 as bigint), cast($3 as text), cast($4 as bigint), cast($5 as text)`
	if !first {
		statement += ` where (select max(sequence) from lake_commits where lake_table = $1) <= $2`
	}
	result, err := l.db.ExecContext(ctx, statement, row.table, row.sequence, row.commit, row.triedAt.UnixMilli(), strings.Join(row.replaces, "\n"))
	if err != nil {
		return err
	}
	added, err := result.RowsAffected()
	if err == nil && added == 0 {
		return tiers.ErrConflict
	}
	return err
}

// listReplacedAfter returns the files replaced by commits later than after, each with the time of
// the last such commit.
func (l commitJournal) listReplacedAfter(ctx context.Context, table string, after time.Time) (map[string]time.Time, error) {
	rows, err := l.db.QueryContext(ctx,
		`select tried_at, replaces from lake_commits where lake_table = $1 and tried_at > $2 order by tried_at`, table, after.UnixMilli())
	if err != nil {
		return nil, err
	}
	replaced := map[string]time.Time{}
	for rows.Next() {
		var triedAtMillis int64
		var names string
		if err := rows.Scan(&triedAtMillis, &names); err != nil {
			return nil, errors.Join(err, rows.Close())
		}
		for name := range strings.SplitSeq(names, "\n") {
			replaced[name] = time.UnixMilli(triedAtMillis)
		}
	}
	return replaced, errors.Join(rows.Err(), rows.Close())
}

// trimRows deletes the rows that precede sequence and are no later than until.
func (l commitJournal) trimRows(ctx context.Context, table string, sequence int64, until time.Time) error {
	_, err := l.db.ExecContext(ctx,
		`delete from lake_commits where lake_table = $1 and sequence < $2 and tried_at <= $3`, table, sequence, until.UnixMilli())
	return err
}

func (l commitJournal) deleteRows(ctx context.Context, table string) error {
	_, err := l.db.ExecContext(ctx, `delete from lake_commits where lake_table = $1`, table)
	return err
}
