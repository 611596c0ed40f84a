package lake_test

import (
	"crypto/md5"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"testing"
	"uuid"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/tiers/lake"
	"github.com/larder-cache/larder/tiers/tiertest"
)

// newLargeValue returns 10 MB of text that Snappy cannot compress.
func newLargeValue(seed int) []byte {
	random := make([]byte, 5_000_000)
	_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(random) // it cannot fail
	return hex.AppendEncode(nil, random)
}

// commitLargeValues upserts a row for each id in seeds, written as a source writes it.
func commitLargeValues(c *tiertest.Cache, seeds map[int]int) tiers.Head {
	c.Helper()
	change := tiers.Change{Run: uuid.New().String(), Base: c.Claim(), Schema: c.Schema}
	target, err := c.Tier.Prepare(c.Context(), c.Table, c.Schema)
	require.NoError(c, err)
	w, err := parts.NewWriter(c.Context(), target)
	require.NoError(c, err)
	for id := range len(seeds) {
		w.Columns()[0].Int(int64(id))
		w.Columns()[1].Bytes(newLargeValue(seeds[id]))
		require.NoError(c, w.EndRow(0))
	}
	change.Add.Parts, err = w.Close()
	require.NoError(c, err)
	return c.Commit(change)
}

func TestLargeValuesAreUpsertedWithinTheMemoryLimit(t *testing.T) {
	config := engine.Config{TempDir: t.TempDir(), MemoryLimit: 512 << 20, SpillLimit: 64 << 20}
	files, err := engine.OpenFiles(config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, files.Close()) })
	f := newFixture(t, config, lake.Config{})
	f.config.Files = files
	f.Restart()
	c := f.Cache("documents", "id")
	seeds := map[int]int{}
	for id := range 30 {
		seeds[id] = id
	}
	commitLargeValues(c, seeds)

	// The lookback of a watermark reads unchanged rows again.
	seeds[7] = 100
	require.EqualValues(t, 1, commitLargeValues(c, seeds).Written)
	seeds[0] = 101
	require.EqualValues(t, 1, commitLargeValues(c, map[int]int{0: seeds[0]}).Written)

	var expected [][]string
	for id, seed := range seeds {
		expected = append(expected, []string{fmt.Sprint(id), fmt.Sprintf("%x", md5.Sum(newLargeValue(seed)))})
	}
	snapshot := c.Scan(tiers.Scan{})
	defer snapshot.Close()
	actual, err := f.Serving.QueryStrings(t.Context(), "select id::text, md5(note) from "+snapshot.SQL+" as cached")
	require.NoError(t, err)
	require.ElementsMatch(t, expected, actual)
}
