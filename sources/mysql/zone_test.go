package mysql_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/testenv"
)

func TestExpressionsFollowTheServersTimeZone(t *testing.T) {
	t.Parallel()
	db := testenv.DedicatedMariaDB(t).NewDatabase(t)
	// New York's rules for 2026. Its clocks go back from 02:00 to 01:00 at 06:00 UTC on November 1.
	db.Exec(t, `insert into mysql.time_zone values (9000, 'N'); insert into mysql.time_zone_name values ('Test/New_York', 9000);
		insert into mysql.time_zone_transition_type values (9000, 0, -18000, 0, 'EST'), (9000, 1, -14400, 1, 'EDT');
		insert into mysql.time_zone_transition values (9000, 1772953200, 1), (9000, 1793512800, 0);
		set time_zone = '+00:00'; create table t (id int primary key, at timestamp(6) null, key (at));
		insert into t values (1, '2026-11-01 03:00:00.000001'), (2, '2026-11-01 05:45:00'), (3, '2026-11-01 06:15:00'), (4, null);
		create view v as select id, at, date(at) as day from t; set global time_zone = 'Test/New_York'`)
	source := openSource(t, db.URL, 1)
	generation := queryPosition(t, source, "t").Generation
	rows := [][]string{
		{"1", "2026-11-01 03:00:00.000001+00", "2026-10-31"}, {"2", "2026-11-01 05:45:00+00", "2026-11-01"},
		{"3", "2026-11-01 06:15:00+00", "2026-11-01"}, {"4", testenv.Null, testenv.Null},
	}
	require.Equal(t, [][]string{{"2026-10-31"}}, readRows(t, source, sources.Query{SQL: "select day from v where id = 1"}))
	isMariaDB := strings.Contains(db.Rows(t, "select version()")[0][0], "MariaDB")
	if !isMariaDB {
		rows[0][2] = "2026-11-01" // MySQL reads these in UTC, since they have a TIMESTAMP column.
	}
	for _, q := range []sources.Query{{Table: "v"}, {SQL: "select id, at, date(at) as day from t"}} {
		require.ElementsMatch(t, rows, readRows(t, source, q))
		for _, c := range []struct {
			filter   parts.Filter
			expected [][]string
		}{
			{parts.Compare("at", parts.OpGreater, "2026-11-01 05:50:00+00"), rows[2:3]},
			{parts.Compare("at", parts.OpLess, "2026-11-01 06:00:00+00"), rows[:2]},
			{parts.Compare("at", parts.OpGreater, "0001-01-03 00:00:00+00"), rows[:3]},
			{parts.In("at", "2026-11-01 06:15:00+00"), rows[2:3]},
		} {
			filtered := q
			filtered.Filter = c.filter
			require.ElementsMatch(t, c.expected, readRows(t, source, filtered))
		}
		maxValue, err := source.Max(t.Context(), q, "at")
		require.NoError(t, err)
		require.Equal(t, "2026-11-01 06:15:00+00", maxValue)
		starts, err := source.Distinct(t.Context(), q, model.Partition{Column: "at", By: model.ByDay}, "America/Chicago", 9)
		require.NoError(t, err)
		require.Equal(t, []string{"2026-10-31 05:00:00+00", "2026-11-01 05:00:00+00"}, starts)
		_, err = source.SQL(t.Context(), q)
		require.Equal(t, isMariaDB, errors.Is(err, sources.ErrNoSQL))
	}
	require.Equal(t, [][]string{rows[0][:2]}, readRows(t, source, sources.Query{Table: "t", Where: "at < '2026-11-01'"}))
	require.Equal(t, generation, queryPosition(t, source, "t").Generation)
	require.Contains(t, readRows(t, source, sources.Query{Table: "t"}), rows[2][:2])
}
