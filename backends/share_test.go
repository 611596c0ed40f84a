package backends_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/larder-cache/larder/backends"
	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/model/config"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/sources/postgres"
	"github.com/larder-cache/larder/testenv"
	"github.com/larder-cache/larder/tiers"
)

const (
	testTimeout  = time.Minute
	pollInterval = 10 * time.Millisecond
)

func TestMain(m *testing.M) { testenv.Main(m) }

var orders = sources.Query{Table: "orders"}

// A fleet simulates processes that share a catalog and one source, but no memory.
type fleet struct {
	catalogDB, shop *testenv.Database
	limit           int
	processes       []*postgres.Source
}

// newFleet reads its source as a PostgreSQL role whose connection limit is limit.
func newFleet(t *testing.T, limit, processes int) *fleet {
	t.Parallel()
	f := &fleet{catalogDB: testenv.Postgres(t), shop: testenv.Postgres(t), limit: limit}
	f.shop.Exec(t, fmt.Sprintf(`create table orders as select generate_series(1, 20000) as id; analyze orders;
		create role %[1]s login password 'reader' connection limit %[2]d; grant select on orders to %[1]s`, f.shop.Name, limit))
	for range processes {
		f.processes = append(f.processes, f.join(t, f.catalogDB.URL))
	}
	return f
}

func (f *fleet) join(t *testing.T, address string) *postgres.Source {
	shop, err := url.Parse(f.shop.URL)
	require.NoError(t, err)
	shop.User = url.UserPassword(f.shop.Name, "reader")
	variable := "URL_OF_" + f.shop.Name
	require.NoError(t, os.Setenv(variable, shop.String()))
	file, err := config.Parse("larder.yaml", fmt.Appendf(nil, "sources: {shop: {url: '${%s}', max_connections: %d}}", variable, f.limit), nil)
	require.NoError(t, err)
	cat, err := catalog.Open(t.Context(), address)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, cat.Close()) })
	require.NoError(t, cat.Definitions.SetFile(t.Context(), file))
	b, err := backends.Open(t.Context(), cat, t.TempDir())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, b.Close()) })
	source, err := b.Source(t.Context(), "shop")
	require.NoError(t, err)
	return source.(*postgres.Source)
}

func (f *fleet) awaitClaims(t *testing.T, condition string) {
	require.Eventually(t, func() bool {
		return f.catalogDB.Rows(t, "select "+condition+" from larder_catalog.leases")[0][0] == "t"
	}, testTimeout, pollInterval, condition)
}

// load reads each chunk in other, or in the snapshot's owner if other gets no connection within a
// short timeout. Some of those timeouts occur while connecting.
func load(ctx context.Context, owner, other *postgres.Source, dir string) (rows int64, err error) {
	snapshot, err := owner.Split(ctx, orders, 2)
	if err != nil {
		return 0, err
	}
	defer snapshot.Close()
	for _, chunk := range snapshot.Chunks {
		to := parts.Target{Dir: dir, Schema: snapshot.Schema}
		timeoutCtx, cancel := context.WithTimeoutCause(ctx, 50*time.Millisecond, sources.ErrNoSlot)
		read, err := other.Read(timeoutCtx, chunk, to)
		if cancel(); errors.Is(err, sources.ErrNoSlot) {
			read, err = owner.Read(ctx, chunk, to)
		}
		if err != nil {
			return 0, err
		}
		rows += parts.CountRows(read)
	}
	return rows, nil
}

func TestTheSourceNeverShowsMoreThanMaxConnectionsOfAllProcesses(t *testing.T) {
	t.Parallel()
	for _, limit := range []int{1, 3} {
		t.Run(fmt.Sprint(limit), func(t *testing.T) {
			f, dir := newFleet(t, limit, 3), t.TempDir()
			ctx, cancel := context.WithTimeout(t.Context(), 2*testTimeout)
			defer cancel()
			var done atomic.Bool
			var watching, working errgroup.Group
			maxObserved, watcher := 0, f.shop.Connect(t)
			watching.Go(func() (err error) {
				for now := 0; err == nil && !done.Load(); maxObserved = max(maxObserved, now) {
					err = watcher.QueryRow(ctx, `select count(*) from pg_stat_activity, pg_sleep(0.002) where usename = $1`, f.shop.Name).Scan(&now)
				}
				return err
			})
			for i := range 12 {
				owner, other := f.processes[i%3], f.processes[(i+1)%3]
				working.Go(func() error {
					rows, err := load(ctx, owner, other, dir)
					assert.EqualValues(t, 20000, rows)
					return err
				})
				working.Go(func() error {
					_, _, err := sources.ReadAll(sources.WithLowPriority(ctx), owner, orders, dir)
					return err
				})
			}
			require.NoError(t, working.Wait())
			done.Store(true)
			require.NoError(t, watching.Wait())
			assert.Equal(t, limit, maxObserved)
		})
	}
}

