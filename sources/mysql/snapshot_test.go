package mysql_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/testenv"
)

var accounts = `create table accounts (id int primary key, balance int);
	insert into accounts select seq, 100 from ` + sequenceSQL(2000) + `; analyze table accounts`

var allAccounts = sources.Query{Table: "accounts"}

func TestRangesOfAnyKeyContainEachRowOnceInOrder(t *testing.T) {
	db := testenv.MariaDB(t)
	source := openSource(t, db.URL, 8)
	for n, key := range [][2]string{
		{"bigint", "cast(seq as signed) - 500"}, {"bigint unsigned", "18446744073709551615 - seq"}, {"bigint", "seq * seq * seq"},
		{"varchar(40)", "concat(if(seq % 2, 'A', 'a'), md5(seq))"}, {"varchar(40) charset latin1", "concat('ä', seq)"},
		{byServer("uuid", "char(36)"), "uuid()"}, {"date", "'2020-01-01' + interval seq day"}, {"decimal(9,2)", "seq / 4"},
	} {
		table := fmt.Sprint("t", n)
		db.Exec(t, fmt.Sprintf("create table %s (k %s primary key); insert into %[1]s select %[3]s from %[4]s; analyze table %[1]s", table, key[0], key[1], sequenceSQL(1000)))
		snapshot := splitQuery(t, source, sources.Query{Table: table}, 4)
		written, err := readSnapshot(t, source, snapshot)
		require.NoError(t, err)
		snapshot.Close()
		assert.Greater(t, len(written), 2, key)
		assert.Equal(t, db.Rows(t, "select k from "+table+" order by k"), readParts(t, snapshot.Schema, written), key)
	}
}

func TestParallelReadIsConsistentDuringConcurrentTransfers(t *testing.T) {
	db := testenv.MariaDB(t)
	db.Exec(t, accounts)
	transferCtx, stop := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	defer writer.Wait()
	defer stop()
	conn := db.Connect(t)
	writer.Go(func() {
		for i := 0; transferCtx.Err() == nil; i++ {
			_, err := conn.ExecContext(t.Context(), fmt.Sprintf(
				"update accounts set balance = balance + if(id < 1000, 1, -1) where id in (%d, %d)", 1+i%999, 1000+i*7%1000))
			assert.NoError(t, err)
		}
	})
	source := openSource(t, db.URL, 8)
	for parallel := 0; parallel < 15; {
		snapshot := splitQuery(t, source, allAccounts, 4)
		written, err := readSnapshot(t, source, snapshot)
		require.NoError(t, err)
		snapshot.Close()
		total := 0
		for _, row := range readParts(t, snapshot.Schema, written) {
			balance, _ := strconv.Atoi(row[1])
			total += balance
		}
		require.Equal(t, 200_000, total)
		if len(written) > 1 {
			parallel++
		}
	}
}

func TestReadIsOneTransactionWhenWritersCannotBeBlocked(t *testing.T) {
	db := testenv.MariaDB(t)
	db.Exec(t, accounts)
	requireSingleTransaction := func(url string, connections int) {
		source := openSource(t, url, connections)
		snapshot := splitQuery(t, source, allAccounts, 4)
		expected := db.Rows(t, "select * from accounts")
		db.Exec(t, "update accounts set balance = balance + 1 where id > 1")
		written, err := readSnapshot(t, source, snapshot)
		require.NoError(t, err)
		assert.Len(t, written, 1)
		assert.Equal(t, expected, readParts(t, snapshot.Schema, written))
	}
	requireSingleTransaction(db.URL, 1)
	requireSingleTransaction(createUser(t, db, "select"), 8)
	_, err := db.Connect(t).ExecContext(t.Context(), "begin; update accounts set balance = 0 where id = 1")
	require.NoError(t, err)
	requireSingleTransaction(db.URL, 8)
}

func TestMigrationAbortsTheSnapshot(t *testing.T) {
	db := testenv.MariaDB(t)
	db.Exec(t, accounts)
	source := openSource(t, createUser(t, db, "select"), 2)
	for migration, q := range map[string]sources.Query{
		"alter table accounts add note text": allAccounts, "truncate accounts": {SQL: "select id from accounts"},
	} {
		snapshot := splitQuery(t, source, q, 1)
		db.Exec(t, "set lock_wait_timeout = 60; "+migration)
		<-snapshot.Lost
		_, err := readSnapshot(t, source, snapshot)
		require.ErrorContains(t, err, "aborted to unblock a migration")
		assert.False(t, fault.IsPermanent(err))
	}
}

