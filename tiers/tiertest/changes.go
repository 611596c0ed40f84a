package tiertest

import (
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers"
)

func (suite) OnlyEffectiveChangesAreCounted(f *Fixture) {
	c := f.Cache("orders", "id")
	c.Apply(All, `1,a 2,b 3,\N 4,d 5,e`)
	for _, step := range []struct {
		remove                    tiers.Selection
		add, expectedRows         string
		written, deleted, version int64
	}{
		{None, `1,a 3,\N`, `1,a 2,b 3,\N 4,d 5,e`, 0, 0, 1},
		{None, `1,a 2,B 6,f`, `1,a 2,B 3,\N 4,d 5,e 6,f`, 2, 0, 2},
		{c.Keys(ParseRows("7")), ``, `1,a 2,B 3,\N 4,d 5,e 6,f`, 0, 0, 2},
		{c.Keys(ParseRows("5 6 6 1")), `1,a`, `1,a 2,B 3,\N 4,d`, 0, 2, 3},
		{Where(parts.In("note", "a", "B")), `1,a 4,a`, `1,a 3,\N 4,a`, 1, 1, 4},
		{Where(parts.Not(parts.In("note", "a"))), ``, `1,a 4,a`, 0, 1, 5},
		{All, `1,a`, `1,a`, 1, 1, 6},
	} {
		head := c.Apply(step.remove, step.add)
		require.Equal(f, []int64{step.written, step.deleted, step.version}, []int64{head.Written, head.Deleted, head.Version}, step)
		c.RequireRows(step.expectedRows)
	}
}

func (suite) TableWithoutAKeyRetainsDuplicateRows(f *Fixture) {
	c := f.Cache("events")
	c.Apply(All, `1,a 1,a \N,\N 2,b`)
	head := c.Apply(Where(parts.Compare("id", parts.OpGreaterOrEqual, "2")), "1,a 3,c")
	require.Equal(f, []int64{2, 1}, []int64{head.Written, head.Deleted})
	c.RequireRows(`1,a 1,a 1,a \N,\N 3,c`)
}

func (suite) NullAndDuplicateKeysAreRejected(f *Fixture) {
	c := f.Cache("orders", "note", "id")
	for _, remove := range []tiers.Selection{All, All, None} {
		before := c.Claim()
		for rows, message := range map[string]string{
			`1,a \N,b`:    `key column "id" holds NULL`,
			`7,x 2,b 7,x`: `key (note, id) = (x, 7) occurs more than once`,
		} {
			change := c.Change(remove, ParseRows(rows))
			_, err := c.TryCommit(change)
			require.ErrorContains(f, err, message)
			require.True(f, fault.IsPermanent(err))
		}
		split := c.Change(remove, ParseRows("7,x"))
		split.Add.Parts = append(split.Add.Parts, c.Change(remove, ParseRows("7,x")).Add.Parts...)
		_, err := c.TryCommit(split)
		require.ErrorContains(f, err, "(x, 7)")
		require.Equal(f, before.Commit, c.Head().Commit)
		c.Apply(All, "1,a 1,A")
		c.RequireRows("1,a 1,A")
	}
}

func (suite) RetainedRowsAreWidened(f *Fixture) {
	c := f.Cache("orders", "id")
	c.Schema[1].Type = parts.Type{Kind: parts.Decimal, Precision: 4, Scale: 1, Native: "numeric"}
	c.Apply(All, "1,0.1 2,123.5 3,3.0")
	narrow := c.Stage(c.Schema, ParseRows("4,4.5 3,3.0"))

	c.Schema = parts.Schema{Column("id", parts.Int64), c.Schema[1]}
	c.Schema[1].Type.Precision, c.Schema[1].Type.Scale = 29, 9
	change := c.Change(None, ParseRows("1099511627776,12345678901234567890.123456789 2,0.000000001"))
	change.Add.Parts = append(narrow, change.Add.Parts...)
	head := c.Commit(change)
	require.Equal(f, c.Schema, head.Schema)
	require.EqualValues(f, 3, head.Written)
	c.RequireRows("1,0.100000000 2,0.000000001 3,3.000000000 4,4.500000000 1099511627776,12345678901234567890.123456789")
}

func (suite) DifferentColumnsRequireAChangeThatRemovesAll(f *Fixture) {
	c := f.Cache("orders", "id")
	c.Apply(All, "1,a")
	change := c.Change(None, nil)
	c.Schema = parts.Schema{Column("day", parts.Date), Column("id", parts.Text)}
	change.Schema, change.Add.Parts = c.Schema, c.Stage(c.Schema, ParseRows("2026-03-01,x"))
	_, err := c.TryCommit(change)
	require.ErrorContains(f, err, "--full")
	c.RequireRows("1,a")

	c.Table.Key = []string{"day"}
	require.Equal(f, c.Schema, c.Apply(All, "2026-03-01,x 2026-03-02,x").Schema)
	c.Apply(None, "2026-03-01,y")
	c.RequireRows("2026-03-01,y 2026-03-02,x")
}

