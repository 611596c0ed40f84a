package tiertest

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/tiers"
)

func (suite) ClaimedTableIsNotYetLoaded(f *Fixture) {
	c := f.Cache("orders", "id")
	require.Zero(f, c.Head())
	_, err := f.Tier.Scan(f.Context(), c.Table, tiers.Scan{})
	require.ErrorIs(f, err, tiers.ErrNotLoaded)

	claimed := c.Claim()
	require.NotEmpty(f, claimed.Commit)
	require.False(f, claimed.Loaded())
	f.Restart()
	require.Equal(f, claimed.Commit, c.Claim().Commit)
	_, err = f.Tier.Scan(f.Context(), c.Table, tiers.Scan{})
	require.ErrorIs(f, err, tiers.ErrNotLoaded)

	require.EqualValues(f, 1, c.Apply(All, "").Version)
	c.RequireRows("")
}

func (suite) RowsAndProgressPersistAcrossARestart(f *Fixture) {
	c := f.Cache("orders", "id")
	change := c.Change(All, ParseRows("1,a 2,b"))
	change.Version = 41
	change.Progress = tiers.Progress{
		Fingerprint: "f", Origin: "o", Watermark: `it's "7"`,
		FreshAsOf: time.Date(2026, 3, 1, 10, 0, 0, 123456789, time.UTC), Strategy: json.RawMessage(`{"z":1,"a":"\u0000"}`),
	}
	committed := c.Commit(change)
	f.Restart()
	head := c.Head()
	require.Equal(f, committed.Commit, head.Commit)
	require.Equal(f, change.Run, head.Run)
	require.Equal(f, change.Progress, head.Progress)
	require.Equal(f, c.Schema, head.Schema)
	require.Equal(f, c.Table.Key, head.Key)
	require.EqualValues(f, 41, head.Version)
	require.Positive(f, head.Bytes)
	require.NotEmpty(f, head.Location)
	c.RequireRows("1,a 2,b")
}

func (suite) EmptyChangeCommitsOnlyProgress(f *Fixture) {
	c := f.Cache("orders", "id")
	loaded := c.Apply(All, "1,a")
	change := c.Change(None, nil)
	change.Progress.Watermark = "later"
	head := c.Commit(change)
	require.NotEqual(f, loaded.Commit, head.Commit)
	require.Equal(f, loaded.Version, head.Version)
	require.Zero(f, head.Written)
	require.Equal(f, "later", c.Head().Progress.Watermark)
	c.RequireRows("1,a")
}

func (suite) OneOfConcurrentCommitsFromABaseSucceeds(f *Fixture) {
	c := f.Cache("orders", "id")
	for _, remove := range []tiers.Selection{All, None, All} {
		notes := []string{"a", "b", "c"}
		var changes []tiers.Change
		for _, note := range notes {
			changes = append(changes, c.Change(remove, ParseRows("1,"+note)))
		}
		errs := make([]error, len(changes))
		var committers sync.WaitGroup
		for i, change := range changes {
			committers.Go(func() { _, errs[i] = c.TryCommit(change) })
		}
		committers.Wait()
		var winners []string
		for i, err := range errs {
			if !errors.Is(err, tiers.ErrConflict) {
				require.NoError(f, err)
				winners = append(winners, notes[i])
			}
		}
		require.Len(f, winners, 1)
		c.RequireRows("1," + winners[0])
	}
}

func (suite) RepeatedCommitAddsNothing(f *Fixture) {
	c := f.Cache("events")
	c.Apply(All, "1,a")
	change := c.Change(None, ParseRows("2,b"))
	first := c.Commit(change)
	f.Restart()
	repeated := c.Commit(change)
	require.Equal(f, first.Commit, repeated.Commit)
	require.Equal(f, first.Version, repeated.Version)
	require.EqualValues(f, 1, repeated.Written)
	c.RequireRows("1,a 2,b")
}

func (suite) CancelledCommitChangesNothing(f *Fixture) {
	c := f.Cache("orders", "id")
	loaded := c.Apply(All, "1,a")
	change := c.Change(All, ParseRows("2,b"))
	ctx, cancel := context.WithCancel(f.Context())
	cancel()
	_, err := f.Tier.Commit(ctx, c.Table, change)
	require.ErrorIs(f, err, context.Canceled)
	require.Equal(f, loaded.Commit, c.Head().Commit)
	c.RequireRows("1,a")
	c.Apply(All, "3,c")
	c.RequireRows("3,c")
}

func (suite) StaleWorkerIsRejected(f *Fixture) {
	for name, concurrentOperation := range map[string]func(*Cache){
		"commit":         func(c *Cache) { c.Apply(None, "") },
		"maintenance":    func(c *Cache) { c.Maintain() },
		"drop":           func(c *Cache) { c.Drop() },
		"drop and claim": func(c *Cache) { c.Drop(); c.Claim() },
		"drop and load":  func(c *Cache) { c.Drop(); c.Apply(All, "1,a") },
	} {
		for _, loaded := range []bool{false, true} {
			c := f.Cache(name, "id")
			if loaded {
				c.Apply(All, "1,a")
			}
			staleChange := c.Change(All, ParseRows("9,late"))
			concurrentOperation(c)
			head := c.Head()
			_, err := c.TryCommit(staleChange)
			require.ErrorIs(f, err, tiers.ErrConflict, name)
			if head.Commit != "" {
				require.ErrorIs(f, f.Tier.Drop(f.Context(), c.Table, staleChange.Base), tiers.ErrConflict, name)
			}
			require.Equal(f, head.Commit, c.Head().Commit, name)
			c.Drop()
		}
	}
}

func (suite) ZeroHeadIsNeverABase(f *Fixture) {
	c := f.Cache("orders")
	_, err := c.TryCommit(tiers.Change{Run: "run", Schema: c.Schema, Remove: All})
	require.ErrorIs(f, err, tiers.ErrConflict)
	require.Zero(f, c.Head())
}

func (suite) HeadsNeverRepeat(f *Fixture) {
	c := f.Cache("orders", "id")
	seen := map[string]bool{}
	for range 3 {
		for _, head := range []tiers.Head{c.Claim(), c.Apply(All, "1,a"), c.Maintain()} {
			require.False(f, seen[head.Commit])
			seen[head.Commit] = true
		}
		require.EqualValues(f, 1, c.Head().Version)
		c.Drop()
		require.Zero(f, c.Head())
		f.Restart()
	}
}

func (suite) DropIsIdempotentAndPreservesOtherCaches(f *Fixture) {
	dropped, retained := f.Cache("orders"), f.Cache("orders_old")
	base := dropped.Apply(All, "1,a")
	retained.Apply(All, "2,b")
	for range 2 {
		require.NoError(f, f.Tier.Drop(f.Context(), dropped.Table, base))
	}
	require.Zero(f, dropped.Maintain())
	_, err := f.Tier.Scan(f.Context(), dropped.Table, tiers.Scan{})
	require.ErrorIs(f, err, tiers.ErrNotLoaded)
	retained.RequireRows("2,b")
}
