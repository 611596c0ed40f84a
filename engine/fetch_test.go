package engine_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/parts"
)

const (
	fetchedColumns = 16
	fetchedRows    = 20000
)

// A remoteFixture holds parts that a serving engine can read only through its cache.
type remoteFixture struct {
	*testing.T
	serving  *engine.Engine
	cacheDir string
	schema   parts.Schema
	parts    []parts.Part
	sums     [][]string // by part and column, computed without the cache
}

func newRemoteFixture(t *testing.T, count int, limit int64) remoteFixture {
	r := remoteFixture{T: t, cacheDir: t.TempDir()}
	files, err := engine.OpenFiles(engine.Config{TempDir: t.TempDir()})
	require.NoError(t, err)
	defer func() { require.NoError(t, files.Close()) }()
	r.serving, err = engine.OpenServing(engine.Config{TempDir: t.TempDir(), CacheDir: r.cacheDir, CacheLimit: limit})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, r.serving.Close()) })

	var values, sums []string
	for i := range fetchedColumns {
		r.schema = append(r.schema, parts.Column{Name: fmt.Sprint("c", i), Type: parts.Type{Kind: parts.Int64}})
		values = append(values, fmt.Sprintf("cast(hash(i, %d) >> 1 as bigint) as c%[1]d", i))
		sums = append(sums, fmt.Sprintf("sum(c%d)::text", i))
	}
	for i := range count {
		query := fmt.Sprintf("select %s from range(%d, %d) t(i)", strings.Join(values, ", "), i*fetchedRows, (i+1)*fetchedRows)
		written, err := files.Export(t.Context(), query, parts.Target{Dir: t.TempDir()})
		require.NoError(t, err)
		found, err := files.QueryStrings(t.Context(), "select "+strings.Join(sums, ", ")+" from ("+query+")")
		require.NoError(t, err)
		r.parts, r.sums = append(r.parts, written...), append(r.sums, found...)
	}
	return r
}

func (r remoteFixture) open(part, column int) (engine.Relation, error) {
	return r.serving.OpenParts(r.Context(), r.parts[part:part+1], r.schema, []string{r.schema[column].Name})
}

func (r remoteFixture) check(relation engine.Relation, part, column int) error {
	found, err := r.serving.QueryStrings(r.Context(), fmt.Sprintf("select sum(c%d)::text from %s as cached", column, relation.SQL))
	if err == nil && found[0][0] != r.sums[part][column] {
		err = fmt.Errorf("column %d of part %d has the unexpected sum %s", column, part, found[0][0])
	}
	return err
}

func (r remoteFixture) read(part, column int) error {
	relation, err := r.open(part, column)
	if err != nil {
		return err
	}
	defer relation.Close()
	return r.check(relation, part, column)
}

// diskUsage returns the bytes that the file system has allocated to the cache.
func (r remoteFixture) diskUsage() (size int64) {
	listed, err := objects.List(r.Context(), r.cacheDir)
	require.NoError(r, err)
	for _, entry := range listed {
		info, err := os.Stat(entry.Location)
		require.NoError(r, err)
		size += info.Sys().(*syscall.Stat_t).Blocks * 512
	}
	return size
}

func TestOnlyTheColumnsReadAreFetchedAndOnlyOnce(t *testing.T) {
	r := newRemoteFixture(t, 1, 0)
	require.NoError(t, r.read(0, 3))
	require.Less(t, r.serving.CacheUsage().FetchedBytes, r.parts[0].Bytes/10)
	require.NoError(t, r.read(0, fetchedColumns-1))

	warm := r.serving.CacheUsage()
	require.NoError(t, os.Remove(r.parts[0].Path))
	require.NoError(t, r.read(0, 3))
	require.NoError(t, r.read(0, fetchedColumns-1))
	require.Equal(t, warm, r.serving.CacheUsage())
}

func TestReadCacheEnforcesLimitWithoutEvictingOpenRelations(t *testing.T) {
	const limit = 400 << 10 // two columns
	r := newRemoteFixture(t, 3, limit)
	pinned, err := r.open(0, 0)
	require.NoError(t, err)
	var readers errgroup.Group
	for column := range fetchedColumns {
		readers.Go(func() error { return r.read(column%3, column) })
	}
	require.NoError(t, readers.Wait())
	require.NoError(t, r.check(pinned, 0, 0))
	pinned.Close()
	pinned.Close()
	for part := range r.parts {
		require.NoError(t, r.read(part, 1))
		require.LessOrEqual(t, r.serving.CacheUsage().DiskBytes, int64(limit))
		require.Less(t, r.diskUsage(), int64(2*limit))
	}
}

func TestFailedFetchIsRetried(t *testing.T) {
	r := newRemoteFixture(t, 1, 0)
	require.NoError(t, r.read(0, 0))
	movedPath := filepath.Join(t.TempDir(), "aside")
	require.NoError(t, os.Rename(r.parts[0].Path, movedPath))
	require.ErrorIs(t, r.read(0, 5), os.ErrNotExist)
	require.NoError(t, os.Rename(movedPath, r.parts[0].Path))
	require.NoError(t, r.read(0, 5))
}

func TestInvalidParquetFileIsRejectedWithItsPath(t *testing.T) {
	r := newRemoteFixture(t, 1, 0)
	r.parts[0].Bytes--
	require.ErrorContains(t, r.read(0, 0), r.parts[0].Path+" is not a complete Parquet file")
}
