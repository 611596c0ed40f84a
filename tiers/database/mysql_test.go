package database_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/sources/mysql"
	"github.com/larder-cache/larder/testenv"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/tiers/tiertest"
)

func TestMySQLSuite(t *testing.T) {
	t.Parallel()
	tiertest.Run(t, func(t *testing.T, e tiertest.Env) func() (tiers.Tier, error) {
		db := testenv.MariaDB(t)
		// The URL has no database, as for a source that covers the whole server.
		return newOpener(openMySQL(t, db.Server.URL("")+"?tier_database="+db.Name+"_tier", 3), e, "ours")
	}, tiertest.NoSpecialFloats)
}

func openMySQL(t *testing.T, url string, connections int) *mysql.Source {
	source, err := mysql.Open(url, connections)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, source.Close()) })
	return source
}

// A mysqlFixture is the MariaDB equivalent of postgresFixture. In its statements, TIER is a
// placeholder for the tier's database.
type mysqlFixture struct {
	colocatedFixture
	db *testenv.MariaDatabase
}

func newMySQLFixture(t *testing.T) *mysqlFixture {
	s := &mysqlFixture{db: testenv.MariaDB(t)}
	s.db.Exec(t, "create table orders (id integer primary key, note text); insert into orders values (1, 'a'), (2, 'b')")
	return s.connectAs(t, s.db.URL, "ours", 1)
}

func (s *mysqlFixture) connectAs(t *testing.T, url, installation string, connections int) *mysqlFixture {
	return &mysqlFixture{newColocatedFixture(t, openMySQL(t, url+s.expandSQL("?tier_database=TIER"), connections), installation), s.db}
}

func (s *mysqlFixture) expandSQL(text string) string {
	return strings.ReplaceAll(text, "TIER", s.db.Name+"_tier")
}
func (s *mysqlFixture) exec(sql string) { s.Helper(); s.db.Exec(s, s.expandSQL(sql)) }
func (s *mysqlFixture) queryRows(sql string) [][]string {
	s.Helper()
	return s.db.Rows(s, s.expandSQL(sql))
}

func (s *mysqlFixture) connectThroughProxy(t *testing.T) (*mysqlFixture, *testenv.Relay) {
	proxy := testenv.Proxy(t, s.db.Server.Addr())
	return s.connectAs(t, strings.Replace(s.db.URL, s.db.Server.Addr(), proxy.Addr, 1), "ours", 1), proxy
}

func TestMySQLInDatabaseRefreshTransfersNoRowsAndBlocksNoWriter(t *testing.T) {
	s, proxy := newMySQLFixture(t).connectThroughProxy(t)
	s.exec("insert into orders with recursive n(i) as (select 3 union all select i + 1 from n where i < 1000) select i, repeat(md5(i), 24) from n")
	writer := s.db.Connect(t)
	_, err := writer.ExecContext(t.Context(), "begin; update orders set note = 'uncommitted' where id = 1")
	require.NoError(t, err)
	c := s.Cache("orders", "id")
	for range 2 {
		require.EqualValues(t, 1000, s.refresh(c).Rows)
	}
	require.Less(t, proxy.SentBytes(), int64(100_000), "the notes alone are 770 kB")
	require.Equal(t, s.queryRows("select * from orders order by id"), s.queryRows("select * from TIER.orders order by id"))

	selfQuery := sources.Query{SQL: "select id + 1 as id, note from " + c.Head().Location + " where id < 3 -- its own"}
	for _, expectedRows := range []string{"2,a 3,b", "3,a"} {
		c.Commit(s.selectChange(c, tiertest.All, selfQuery))
		c.RequireRows(expectedRows)
	}
}

