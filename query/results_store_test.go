package query_test

import (
	"bytes"
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/query/results"
)

// constantRows yields a number of rows, each with one value of 1,000 bytes.
type constantRows struct {
	remaining int
	value     byte
}

func (s *constantRows) Next() bool       { s.remaining--; return s.remaining >= 0 }
func (s *constantRows) Values() [][]byte { return [][]byte{bytes.Repeat([]byte{s.value}, 1000)} }
func (*constantRows) Err() error         { return nil }
func (*constantRows) Close()             {}

func acceptAnyEntry(*results.Entry) bool { return true }

// fetchRows requests result n from store, and computes it on a miss.
func fetchRows(t *testing.T, store *results.Store, n, rows int) (computed bool) {
	key := results.NewKey(strconv.Itoa(n))
	entry, flight := store.Await(t.Context(), key, acceptAnyEntry)
	var reader *results.Reader
	if flight != nil {
		reader = flight.Record(results.Header{Key: key, ReadAt: time.Now()}, &constantRows{rows, byte(n)}, func(*results.Entry) {})
		flight.End(nil)
	} else {
		reader = entry.Reader()
	}
	for ; reader.Next(); rows-- {
		assert.Equal(t, byte(n), reader.Values()[0][999])
	}
	assert.Zero(t, rows)
	return flight != nil
}

func TestFollowersCompleteWhenLeaderIsCancelledOrFails(t *testing.T) {
	for _, leaderErr := range []error{context.Canceled, errors.New("the source is down")} {
		synctest.Test(t, func(t *testing.T) {
			store := results.Open(t.TempDir())
			store.SetLimits(64<<20, 0)
			_, leader := store.Await(t.Context(), results.NewKey("1"), acceptAnyEntry)
			var computed, served atomic.Int64
			for range 8 {
				go func() {
					if fetchRows(t, store, 1, 100) {
						computed.Add(1)
					}
					served.Add(1)
				}()
			}
			timeoutCtx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			entry, flight := store.Await(timeoutCtx, results.NewKey("1"), acceptAnyEntry)
			assert.True(t, entry == nil && flight == nil, "a follower returns when its own timeout expires")
			assert.Zero(t, served.Load())

			leader.End(leaderErr)
			synctest.Wait()
			assert.EqualValues(t, 8, served.Load())
			if errors.Is(leaderErr, context.Canceled) {
				assert.EqualValues(t, 1, computed.Load(), "one follower becomes the leader")
			}
		})
	}
}

func TestLargeResultIsSharedWithFollowersWhenLeaderClientStalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, key := results.Open(t.TempDir()), results.NewKey("1")
		store.SetLimits(64<<20, 0)
		_, leader := store.Await(t.Context(), key, acceptAnyEntry)
		computed := make(chan bool)
		go func() { computed <- fetchRows(t, store, 1, 5000) }()
		synctest.Wait()
		defer leader.Record(results.Header{Key: key, ReadAt: time.Now()}, &constantRows{5000, 1}, func(*results.Entry) {}).Close()
		leader.End(nil)
		assert.False(t, <-computed)
	})
}

func TestFrequentResultsStayInMemoryAndOthersSpillToDisk(t *testing.T) {
	const memory, frequent, once = 1 << 20, 5, 200
	for _, disk := range []int64{0, 2 << 20, 64 << 20} {
		store := results.Open(t.TempDir())
		store.SetLimits(memory, disk)
		for n := range frequent * 20 {
			assert.Equal(t, n < frequent, fetchRows(t, store, n%frequent, 20))
		}
		for n := range once {
			fetchRows(t, store, frequent+n, 20)
		}
		for n := range frequent {
			assert.NotNil(t, store.Get(results.NewKey(strconv.Itoa(n))), "four times the memory limit was inserted since its last use")
		}
		store.CollectGarbage(func(*results.Header) bool { return false })
		require.LessOrEqual(t, store.Usage().Memory, int64(memory))
		require.LessOrEqual(t, store.Usage().Disk, disk)
		computed := 0
		for n := range once {
			if fetchRows(t, store, frequent+n, 20) {
				computed++
			}
		}
		assert.Equal(t, disk == 64<<20, computed == 0, "%d were computed again with %d bytes of disk", computed, disk)
		store.Close()
	}
}