func TestCancelStopsTheQueryOnTheServer(t *testing.T) {
	db := testenv.MariaDB(t)
	source := openSource(t, createUser(t, db, "select"), 1)
	running := func() int {
		return len(db.Rows(t, "select id from information_schema.processlist where user = database() and info like '%`endless`%' and command = 'Execute'"))
	}
	snapshot := splitQuery(t, source, sources.Query{SQL: "select benchmark(1e12, md5(seq)) as endless from " + sequenceSQL(2)}, 1)
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		_, err := source.Read(ctx, snapshot.Chunks[0], parts.Target{Dir: t.TempDir(), Schema: snapshot.Schema})
		ended <- err
	}()
	require.Eventually(t, func() bool { return running() == 1 }, waitTimeout, pollInterval)
	cancel()
	require.ErrorIs(t, <-ended, context.Canceled)
	require.Eventually(t, func() bool { return running() == 0 }, waitTimeout, pollInterval)
	assert.Equal(t, [][]string{{"1"}}, readRows(t, source, sources.Query{SQL: "select 1"}))
}

func TestMaxConnectionsIsEnforced(t *testing.T) {
	for _, limit := range []int{1, 3} {
		db := testenv.MariaDB(t)
		db.Exec(t, accounts)
		source := openSource(t, createUser(t, db, "select, lock tables"), limit)
		db.Exec(t, fmt.Sprintf("alter user %s with max_user_connections %d", db.Name, limit))
		var readers sync.WaitGroup
		for range 12 {
			readers.Go(func() {
				snapshot, err := source.Split(t.Context(), allAccounts, 4)
				if assert.NoError(t, err) {
					defer snapshot.Close()
					written, err := readSnapshot(t, source, snapshot)
					assert.NoError(t, err)
					assert.EqualValues(t, 2000, parts.CountRows(written))
				}
			})
		}
		readers.Wait()
	}
}

func TestBrokenConnectionFailsTheReadAndIsReplaced(t *testing.T) {
	db := testenv.MariaDB(t)
	db.Exec(t, accounts)
	proxy := testenv.Proxy(t, db.Server.Addr())
	source := openSource(t, strings.Replace(db.URL, db.Server.Addr(), proxy.Addr, 1), 1)
	snapshot := splitQuery(t, source, allAccounts, 1)
	proxy.CutAfter(10_000)
	_, err := readSnapshot(t, source, snapshot)
	require.ErrorContains(t, err, "lost")
	assert.False(t, fault.IsPermanent(err))
	<-snapshot.Lost
	snapshot.Close()
	assert.Len(t, readRows(t, source, allAccounts), 2000)
	proxy.Cut()
	assert.Len(t, readRows(t, source, allAccounts), 2000)
}

func TestSessionsOnlyReadAndHaveTimeouts(t *testing.T) {
	db := testenv.MariaDB(t)
	db.Exec(t, accounts+"; create function wipe() returns int begin delete from accounts; return 1; end")
	source := openSource(t, db.URL, 1)
	assert.Equal(t, [][]string{{"5", "10"}}, readRows(t, source, sources.Query{SQL: "select @@lock_wait_timeout, @@wait_timeout"}))
	_, _, err := sources.ReadAll(t.Context(), source, sources.Query{SQL: "select wipe()"}, t.TempDir())
	require.ErrorContains(t, err, "READ ONLY")
	assert.True(t, fault.IsPermanent(err))
}

func TestReadingAllocatesNothingForARow(t *testing.T) {
	db := testenv.MariaDB(t)
	source := openSource(t, db.URL, 1)
	const rows = 50_000
	snapshot := splitQuery(t, source, sources.Query{SQL: fmt.Sprint(
		"select seq, seq / 7, seq * 1e0, md5(seq), sec_to_time(seq), from_unixtime(seq), cast(seq as decimal(30,5)) from ", sequenceSQL(rows))}, 1)
	allocations := testing.AllocsPerRun(1, func() {
		written, err := readSnapshot(t, source, snapshot)
		require.NoError(t, err)
		require.EqualValues(t, rows, parts.CountRows(written))
	})
	assert.Less(t, allocations, float64(rows/10))
}