func TestMySQLValuesAreTheSameFromSelectAndFromParts(t *testing.T) {
	s := newMySQLFixture(t)
	s.exec(`create table kinds (id int primary key, tiny tinyint(1), huge bigint unsigned, y year, flag bit(1), bits bit(64),
			f float, d double, money decimal(9,2), day date, at datetime(6), stamp timestamp(3) null, span time(3), whole time,
			padded char(4), latin varchar(9) charset latin1, mood enum('sad', 'ok'), tags set('a', 'b'), j json, u char(36) /*M! , v uuid default uuid() */, bytes blob, place point);
		insert into kinds (id, tiny, huge, y, flag, bits, f, d, money, day, at, stamp, span, whole, padded, latin, mood, tags, j, u, bytes, place)
		values (1, 2, 18446744073709551615, 2155, 1, x'ffffffffffffffff', 0.1, 1e-300, -0.5, '1000-01-01', '9999-12-31 23:59:59.999999',
			'2038-01-19 03:14:07.5', '-838:59:58.5', '10:00:00', 'ab', 'é\0 ', 'ok', 'a,b', '{"a":  1}', uuid(), x'00ff', point(1, 2));
		insert into kinds (id) values (2)`)
	kinds := sources.Query{Table: "kinds"}
	selectCache, partsCache := s.Cache("inside", "id"), s.Cache("carried", "id")
	selectCache.Commit(s.selectChange(selectCache, tiertest.All, kinds))
	change := s.partsChange(partsCache, tiertest.All, kinds)
	partsCache.Commit(change)
	read, err := s.Files.OpenParts(t.Context(), change.Add.Parts, change.Schema, nil)
	require.NoError(t, err)
	defer read.Close()
	expected := s.Cache("")
	expected.Fixture = &tiertest.Fixture{TB: t, Env: tiertest.Env{Serving: s.Files}}
	for _, c := range []*tiertest.Cache{selectCache, partsCache} {
		require.ElementsMatch(t, expected.Read(&tiers.Snapshot{Relation: read}, tiers.Scan{}), c.Select(tiers.Scan{}), c.Table.Name)
	}
	require.EqualValues(t, 1, selectCache.Commit(s.partsChange(selectCache, tiertest.None, kinds)).Version)
}

func TestMySQLRejectsAQueryThatWritesOrMightBeInexact(t *testing.T) {
	s := newMySQLFixture(t)
	c := s.Cache("orders", "id")
	s.refresh(c)
	s.exec(`create table log (n int); create function noisy(n int) returns int deterministic begin if n > 1 then insert into log values (n); end if; return n; end;
		create table days (id int, day date); set sql_mode = ''; insert into days values (1, '0000-00-00');
		create table wide (id int, n decimal(65,30)); create table prices (id int, price decimal(5,1))`)
	writingChange := s.selectChange(c, tiertest.All, orders)
	writingChange.Add.Select = "select noisy(id) as id, note from orders"
	altered := s.selectChange(c, tiertest.All, sources.Query{Table: "prices"})
	s.exec("alter table prices modify price decimal(6,2); insert into prices values (1, 1.25)")
	for _, change := range []tiers.Change{
		writingChange, altered, s.selectChange(c, tiertest.All, sources.Query{Table: "days"}), s.selectChange(c, tiertest.All, sources.Query{Table: "wide"}),
	} {
		_, err := c.TryCommit(change)
		require.ErrorIs(t, err, tiers.ErrSelectUnsupported, change.Add.Select)
	}
	require.Empty(t, s.queryRows("select * from log"))
	c.RequireRows("1,a 2,b")
	require.Equal(t, tiertest.ParseRows("_heads _installation orders"), s.queryRows("show tables from TIER"))
}

func TestMySQLUnsupportedValueErrorNamesItsColumn(t *testing.T) {
	s := newMySQLFixture(t)
	c := s.Cache("orders", "id")
	c.Apply(tiertest.All, "1,a")
	for _, bad := range []struct {
		name  string
		kind  parts.Kind
		value string
	}{
		{"ratio", parts.Float64, "'NaN'::double"}, {"ratio", parts.Float32, "'-inf'::float"}, {"day", parts.Date, "date '0044-03-15 (BC)'"},
		{"at", parts.TimestampTZ, "timestamptz 'infinity'"}, {"at", parts.Timestamp, "timestamp '10000-01-01'"},
		{"note", parts.Text, "repeat('x', 34000000)"},
	} {
		c.Schema = parts.Schema{c.Schema[0], tiertest.Column(bad.name, bad.kind)}
		_, err := c.TryCommit(c.ChangeFrom(tiertest.All, fmt.Sprintf("select 1 as id, %s as %q", bad.value, bad.name)))
		require.ErrorContains(t, err, `column "`+bad.name+`"`)
		require.True(t, fault.IsPermanent(err), err)
		c.RequireRows("1,a")
	}
	for _, name := range []string{strings.Repeat("n", 65), "note ", "🙂"} {
		_, err := s.Tier.Prepare(t.Context(), c.Table, parts.Schema{tiertest.Column(name, parts.Text)})
		require.ErrorContains(t, err, name)
	}
}

