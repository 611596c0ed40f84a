package mysql_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/testenv"
)

// To the server, a relay that forwards nothing is a frozen process.
func TestFrozenProcessDoesNotBlockAMigration(t *testing.T) {
	t.Parallel()
	db := testenv.MariaDB(t)
	db.Exec(t, "create table t (id int primary key); insert into t values (1)")
	proxy := testenv.Proxy(t, db.Server.Addr())
	source := openSource(t, strings.Replace(db.URL, db.Server.Addr(), proxy.Addr, 1), 1)
	snapshot, err := source.Split(t.Context(), sources.Query{Table: "t"}, 1)
	require.NoError(t, err)
	defer snapshot.Close()
	proxy.SetDelay(time.Hour)
	defer proxy.Close()
	db.Exec(t, "set lock_wait_timeout = 45; alter table t add note text")
}
