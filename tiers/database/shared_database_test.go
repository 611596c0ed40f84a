package database_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/tiers/database"
	"github.com/larder-cache/larder/tiers/tiertest"
)

func TestViewsAndGrantsSurviveRefreshesAndABlockingViewIsNamed(t *testing.T) {
	s := newPostgresFixture(t)
	c := s.Cache("orders", "id")
	s.refresh(c)
	analyst, _ := s.newUser()
	s.db.Exec(t, "create view my_notes as select note from larder.orders; grant select on larder.orders to "+analyst)

	s.db.Exec(t, "insert into orders values (3, 'c')")
	s.refresh(c)
	s.db.Exec(t, "alter table orders add column total integer default 5, alter column id type bigint")
	served := s.refresh(c)
	c.RequireRows("1,a,5 2,b,5 3,c,5")
	require.Equal(t, tiertest.ParseRows("a b c"), s.db.Rows(t, "select * from my_notes order by 1"))
	require.Equal(t, tiertest.ParseRows("t"), s.db.Rows(t, "select has_table_privilege('"+analyst+"', 'larder.orders', 'select')"))

	for _, migration := range []string{"alter column note type integer using 0", "drop column note"} {
		s.db.Exec(t, "alter table orders "+migration)
		_, err := c.TryCommit(s.selectChange(c, tiertest.All, orders))
		require.ErrorContains(t, err, "view my_notes")
		require.True(t, fault.IsPermanent(err))
	}
	require.ErrorContains(t, s.Tier.Drop(t.Context(), c.Table, served), "view my_notes")
	c.RequireRows("1,a,5 2,b,5 3,c,5")

	s.db.Exec(t, "drop view my_notes")
	s.refresh(c)
	c.RequireRows("1,5 2,5 3,5")
	c.Drop()
	require.Equal(t, tiertest.ParseRows("_heads _installation"), s.db.Rows(t, "select tablename from pg_tables where schemaname = 'larder' order by 1"))
}

func TestCacheOfAPublishedTableWithRowSecurityGrantsNoAccess(t *testing.T) {
	s := newPostgresFixture(t)
	analyst, _ := s.newUser()
	s.db.Exec(t, `
		alter table orders enable row level security;
		create policy only_first on orders using (id = 1);
		create publication everything for all tables;
		alter default privileges grant usage on schemas to public;
		alter default privileges grant select on tables to public, `+analyst)
	c := s.Cache("orders", "id")
	for range 3 {
		s.refresh(c)
		tables, err := s.source.Tables(t.Context())
		require.NoError(t, err)
		require.Len(t, tables, 1, "a cache table must not be listed as a source table")
	}
	c.Apply(c.Keys(tiertest.ParseRows("1")), "2,c")
	c.RequireRows("2,c")
	require.Empty(t, s.db.Rows(t, "select relname from pg_class where relnamespace = 'larder'::regnamespace and relkind = 'r' "+
		"and has_table_privilege('"+analyst+"', oid, 'select')"))
	c.Drop()
}

func TestTableThatLarderDidNotCreateIsUnmodified(t *testing.T) {
	s := newPostgresFixture(t)
	late := s.Cache("late")
	change := late.Change(tiertest.All, tiertest.ParseRows("1,a"))
	for _, name := range []string{"early", "late"} {
		s.db.Exec(t, "create table larder."+name+" as select 9 as id, 'mine' as note")
	}
	early := s.Cache("early")
	_, err := s.Tier.Claim(t.Context(), early.Table)
	require.ErrorContains(t, err, `"larder"."early" exists and larder did not create it`)
	require.True(t, fault.IsPermanent(err))
	_, err = late.TryCommit(change)
	require.ErrorContains(t, err, `"larder"."late" exists`)
	early.Drop()
	late.Drop()
	require.Equal(t, tiertest.ParseRows("9,mine 9,mine"), s.db.Rows(t, "table larder.early union all table larder.late"))
}

