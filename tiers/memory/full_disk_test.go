//go:build unix

package memory_test

import (
	"fmt"
	"os/signal"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/tiers/tiertest"
)

// runWithFileSizeLimit runs work while no file of this process can grow past size bytes.
func runWithFileSizeLimit(t *testing.T, size int64, work func()) {
	signal.Ignore(syscall.SIGXFSZ)
	var before syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &before))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: uint64(size), Max: before.Max}))
	defer func() { require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &before)) }()
	work()
}

// The sizes are chosen so that the write-ahead log, the table and the checkpoint each reach the
// limit.
func TestFullDiskLeavesAConsistentVersionAndALaterRunSucceeds(t *testing.T) {
	for _, c := range []struct {
		rows      int
		sizeLimit int64
		remove    tiers.Selection
	}{
		{30_000, 256 << 10, tiertest.All},
		{30_000, 256 << 10, tiertest.None},
		{300_000, 2 << 20, tiertest.All},
		{300_000, 2 << 20, tiertest.None},
		{30_000, 1500 << 10, tiertest.All},
	} {
		t.Run(fmt.Sprint(c.rows, c.sizeLimit, c.remove.All), func(t *testing.T) {
			cache := tiertest.New(t, newOpener).Cache("orders", "id")
			cache.Commit(cache.ChangeFrom(tiertest.All, sequentialRowsSQL(20_000, 0)))
			cache.Commit(cache.ChangeFrom(tiertest.All, sequentialRowsSQL(20_000, 1)))
			change, expected := cache.ChangeFrom(c.remove, sequentialRowsSQL(c.rows, 2)), "20000"
			runWithFileSizeLimit(t, c.sizeLimit, func() {
				if _, err := cache.TryCommit(change); err == nil {
					expected = fmt.Sprint(c.rows)
				} else {
					require.ErrorContains(t, err, "File too large")
					require.False(t, fault.IsPermanent(err), err)
				}
				require.Equal(t, expected, queryValue(cache, "select count(note) from cached"))
				require.Equal(t, expected, fmt.Sprint(cache.Head().Rows))
			})
			cache.Commit(cache.ChangeFrom(c.remove, sequentialRowsSQL(c.rows+1, 3)))
			require.Equal(t, fmt.Sprint(c.rows+1), queryValue(cache, "select count(note) from cached"))
		})
	}
}