func (suite) EveryKindRoundTripsExactly(f *Fixture) {
	c := f.Cache("kinds")
	c.Schema = nil
	rows := make([][]string, 4)
	high, low := "NaN", "-Infinity"
	if slices.Contains(f.limits, NoSpecialFloats) {
		high, low = "3.4028235e+38", "-1e-45"
	}
	for _, column := range []struct {
		parts.Type
		values [3]string
	}{
		{parts.Type{Kind: parts.Int64}, [3]string{"-9223372036854775808", "0", "9223372036854775807"}},
		{parts.Type{Kind: parts.Bool}, [3]string{"true", "false", "true"}},
		{parts.Type{Kind: parts.Int32}, [3]string{"-2147483648", "0", "2147483647"}},
		{parts.Type{Kind: parts.Float32}, [3]string{high, "0.1", low}},
		{parts.Type{Kind: parts.Float64}, [3]string{"5e-324", "0.30000000000000004", high}},
		{parts.Type{Kind: parts.Decimal, Precision: 9, Scale: 2}, [3]string{"-9999999.99", "0.00", "0.10"}},
		{parts.Type{Kind: parts.Decimal, Precision: 38, Scale: 1}, [3]string{strings.Repeat("9", 37) + ".9", "-0.1", "1.0"}},
		{parts.Type{Kind: parts.Date}, [3]string{"0001-01-01", "1969-12-31", "9999-12-31"}},
		{parts.Type{Kind: parts.Timestamp}, [3]string{"1969-12-31 23:59:59.999999", "2026-03-01 10:00:00.0009", "2026-03-29 02:30:00"}},
		{parts.Type{Kind: parts.TimestampTZ}, [3]string{"1500-01-01 00:00:00+00", "2026-03-01 10:00:00.0009+00", "2026-10-25 01:30:00+00"}},
		{parts.Type{Kind: parts.Text}, [3]string{"", "größe\t'\"\\.\r\n,", strings.Repeat("é", 300)}},
		{parts.Type{Kind: parts.Text, Native: "jsonb"}, [3]string{`{"a": [1, 2.50]}`, "null", `"\\"`}},
		{parts.Type{Kind: parts.Binary}, [3]string{`\x`, `\x00ff5c`, `\x27`}},
		{parts.Type{Kind: parts.UUID}, [3]string{"00000000-0000-0000-0000-000000000000", "ffffffff-0000-4000-8000-000000000001", "7fffffff-0000-4000-8000-000000000001"}},
	} {
		c.Schema = append(c.Schema, parts.Column{Name: column.String(), Type: column.Type})
		for i, value := range append(column.values[:], Null) {
			rows[i] = append(rows[i], value)
		}
	}
	c.Table.Key, rows[3][0] = []string{"bigint"}, "1"
	require.Equal(f, c.Schema, c.Commit(c.Change(All, rows)).Schema)
	require.ElementsMatch(f, rows, c.Select(tiers.Scan{}))
	require.Zero(f, c.Commit(c.Change(None, rows)).Written)
	for i, column := range c.Schema {
		if column.Type.Native == "" {
			require.Contains(f, c.Select(tiers.Scan{Filter: parts.In(column.Name, rows[1][i])}), rows[1], column.Name)
		}
	}
}

func (suite) NativeTypesAreComparedAsText(f *Fixture) {
	c := f.Cache("waits")
	c.Schema[1].Type.Native = "interval"
	c.Commit(c.Change(All, [][]string{{"1", "1 day"}, {"2", "24:00:00"}, {"3", Null}}))
	c.Apply(Where(parts.Or(parts.In("note", "1 day"), parts.Null("note"))), "")
	c.RequireRows("2,24:00:00")
}

func (suite) ZeroThatChangesSignIsWrittenOrRejected(f *Fixture) {
	c := f.Cache("readings", "id")
	c.Schema[1].Type.Kind = parts.Float64
	c.Apply(All, "1,0")
	head, err := c.TryCommit(c.Change(None, ParseRows("1,-0")))
	if err != nil && slices.Contains(f.limits, NoSpecialFloats) { // MySQL stores -0, and MariaDB cannot.
		require.ErrorContains(f, err, `column "note"`)
		return
	}
	require.NoError(f, err)
	require.EqualValues(f, 1, head.Written)
	c.RequireRows("1,-0")
}

func (suite) AnyTextNamesADistinctCache(f *Fixture) {
	long := strings.Repeat("größe", 60)
	names := []string{"orders", "Orders", "shop.orders", "shop_orders", "Order Lines", "select", `a"b'c`, "../up/%2F*?", "heads", long + "a", long + "b"}
	columns := []string{"Order Lines", "select", `a"b`, "größe", "rowid", "c0", "a.b", "mark", "added", "existing", "filename"}
	cache := func(name string) *Cache {
		c := f.Cache(name, `a"b`, "rowid")
		c.Schema = nil
		for _, column := range columns {
			c.Schema = append(c.Schema, Column(column, parts.Text))
		}
		return c
	}
	row := func(note string) [][]string {
		return ParseRows(strings.ReplaceAll(note, " ", "") + ",b,key,d,key,f,g,h,i,j,k")
	}
	for _, name := range names {
		c := cache(name)
		c.Commit(c.Change(All, row(name)))
	}
	for _, name := range names {
		require.Equal(f, row(name), cache(name).Select(tiers.Scan{}))
	}
	c := cache(`a"b'c`)
	c.Commit(c.Change(Where(parts.In("select", "b")), row("changed")))
	require.Equal(f, row("changed"), c.Select(tiers.Scan{}))
	c.Apply(c.Keys(ParseRows("key,key")), "")
	c.RequireRows("")
}

func (suite) ColumnsThatDifferOnlyInCaseAreRejectedByName(f *Fixture) {
	c := f.Cache("orders")
	caseVariants := parts.Schema{Column("id", parts.Int32), Column("ID", parts.Int32)}
	_, err := c.TryCommit(tiers.Change{Run: "run", Base: c.Claim(), Schema: caseVariants, Remove: All})
	require.ErrorContains(f, err, `"id" and "ID"`)
}
