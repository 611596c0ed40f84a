package postgres_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/testenv"
)

const canonicalSettings = "set timezone = 'UTC'; set datestyle = iso; set intervalstyle = postgres; set extra_float_digits = 3; set bytea_output = hex; "

func TestExpressionsMeanWhatTheyDoToTheSourcesUsers(t *testing.T) {
	db := testenv.Postgres(t)
	for _, setting := range []string{"timezone = 'America/New_York'", "datestyle = 'german, dmy'", "intervalstyle = iso_8601", "bytea_output = escape", "extra_float_digits = -5"} {
		db.Exec(t, "alter database "+db.Name+" set "+setting)
	}
	db.Exec(t, `create type stamped as (at timestamptz, span interval);
		create table t as select n as id, timestamptz '2026-03-01 20:00+00' + n * interval '1 hour' as paid_at from generate_series(1, 3000) n;
		create view v as select id, paid_at, paid_at::date as day, paid_at::text as printed, (id * interval '1 hour')::text as span,
			'A'::bytea::text as bytes, (id / 7.0)::float8::text as ratio, tstzrange(date_trunc('day', paid_at), paid_at, '[]') as period,
			paid_at - date_trunc('day', paid_at) as elapsed, row(paid_at, interval '1 day')::stamped as nested from t;
		create table view_rows as table v; create table filtered_rows as select * from t where paid_at >= '02/03/2026'`)
	source := openSource(t, db.URL, 4)
	view, filtered := sources.Query{Table: "v"}, sources.Query{Table: "t", Where: "paid_at >= '02/03/2026'"}
	stored := sources.Query{Table: "view_rows"}
	expected := db.Rows(t, canonicalSettings+"table view_rows")
	require.Equal(t, []string{"2026-03-02 00:00:00+00", "2026-03-01", "01.03.2026 19:00:00 EST"}, expected[3][1:4])
	for _, q := range []sources.Query{view, {SQL: "table v"}, stored} {
		requireSameRows(t, expected, readRows(t, source, q))
	}
	expectedFiltered := db.Rows(t, canonicalSettings+"table filtered_rows")
	requireSameRows(t, expectedFiltered, readRows(t, source, filtered))

	t.Run("in a shared snapshot", func(t *testing.T) {
		single := openSource(t, db.URL, 1)
		shared, err := single.OpenSharedSnapshot(t.Context(), []sources.Query{stored, view, filtered})
		require.NoError(t, err)
		defer shared.Close()
		for _, table := range []string{"view_rows", "v", "view_rows"} {
			requireSameRows(t, expected, readRows(t, single, sources.Query{Table: table, AsOf: shared.ID}))
		}
	})

	t.Run("filters and probes use canonical text", func(t *testing.T) {
		byElapsed := sources.Query{Table: "v", Filter: parts.In("elapsed", "19:00:00")}
		requireSameRows(t, db.Rows(t, canonicalSettings+"select * from view_rows where elapsed = '19 hours'"), readRows(t, source, byElapsed))
		for _, column := range []string{"paid_at", "day"} {
			maxValue, err := source.Max(t.Context(), view, column)
			require.NoError(t, err)
			require.Equal(t, db.Rows(t, canonicalSettings+"select max("+column+") from view_rows")[0][0], maxValue)
		}
		starts, err := source.Distinct(t.Context(), view, model.Partition{Column: "paid_at", By: model.ByMonth}, "UTC", 2)
		require.NoError(t, err)
		require.Equal(t, []string{"2026-03-01 00:00:00+00", "2026-04-01 00:00:00+00"}, starts)
		require.False(t, queryPosition(t, source).Now.IsZero())
	})
}

func TestMoneyIsTheSameAmountUnderAnyLocale(t *testing.T) {
	for locale, expected := range map[string][][]string{
		"es_AR.UTF-8": {{"$1,500.00", `{"$1,500.00"}`}, {"-$2.50", "{-$2.50}"}, {"$0.00", "{$0.00}"}},
		"en_GB.UTF-8": {{"$1,500.00", `{"$1,500.00"}`}, {"-$2.50", "{-$2.50}"}, {"$0.00", "{$0.00}"}},
		"ja_JP.UTF-8": {{"1500", "{1500}"}, {"-3", "{-3}"}, {"0", "{0}"}},
		"ar_KW.UTF-8": {{"1500.000", "{1500.000}"}, {"-2.500", "{-2.500}"}, {"0.000", "{0.000}"}},
	} {
		t.Run(locale, func(t *testing.T) {
			db := testenv.Postgres(t)
			require.NoError(t, db.Server.AddLocale(locale))
			db.Exec(t, "alter database "+db.Name+" set lc_monetary = '"+locale+"'")
			db.Exec(t, `create table t as select n::money as amount, array[n::money] as amounts from unnest(array[1500, -2.5, 0]) n;
				create view v as table t; create view printed as select amount::text, amount::numeric(9,3) as number from t`)
			source := openSource(t, db.URL, 1)
			require.Equal(t, expected, readRows(t, source, tableT))
			require.Equal(t, expected, readRows(t, source, sources.Query{Table: "v"}))
			require.Equal(t, expected[1:2], readRows(t, source, sources.Query{Table: "t", Filter: parts.In("amount", expected[1][0])}))
			require.Equal(t, db.Rows(t, "table printed"), readRows(t, source, sources.Query{Table: "printed"}))
		})
	}
}

func TestInvalidTextInASQLASCIIDatabaseNamesItsColumnAndARemedy(t *testing.T) {
	db := testenv.Postgres(t).Server.NewDatabaseWith(t, "template template0 encoding 'SQL_ASCII' locale 'C'")
	db.Exec(t, `create table t as select 'größe' as valid, E'caf\xe9' as note`)
	source := openSource(t, db.URL, 1)
	message := requirePermanentError(t, source, tableT)
	require.Contains(t, message, `column "note"`)
	_, remedy, _ := strings.Cut(message, "select ")
	remedy, _, _ = strings.Cut(remedy, ", with its")
	require.Equal(t, [][]string{{"größe", "café"}}, readRows(t, source, sources.Query{SQL: "select valid, " + remedy + " from t"}))
}
