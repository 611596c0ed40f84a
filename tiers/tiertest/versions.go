package tiertest

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers"
)

// requireStale checks that a scan of requested's version is rejected with the current head.
func (c *Cache) requireStale(requested tiers.Head) {
	c.Helper()
	_, err := c.Tier.Scan(c.Context(), c.Table, tiers.Scan{Version: requested.VersionID()})
	var stale *tiers.StaleVersionError
	require.ErrorAs(c, err, &stale)
	current := c.Head()
	require.Equal(c, tiers.StaleVersionError{Requested: requested.VersionID(), Current: current}, *stale)
	require.Equal(c, !current.Loaded(), errors.Is(err, tiers.ErrNotLoaded))
}

func (suite) ScanReturnsTheHeadThatItOpened(f *Fixture) {
	c := f.Cache("orders", "id")
	loaded := c.Apply(All, "1,a 2,b")
	c.Maintain() // a new commit of the same version
	for _, version := range []tiers.VersionID{{}, loaded.VersionID()} {
		snapshot := c.Scan(tiers.Scan{Version: version})
		require.Equal(f, c.Head(), snapshot.Head)
		require.ElementsMatch(f, ParseRows("1,a 2,b"), c.Read(snapshot, tiers.Scan{}))
		require.NoError(f, snapshot.Verify())
		snapshot.Close()
	}
}

func (suite) ScanOfAnotherVersionIsRejectedWithTheCurrentHead(f *Fixture) {
	c := f.Cache("orders", "id")
	first := c.Apply(All, "1,a 2,b")
	second := c.Apply(None, "2,c")
	c.requireStale(first)

	future, otherOrigin := second, second
	future.Version++
	otherOrigin.Progress.Origin = "other"
	c.requireStale(future)
	c.requireStale(otherOrigin)

	c.Drop()
	c.requireStale(second)
	c.Claim()
	c.requireStale(second)
}

func (suite) VerifyFailsIfASnapshotShowsALaterCommit(f *Fixture) {
	c := f.Cache("orders", "id")
	for _, remove := range []tiers.Selection{None, All, Where(parts.In("id", "1"))} {
		opened := c.Apply(All, "1,a")
		snapshot := c.Scan(tiers.Scan{Version: opened.VersionID()})
		next := c.Apply(remove, "1,b")
		rows := c.Read(snapshot, tiers.Scan{})
		if stale, ok := errors.AsType[*tiers.StaleVersionError](snapshot.Verify()); ok {
			require.Equal(f, ParseRows("1,b"), rows)
			require.Equal(f, next.VersionID(), stale.Current.VersionID())
		} else {
			require.Equal(f, ParseRows("1,a"), rows)
		}
		snapshot.Close()
	}
}

func (suite) VerifiedReadsDuringCommitsHaveTheRowsOfTheirHead(f *Fixture) {
	c := f.Cache("orders", "id")
	c.Apply(All, "1,1") // note is always the version number

	writeCtx, stop := context.WithCancel(f.Context())
	defer stop()
	var reader errgroup.Group
	reader.Go(func() error {
		for writeCtx.Err() == nil {
			if err := c.checkNoteEqualsVersion(); err != nil {
				return err
			}
		}
		return nil
	})
	for version := 2; version <= 8; version++ {
		c.Apply(None, fmt.Sprint("1,", version))
	}
	stop()
	require.NoError(f, reader.Wait())
}

// checkNoteEqualsVersion reads the cache's only row, and compares it with the head that was opened.
func (c *Cache) checkNoteEqualsVersion() error {
	snapshot, err := c.Tier.Scan(c.Context(), c.Table, tiers.Scan{})
	if err != nil {
		return err
	}
	defer snapshot.Close()
	rows, err := c.Serving.QueryStrings(c.Context(), "select note from "+snapshot.SQL+" as cached")
	if err == nil && snapshot.Verify() == nil && rows[0][0] != strconv.FormatInt(snapshot.Head.Version, 10) {
		return fmt.Errorf("a verified snapshot of version %d has the row of version %s", snapshot.Head.Version, rows[0][0])
	}
	return err
}