func TestAnotherInstallationIsRejectedUntilItAdopts(t *testing.T) {
	s := newPostgresFixture(t)
	other := s.connectAs(t, s.db.URL, "theirs")
	require.NoError(t, other.Tier.(tiers.Adopter).Adopt(t.Context()), "there is nothing to adopt yet")
	ownCache, otherCache := s.Cache("orders", "id"), other.Cache("orders", "id")
	head := s.refresh(ownCache)

	_, err := other.Tier.Claim(t.Context(), otherCache.Table)
	require.ErrorContains(t, err, "--adopt")
	require.True(t, fault.IsPermanent(err))
	require.ErrorContains(t, other.Tier.Drop(t.Context(), otherCache.Table, head), "--adopt")
	ownCache.RequireRows("1,a 2,b")

	require.NoError(t, other.Tier.(tiers.Adopter).Adopt(t.Context()))
	otherCache.RequireRows("1,a 2,b")
	_, err = ownCache.TryCommit(tiers.Change{Run: "late", Base: head})
	require.ErrorContains(t, err, "another larder installation (theirs)")
}

func TestMissingCreatePrivilegeErrorNamesTheGrant(t *testing.T) {
	admin := newPostgresFixture(t)
	name, address := admin.newUser()
	s := admin.connectAs(t, address, "ours")
	c := s.Cache("orders", "id")
	requireRejected := func(remedy string) {
		_, err := s.Tier.Claim(t.Context(), c.Table)
		require.ErrorContains(t, err, `user "`+name+`" cannot create tables`)
		require.ErrorContains(t, err, remedy)
		require.True(t, fault.IsPermanent(err))
	}
	requireRejected("create schema larder authorization")
	s.db.Exec(t, "create schema larder")
	requireRejected("grant usage, create on schema larder")

	s.db.Exec(t, "grant usage, create on schema larder to "+name+"; grant select on orders to "+name)
	s.refresh(c)
	c.Apply(tiertest.None, "2,c")
	c.Maintain()
	c.RequireRows("1,a 2,c")
}

func TestSchemaOfAnotherUserErrorNamesTheGrants(t *testing.T) {
	admin := newPostgresFixture(t)
	admin.refresh(admin.Cache("orders", "id"))
	name, address := admin.newUser()
	s := admin.connectAs(t, address, "ours")
	table := s.Cache("more", "id").Table
	_, err := s.Tier.Claim(t.Context(), table)
	require.ErrorContains(t, err, `grant usage, create on schema larder to "`+name+`"`)

	_, grants, _ := strings.Cut(err.Error(), "administrator run: ")
	admin.db.Exec(t, grants)
	_, err = s.Tier.Claim(t.Context(), table)
	require.NoError(t, err)
}

func TestRefreshIsPreemptedByAWaitingMigration(t *testing.T) {
	s := newPostgresFixture(t)
	c := s.Cache("orders", "id")
	s.refresh(c)
	blockingChange := s.selectChange(c, tiertest.All, sources.Query{SQL: "select orders.* from orders, pg_sleep(3600)"})
	tier, err := newOpener(openSource(t, s.db.URL, 2), s.Env, "ours")()
	require.NoError(t, err)
	failed := make(chan error, 1)
	go func() {
		_, err := tier.Commit(t.Context(), c.Table, blockingChange)
		failed <- err
	}()
	require.Eventually(t, func() bool {
		return len(s.db.Rows(t, "select 1 from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'")) > 0
	}, time.Minute, 20*time.Millisecond)

	s.db.Exec(t, "set lock_timeout = '1min'; alter table orders add column total integer")
	err = <-failed
	require.ErrorContains(t, err, "preempted by a migration")
	require.False(t, fault.IsPermanent(err))
	c.RequireRows("1,a 2,b")
}

func TestReleaseSchemaReleasesOnlyAnOwnedEmptySchema(t *testing.T) {
	s := newPostgresFixture(t)
	other := s.connectAs(t, s.db.URL, "theirs")
	ownCache, otherCache := s.Cache("orders", "id"), other.Cache("orders", "id")
	releaseSchema := func(tier tiers.Tier) { require.NoError(t, tier.(*database.Tier).ReleaseSchema(t.Context())) }
	releaseSchema(s.Tier)
	head := s.refresh(ownCache)
	releaseSchema(s.Tier)
	ownCache.RequireRows("1,a 2,b")

	require.NoError(t, s.Tier.Drop(t.Context(), ownCache.Table, head))
	releaseSchema(other.Tier)
	_, err := other.Tier.Claim(t.Context(), otherCache.Table)
	require.ErrorContains(t, err, "--adopt")
	releaseSchema(s.Tier)
	_, err = other.Tier.Claim(t.Context(), otherCache.Table)
	require.NoError(t, err)
}