func TestARunInOneProcessComesBeforeLiveQueriesInOthers(t *testing.T) {
	f := newFleet(t, 1, 3)
	_, release, err := f.processes[0].Connect(t.Context())
	require.NoError(t, err)
	served := make(chan string, 3)
	connect := func(ctx context.Context, process int, name string) {
		if _, release, err := f.processes[process].Connect(ctx); assert.NoError(t, err) {
			served <- name
			release()
		}
	}
	go connect(sources.WithLowPriority(t.Context()), 0, "live")
	go connect(sources.WithLowPriority(t.Context()), 1, "live")
	f.awaitClaims(t, "sum(patient) = 2")
	go connect(t.Context(), 2, "run")
	require.Eventually(t, func() bool {
		defer f.processes[0].Budget().Pin()()
		return f.processes[0].Budget().IsStarved()
	}, testTimeout, pollInterval)
	release()
	assert.Equal(t, []string{"run", "live", "live"}, []string{<-served, <-served, <-served})
}

func TestChunkFailsFastWhenSnapshotOwnerHasLastConnection(t *testing.T) {
	f := newFleet(t, 1, 2)
	snapshot, err := f.processes[0].Split(t.Context(), orders, 1)
	require.NoError(t, err)
	defer snapshot.Close()
	to := parts.Target{Dir: t.TempDir(), Schema: snapshot.Schema}
	_, err = f.processes[1].Read(sources.WithAcquireTimeout(t.Context()), snapshot.Chunks[0], to)
	require.ErrorIs(t, err, sources.ErrNoSlot)
	read, err := f.processes[0].Read(t.Context(), snapshot.Chunks[0], to)
	require.NoError(t, err)
	assert.EqualValues(t, 20000, parts.CountRows(read))
}

func TestDeadProcessConnectionSlotsAreReclaimed(t *testing.T) {
	f := newFleet(t, 1, 0)
	address, proxy := f.catalogDB.URL+"&lease=1s", testenv.Proxy(t, f.catalogDB.Server.Addr())
	dying, other := f.join(t, strings.Replace(address, f.catalogDB.Server.Addr(), proxy.Addr, 1)), f.join(t, address)
	conn, release, err := dying.Connect(t.Context())
	require.NoError(t, err)
	defer release()
	proxy.SetOutage(true)
	defer proxy.SetOutage(false)
	proxy.Cut()
	f.shop.Exec(t, `select pg_terminate_backend($1, 60000)`, conn.PgConn().PID())
	_, read, err := sources.ReadAll(t.Context(), other, orders, t.TempDir())
	require.NoError(t, err)
	assert.EqualValues(t, 20000, parts.CountRows(read))
}

func TestProcessesThatEachNeedAllConnectionsAreSerialized(t *testing.T) {
	f := newFleet(t, 3, 2)
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	defer cancel()
	var inUse atomic.Int32
	var taking errgroup.Group
	for i := range 10 {
		budget := f.processes[i%2].Budget()
		taking.Go(func() error {
			err := budget.AcquireMany(ctx, 3)
			if err == nil {
				assert.EqualValues(t, 3, inUse.Add(3))
				inUse.Add(-3)
				budget.Release(3)
			}
			return err
		})
	}
	require.NoError(t, taking.Wait())
}

func TestUnmountedLakeDirectoryIsRejected(t *testing.T) {
	t.Parallel()
	cat, err := catalog.Open(t.Context(), testenv.Postgres(t).URL)
	require.NoError(t, err)
	defer func() { assert.NoError(t, cat.Close()) }()
	b, err := backends.Open(t.Context(), cat, t.TempDir())
	require.NoError(t, err)
	defer func() { assert.NoError(t, b.Close()) }()
	lake := model.Placement{Tier: model.Lake, Format: model.Iceberg, Root: t.TempDir()}
	require.NoError(t, cat.Definitions.PutMaterialization(t.Context(), catalog.Materialization{Dataset: "orders", Placement: lake, Head: tiers.Head{Commit: "c", Version: 1}}))
	_, err = b.Tier(t.Context(), lake)
	require.ErrorContains(t, err, "is empty on this machine")
	require.NoError(t, os.Mkdir(lake.Root+"/iceberg", 0o700))
	_, err = b.Tier(t.Context(), lake)
	require.NoError(t, err)
}