func TestMySQLKeysDifferByCaseAccentsSpacesAndTheirLastCharacter(t *testing.T) {
	c := newMySQLFixture(t).Cache("orders", "note")
	long := strings.Repeat("k", 5000)
	rows := [][]string{{"1", "a"}, {"2", "A"}, {"3", "á"}, {"4", "a "}, {"5", "a\x00"}, {"6", long + "a"}, {"7", long + "b"}}
	c.Commit(c.Change(tiertest.All, rows[:4]))
	c.Commit(c.ChangeFrom(tiertest.None, "from (values (5, 'a' || chr(0)), (6, '"+long+"a'), (7, '"+long+"b')) t(id, note)"))
	c.Commit(c.Change(c.Keys([][]string{{"a"}, {long + "a"}}), nil))
	require.ElementsMatch(t, append(rows[1:5:5], rows[6]), c.Select(tiers.Scan{}))
}

func TestMySQLSwapInterruptedAnywhereLeavesAConsistentVersion(t *testing.T) {
	direct := newMySQLFixture(t)
	s, proxy := direct.connectThroughProxy(t)
	directCache, c := direct.Cache("orders", "id"), s.Cache("orders", "id")
	rows := map[parts.Kind]string{parts.Int32: "1,a", parts.Int64: "2,b 3,c"}
	c.Apply(tiertest.All, rows[parts.Int32])
	newTypeChange := func() tiers.Change {
		kind := map[parts.Kind]parts.Kind{parts.Int32: parts.Int64, parts.Int64: parts.Int32}[c.Head().Schema[0].Type.Kind]
		c.Schema = parts.Schema{tiertest.Column("id", kind), c.Schema[1]}
		return c.Change(tiertest.All, tiertest.ParseRows(rows[kind]))
	}
	change, before := newTypeChange(), proxy.SentBytes()
	c.Commit(change)
	totalBytes, outcomes := proxy.SentBytes()-before, map[bool]bool{}
	// The swap and the statements around it come last, and their responses are short.
	for cutOffset := totalBytes - 500; cutOffset < totalBytes; cutOffset += 10 {
		change := newTypeChange()
		proxy.CutAfter(cutOffset)
		_, err := c.TryCommit(change)
		proxy.CutAfter(1 << 60)
		head := directCache.Claim() // waits until the server has finished with the closed connection
		directCache.RequireRows(rows[head.Schema[0].Type.Kind])
		if err != nil {
			outcomes[head.Run == change.Run] = true
		}
		require.Equal(t, change.Base.Version+1, c.Commit(change).Version)
	}
	require.Len(t, outcomes, 2, "expected disconnects both before and after the swap")
	c.Maintain()
	require.Equal(t, tiertest.ParseRows("_heads _installation orders"), s.queryRows("show tables from TIER"))
}

func TestMySQLViewsGrantsAndOlderSnapshotsSurviveRefreshes(t *testing.T) {
	s := newMySQLFixture(t)
	c := s.Cache("orders", "id")
	s.refresh(c)
	s.exec("create view my_notes as select o.note from TIER.orders o; create index mine on TIER.orders (note(9)); " +
		"create user TIER_analyst identified by 'for-tests'; grant select on TIER.orders to TIER_analyst")
	reader := s.db.Connect(t)
	_, err := reader.ExecContext(t.Context(), "start transaction with consistent snapshot")
	require.NoError(t, err)
	s.exec("insert into orders values (3, 'c')")
	s.refresh(c)
	var notes string
	require.NoError(t, reader.QueryRowContext(t.Context(), "select group_concat(note order by note) from my_notes").Scan(&notes))
	require.Equal(t, "a,b", notes)
	_, err = reader.ExecContext(t.Context(), "commit")
	require.NoError(t, err)
	require.Len(t, s.queryRows("show index from TIER.orders where key_name = 'mine'"), 1)

	for _, migration := range []string{"add extra int", "drop extra, add total int default 5, modify id bigint"} {
		s.exec("alter table orders " + migration)
		s.refresh(c)
	}
	require.Equal(t, tiertest.ParseRows("a b c"), s.queryRows("select * from my_notes order by 1"))
	require.Contains(t, fmt.Sprint(s.queryRows("show grants for TIER_analyst")), s.expandSQL("SELECT ON `TIER`.`orders`"))

	s.exec("alter table orders drop note")
	_, err = c.TryCommit(s.selectChange(c, tiertest.All, orders))
	require.ErrorContains(t, err, `.my_notes needs column "note"`)
	require.True(t, fault.IsPermanent(err))
	require.ErrorContains(t, s.Tier.Drop(t.Context(), c.Table, c.Head()), ".my_notes needs")
	c.RequireRows("1,a,5 2,b,5 3,c,5")
	s.exec("drop view my_notes")
	s.refresh(c)
	c.RequireRows("1,5 2,5 3,5")
	c.Drop()
	require.Equal(t, tiertest.ParseRows("_heads _installation"), s.queryRows("show tables from TIER"))
}

