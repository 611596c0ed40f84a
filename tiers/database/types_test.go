package database_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/tiers/tiertest"
)

func TestNativeTypesArePreservedFromSelectAndFromParts(t *testing.T) {
	s := newPostgresFixture(t)
	s.db.Exec(t, `
		create type mood as enum ('sad', 'ok');
		create domain price as numeric(6,2);
		create table kinds as select 1 as id, 2::smallint as small, 'ab'::char(4) as padded, 'cd'::varchar(9) as varying,
			gen_random_uuid() as u, '{"b": 1,  "a": 2}'::json as j, '{"b": 1.50}'::jsonb as jb, '\x00ff'::bytea as bytes,
			array[1, null] as numbers, array['a b', '"'] as words, interval '1 mon -2 days 03:00' as span, time '10:00:00.5' as clock,
			inet '10.0.0.1' as host, 1.5::money as cash, 0.125::numeric as open, 1.5::numeric(5,2) as fixed,
			'infinity'::timestamptz as never, date '0044-03-15 BC' as ides, E'\n\\.\n'::text as dot,
			'ok'::mood as mood, array['ok'::mood] as moods, 1.5::price as price, B'101' as bits, 1200::numeric(5,-2) as hundreds;
		insert into kinds (id) values (2)`)
	kinds := sources.Query{Table: "kinds"}
	types := func(table string) [][]string {
		return s.db.Rows(t, "select attname, format_type(atttypid, atttypmod) from pg_attribute "+
			"where attrelid = '"+table+"'::regclass and attnum between 1 and 19 order by attnum")
	}
	selectCache, partsCache := s.Cache("inside", "id"), s.Cache("carried", "id")
	selectCache.Commit(s.selectChange(selectCache, tiertest.All, kinds))
	partsCache.Commit(s.partsChange(partsCache, tiertest.All, kinds))
	for _, table := range []string{"larder.inside", "larder.carried"} {
		require.Equal(t, s.db.Rows(t, "table kinds order by id"), s.db.Rows(t, "table "+table+" order by id"), table)
		require.Equal(t, types("kinds"), types(table), table)
	}
	require.ElementsMatch(t, selectCache.Select(tiers.Scan{}), partsCache.Select(tiers.Scan{}))
	require.EqualValues(t, 1, selectCache.Commit(s.partsChange(selectCache, tiertest.None, kinds)).Version)
	s.db.Exec(t, "drop table kinds; drop type mood; drop domain price")
}

func TestUnconstrainedDecimalAcceptsALargerScaleWithoutRebuild(t *testing.T) {
	s := newPostgresFixture(t)
	c := s.Cache("totals", "id")
	total := func(id, value string) sources.Query {
		return sources.Query{SQL: "select " + id + " as id, " + value + "::numeric as total"}
	}
	c.Commit(s.partsChange(c, tiertest.All, total("1", "0.1")))
	largerScale := s.selectChange(c, tiertest.None, total("2", "12345678901234567890.123456789012"))
	var err error
	largerScale.Schema, err = largerScale.Base.Schema.Widen(largerScale.Schema)
	require.NoError(t, err)
	c.Commit(largerScale)
	c.RequireRows("1,0.100000000000 2,12345678901234567890.123456789012")

	c.Commit(s.selectChange(c, tiertest.All, total("1", "'NaN'")))
	require.Equal(t, tiertest.ParseRows("NaN"), s.db.Rows(t, "select total from larder.totals"))
	_, err = s.Tier.Scan(t.Context(), c.Table, tiers.Scan{})
	require.ErrorContains(t, err, `"total"`)
}

func TestSourceAlteredAfterItWasDescribedIsNeverRoundedOrTruncated(t *testing.T) {
	s := newPostgresFixture(t)
	for _, column := range [][3]string{{"numeric(5,1)", "numeric(6,2)", "1.25"}, {"varchar(2)", "text", "abc"}, {"integer", "numeric", "1.5"}} {
		s.db.Exec(t, "drop table orders; create table orders (v "+column[0]+")")
		c := s.Cache("orders")
		change := s.selectChange(c, tiertest.All, orders)
		s.db.Exec(t, "alter table orders alter column v type "+column[1]+"; insert into orders values ('"+column[2]+"')")
		_, err := c.TryCommit(change)
		require.ErrorIs(t, err, tiers.ErrConflict)
		require.ErrorContains(t, err, `column "v"`)
	}
}

func TestPostgreSQLUnsupportedValueErrorNamesItsColumn(t *testing.T) {
	s := newPostgresFixture(t)
	c := s.Cache("orders", "id")
	c.Apply(tiertest.All, "1,a")
	requireRejected := func(change tiers.Change, message string) {
		_, err := c.TryCommit(change)
		require.ErrorContains(t, err, message)
		require.True(t, fault.IsPermanent(err), err)
		c.RequireRows("1,a")
	}
	requireRejected(c.ChangeFrom(tiertest.All, "select 1 as id, 'a' || chr(0) as note"), `column "note" holds the character U+0000`)

	c.Schema = parts.Schema{c.Schema[0], tiertest.Column("day", parts.Date)}
	requireRejected(c.ChangeFrom(tiertest.All, "select 1 as id, date '9000-01-01 (BC)' as day"), `column "day"`)

	long := strings.Repeat("n", 64)
	requireRejected(tiers.Change{Run: "run", Base: c.Head(), Remove: tiertest.All, Schema: parts.Schema{c.Schema[0], tiertest.Column(long, parts.Text)}}, long)
}
