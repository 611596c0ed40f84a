package objects_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/objects"
	_ "github.com/larder-cache/larder/internal/objects/cloud"
	"github.com/larder-cache/larder/testenv"
	"github.com/larder-cache/larder/testenv/buckets"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func forEachStore(t *testing.T, test func(t *testing.T, dir string)) {
	t.Run("directory", func(t *testing.T) { test(t, t.TempDir()) })
	t.Run("bucket", func(t *testing.T) { test(t, buckets.GCS(t)) })
}

func TestFileIsPublishedAtomicallyAtClose(t *testing.T) {
	forEachStore(t, func(t *testing.T, dir string) {
		published, aborted := objects.Join(dir, "a b", "größe%20"), objects.Join(dir, "a b", "dropped")
		for _, location := range []string{aborted, published} {
			w, err := objects.Create(t.Context(), location)
			require.NoError(t, err)
			_, err = w.Write([]byte("0123456789"))
			require.NoError(t, err)
			_, err = objects.ReadFile(t.Context(), location)
			require.ErrorIs(t, err, fs.ErrNotExist)
			if location == published {
				require.NoError(t, errors.Join(w.Sync(), w.Close()))
			}
			w.Abort()
		}
		entries, err := objects.List(t.Context(), dir)
		require.NoError(t, err)
		require.Len(t, entries, 1)
		require.Equal(t, published, entries[0].Location)
		middle := make([]byte, 3)
		require.NoError(t, objects.ReadAt(t.Context(), published, middle, 4))
		require.Equal(t, "456", string(middle))
	})
}

func TestExactlyOneConcurrentPutIfAbsentSucceeds(t *testing.T) {
	location := objects.Join(t.TempDir(), "log", "1")
	errs := make([]error, 8)
	var writers sync.WaitGroup
	for i := range errs {
		writers.Go(func() { errs[i] = objects.PutIfAbsent(t.Context(), location, fmt.Append(nil, i)) })
	}
	writers.Wait()
	winner, err := objects.ReadFile(t.Context(), location)
	require.NoError(t, err)
	for i, err := range errs {
		if fmt.Sprint(i) == string(winner) {
			require.NoError(t, err)
		} else {
			require.ErrorIs(t, err, fs.ErrExist)
		}
	}
}

func TestRemoveAllPreservesDirectoryWithSamePrefix(t *testing.T) {
	forEachStore(t, func(t *testing.T, dir string) {
		for _, name := range []string{"orders/data/1", "orders/2", "orders_old/3"} {
			require.NoError(t, objects.WriteFile(t.Context(), objects.Join(dir, name), []byte(name)))
		}
		require.NoError(t, objects.RemoveAll(t.Context(), objects.Join(dir, "orders")))
		require.NoError(t, objects.Remove(t.Context(), objects.Join(dir, "orders/2")))
		entries, err := objects.List(t.Context(), dir)
		require.NoError(t, err)
		require.Len(t, entries, 1)
		require.Equal(t, "orders_old/3", entries[0].Name)
	})
}

func TestInvalidLocationsAreRejectedWithoutLeakingSecrets(t *testing.T) {
	for location, message := range map[string]string{
		"ftp://host/x":           "unknown storage",
		"s3://user:secret@b/x":   "credentials in the environment",
		"gs://b/x?colour=secret": `unknown option "colour"`,
	} {
		_, err := objects.ReadFile(t.Context(), location)
		require.ErrorContains(t, err, message)
		require.NotContains(t, err.Error(), "secret")
		require.True(t, fault.IsPermanent(err))
	}
}

func TestBucketErrorsAreNotReportedAsNotFound(t *testing.T) {
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_PROFILE": "", "AWS_EC2_METADATA_DISABLED": "true",
		"AZURE_STORAGE_ACCOUNT": "test", "AZURE_STORAGE_KEY": "dGVzdA==",
	} {
		t.Setenv(name, value)
	}
	for status, permanent := range map[int]bool{http.StatusForbidden: true, http.StatusServiceUnavailable: false} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After-Ms", "1")
			w.WriteHeader(status)
		}))
		t.Cleanup(server.Close)
		for _, location := range []string{"s3://b/k?endpoint=%s", "gs://b/k?anonymous=true&endpoint=%s", "azblob://b/k?endpoint=%s/test"} {
			t.Run(fmt.Sprint(strings.Split(location, ":")[0], status), func(t *testing.T) {
				_, err := objects.ReadFile(t.Context(), fmt.Sprintf(location, server.URL))
				require.ErrorContains(t, err, fmt.Sprint(status))
				require.NotErrorIs(t, err, fs.ErrNotExist)
				require.Equal(t, permanent, fault.IsPermanent(err))
			})
		}
	}
}

func TestAzureDirectoriesAreNotListedAsFiles(t *testing.T) {
	root := buckets.HierarchicalAzure(t)
	for _, name := range []string{"orders/data/1", "orders/2", "orders_old/empty"} {
		require.NoError(t, objects.WriteFile(t.Context(), objects.Join(root, name), nil))
	}
	entries, err := objects.List(t.Context(), root)
	require.NoError(t, err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name)
	}
	require.Equal(t, []string{"orders/2", "orders/data/1", "orders_old/empty"}, names)

	require.NoError(t, objects.RemoveAll(t.Context(), objects.Join(root, "orders")))
	entries, err = objects.List(t.Context(), root)
	require.NoError(t, err)
	require.Len(t, entries, 1)
}