func TestMySQLChangesOnlyTablesThatThisInstallationCreated(t *testing.T) {
	s := newMySQLFixture(t)
	ownCache := s.Cache("orders", "id")
	head := s.refresh(ownCache)
	late := s.Cache("late")
	change := late.Change(tiertest.All, tiertest.ParseRows("1,a"))
	s.exec("create table TIER.late like TIER.orders; insert into TIER.late values (9, 'mine')")
	_, err := late.TryCommit(change)
	require.ErrorContains(t, err, "`late` exists and larder did not create it")
	late.Drop()
	require.Equal(t, tiertest.ParseRows("9,mine"), s.queryRows("select * from TIER.late"))

	other := s.connectAs(t, s.db.URL, "theirs", 1)
	require.ErrorContains(t, other.Tier.Drop(t.Context(), ownCache.Table, head), "--adopt")
	require.NoError(t, other.Tier.(tiers.Adopter).Adopt(t.Context()))
	otherCache := other.Cache("orders", "id")
	otherCache.RequireRows("1,a 2,b")

	s.exec("drop table TIER.orders")
	require.False(t, otherCache.Head().Loaded())
	other.refresh(otherCache)
	tables, err := openMySQL(t, s.db.Server.URL(s.expandSQL("TIER")), 1).Tables(t.Context())
	require.NoError(t, err)
	require.Empty(t, tables, "a cache table must not be listed as a source table")
}

func TestMySQLMissingCreatePrivilegeErrorNamesTheGrant(t *testing.T) {
	admin := newMySQLFixture(t)
	admin.exec("create user TIER_user identified by 'for-tests'; grant select on " + admin.db.Name + ".* to TIER_user")
	s := admin.connectAs(t, admin.expandSQL("mysql://TIER_user:for-tests@"+admin.db.Server.Addr()+"/"+admin.db.Name), "ours", 1)
	c := s.Cache("orders", "id")
	_, err := s.Tier.Claim(t.Context(), c.Table)
	require.True(t, fault.IsPermanent(err), err)
	_, grant, _ := strings.Cut(err.Error(), "administrator run: ")
	admin.exec(grant)
	s.refresh(c)
	c.Apply(tiertest.None, "2,c")
	c.RequireRows("1,a 2,c")
}

func TestMySQLRefreshIsPreemptedByAWaitingMigration(t *testing.T) {
	first := newMySQLFixture(t)
	s := first.connectAs(t, first.db.URL, "ours", 2)
	c := s.Cache("orders", "id")
	s.refresh(c)
	blockingChange := s.selectChange(c, tiertest.All, sources.Query{SQL: "select * from orders where sleep(3600 + id) = 0"})
	failed := make(chan error, 1)
	go func() {
		_, err := c.TryCommit(blockingChange)
		failed <- err
	}()
	require.Eventually(t, func() bool {
		return len(s.queryRows("select 1 from information_schema.processlist where db = database() and state = 'User sleep'")) > 0
	}, time.Minute, 20*time.Millisecond)
	s.exec("set lock_wait_timeout = 60; alter table orders add total integer")
	err := <-failed
	require.ErrorContains(t, err, "preempted by a migration")
	require.False(t, fault.IsPermanent(err))
	c.RequireRows("1,a 2,b")
}
