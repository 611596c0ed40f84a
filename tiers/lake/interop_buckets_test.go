//go:build interop

package lake_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/testenv/buckets"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/tiers/lake"
	"github.com/larder-cache/larder/tiers/tiertest"
)

var stores = map[string]func(testing.TB) string{"s3": buckets.S3, "azure": buckets.Azure, "gcs": buckets.GCS}

func TestInteropSuiteInBuckets(t *testing.T) {
	for name, newRoot := range stores {
		for _, format := range formats {
			t.Run(name+"/"+string(format), func(t *testing.T) {
				t.Parallel()
				tiertest.Run(t, func(t *testing.T, e tiertest.Env) func() (tiers.Tier, error) {
					return newOpener(t, e, &lake.Config{Format: format, Root: newRoot(t)})
				})
			})
		}
	}
}

func TestInteropSuiteWithARESTCatalog(t *testing.T) {
	t.Parallel()
	tiertest.Run(t, func(t *testing.T, e tiertest.Env) func() (tiers.Tier, error) {
		root, catalog := buckets.RESTCatalog(t)
		return newOpener(t, e, &lake.Config{Root: root, Catalog: catalog})
	})
}

func TestInteropSuiteWithFakeGlue(t *testing.T) {
	t.Parallel()
	tiertest.Run(t, func(t *testing.T, e tiertest.Env) func() (tiers.Tier, error) {
		_, catalog := startFakeGlue(t)
		return newOpener(t, e, &lake.Config{Catalog: catalog})
	})
}

func TestInteropMissingBucketIsRejectedByName(t *testing.T) {
	for name, newRoot := range stores {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, engine.Config{}, lake.Config{Root: strings.Replace(newRoot(t), "://lake/", "://missing/", 1)})
			f.requireClaimRejected("orders", "://missing does not exist")
		})
	}
}

func TestInteropReadOnlyBucketServesReadsAndRejectsWrites(t *testing.T) {
	f := newFixture(t, engine.Config{}, lake.Config{Root: buckets.S3(t)})
	c := f.Cache("orders")
	c.Apply(tiertest.All, "1,a")
	f.config.Root += buckets.ReadOnly
	f.Restart()
	c.RequireRows("1,a")
	f.requireClaimRejected("orders", "permission denied (403 AccessDenied)")
	f.requireClaimRejected("another", "permission denied (403 AccessDenied)")
}

func TestInteropDropEmptiesABucket(t *testing.T) {
	for name, newRoot := range stores {
		for _, format := range formats {
			t.Run(name+"/"+string(format), func(t *testing.T) {
				f := newFixture(t, engine.Config{}, lake.Config{Format: format, Root: newRoot(t)})
				c := f.Cache("orders", "id")
				c.Apply(tiertest.All, "1,a 2,b")
				require.NotContains(f, c.Apply(tiertest.None, "2,B").Location, "?")
				c.RequireRows("1,a 2,B")
				c.Drop()
				require.Zero(f, f.Serving.CacheUsage().DiskBytes)
				require.Equal(f, []string{"_larder.json"}, f.listFiles(""))
			})
		}
	}
}
