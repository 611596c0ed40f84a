package postgres_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/testenv"
)

func TestRowSecurityFailsTheReadOnlyIfItHidesRows(t *testing.T) {
	db := testenv.Postgres(t)
	db.Exec(t, accounts+`; alter table t enable row level security; create view owners_view as table t;
		create view invokers_view as table t; create function list_rows() returns setof t language plpgsql as 'begin return query table t; end'`)
	source := openSource(t, createReader(t, db, "select on t, owners_view"), 4)
	db.Exec(t, "alter view invokers_view owner to "+db.Name)
	queries := []sources.Query{tableT, {SQL: "table t"}, {Table: "invokers_view"}, {Table: "owners_view", Where: "id in (select id from t)"}}
	allRows := db.Rows(t, "table t")

	requireSameRows(t, allRows, readRows(t, source, sources.Query{Table: "owners_view"}))
	require.Contains(t, requirePermanentError(t, source, sources.Query{SQL: "select * from list_rows()"}), "row_security: true")
	for _, step := range []struct {
		policy      string
		visibleRows int
	}{
		{"", 0},
		{"create policy other_role on t to postgres using (true)", 0},
		{"create policy updates on t for update using (true)", 0},
		{"create policy even on t using (id % 2 = 0)", 2500},
		{"create policy everything on t for select to READER using (true)", 5000},
		{"create policy few on t as restrictive using (id <= 10)", 10},
	} {
		db.Exec(t, strings.Replace(step.policy, "READER", db.Name, 1))
		for _, q := range queries {
			_, err := source.Describe(t.Context(), q)
			require.NoError(t, err)
			if step.visibleRows == len(allRows) {
				requireSameRows(t, allRows, readRows(t, source, q))
			} else {
				require.Contains(t, requirePermanentError(t, source, q), "row security on table t hides rows", step.policy)
			}
			q.Reading.RowSecurity = true
			require.Len(t, readRows(t, source, q), step.visibleRows, step.policy)
		}
	}
}
