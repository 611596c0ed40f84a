package lake_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"uuid"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/tiers/lake"
	"github.com/larder-cache/larder/tiers/tiertest"
)

// A faultyBucket is a bucket, backed by a directory, whose writes and deletes pass through a hook.
type faultyBucket struct {
	dir           string
	hook          func(key string, do func() error) error
	unconditional bool
}

var faultyBuckets sync.Map

func init() {
	objects.Register("faulty", func(_ context.Context, name string, _ url.Values) (objects.Store, error) {
		bucket, _ := faultyBuckets.Load(name)
		return bucket.(*faultyBucket), nil
	})
}

func runInFaultyBuckets(t *testing.T, test func(f fixture, bucket *faultyBucket)) {
	t.Parallel()
	for _, format := range formats {
		t.Run(string(format), func(t *testing.T) {
			bucket, name := &faultyBucket{dir: t.TempDir()}, uuid.New().String()
			faultyBuckets.Store(name, bucket)
			test(newFixture(t, engine.Config{}, lake.Config{Format: format, Root: "faulty://" + name + "/lake"}), bucket)
		})
	}
}

func (b *faultyBucket) runHook(key string, do func() error) error {
	if b.hook == nil {
		return do()
	}
	return b.hook(key, do)
}

type faultyUpload struct {
	bytes.Buffer
	publish func([]byte) error
}

func (u *faultyUpload) Publish(bool) error { return u.publish(u.Bytes()) }
func (u *faultyUpload) Abort()             {}

func (b *faultyBucket) Create(ctx context.Context, key string, ifAbsent bool) (objects.Upload, error) {
	write := objects.WriteUnsynced
	if ifAbsent && !b.unconditional {
		write = objects.PutIfAbsent
	}
	return &faultyUpload{publish: func(data []byte) error {
		return b.runHook(key, func() error { return write(ctx, filepath.Join(b.dir, key), data) })
	}}, nil
}

func (b *faultyBucket) OpenRange(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	return objects.OpenRange(ctx, filepath.Join(b.dir, key), offset, length)
}

func (b *faultyBucket) List(ctx context.Context, dir string) ([]objects.Entry, error) {
	return objects.List(ctx, filepath.Join(b.dir, dir))
}

func (b *faultyBucket) Remove(ctx context.Context, key string) error {
	return b.runHook(key, func() error { return objects.Remove(ctx, filepath.Join(b.dir, key)) })
}

var (
	errOutage = errors.New("503 or a full disk")
	logEntry  = regexp.MustCompile(`[0-9]\.(metadata\.)?json$`)
)

// runWithOutage runs work, and fails every write and delete after the first step of them. It
// reports whether any failed.
func (b *faultyBucket) runWithOutage(step int64, fileWriter func()) bool {
	var steps atomic.Int64
	b.hook = func(_ string, do func() error) error {
		if steps.Add(1) > step {
			return errOutage
		}
		return do()
	}
	fileWriter()
	b.hook = nil
	return steps.Load() > step
}

// interceptNextCommit wraps the next write of a log entry in around.
func (b *faultyBucket) interceptNextCommit(around func(do func() error) error) {
	b.hook = func(key string, do func() error) error {
		if !logEntry.MatchString(key) {
			return do()
		}
		b.hook = nil
		return around(do)
	}
}

func TestCommitWhoseResponseIsLostIsAppliedOnce(t *testing.T) {
	runInFaultyBuckets(t, func(f fixture, bucket *faultyBucket) {
		c := f.Cache("events")
		c.Apply(tiertest.All, "1,a")
		change := c.Change(tiertest.None, tiertest.ParseRows("2,b"))
		bucket.interceptNextCommit(func(do func() error) error { return errors.Join(do(), errOutage) })
		first := c.Commit(change)
		require.Nil(f, bucket.hook)
		require.Equal(f, first, c.Commit(change))
		c.RequireRows("1,a 2,b")
	})
}

func TestOutageAtAnyStepOfACommitLeavesAConsistentVersion(t *testing.T) {
	runInFaultyBuckets(t, func(f fixture, bucket *faultyBucket) {
		c := f.Cache("orders", "id")
		for step, failed := int64(0), true; failed; step++ {
			c.Apply(tiertest.All, "1,a 2,b")
			change := c.Change(tiertest.None, tiertest.ParseRows("2,B 3,c"))
			var err error
			failed = bucket.runWithOutage(step, func() { _, err = c.TryCommit(change) })
			require.False(f, fault.IsPermanent(err))
			f.Restart()
			if c.Head().Run == change.Run {
				c.RequireRows("1,a 2,B 3,c")
			} else {
				require.ErrorIs(f, err, errOutage)
				c.RequireRows("1,a 2,b")
			}
			require.EqualValues(f, 2, c.Commit(change).Written)
			c.Maintain()
			c.RequireRows("1,a 2,B 3,c")
			require.Len(f, f.listFiles("/data/"), 1)
		}
	})
}

func TestInterruptedDropIsFinishedByTheNextDropOrClaim(t *testing.T) {
	runInFaultyBuckets(t, func(f fixture, bucket *faultyBucket) {
		c := f.Cache("orders")
		for step, failed := int64(0), true; failed; step++ {
			base := c.Apply(tiertest.All, "1,a")
			failed = bucket.runWithOutage(step, func() { _ = f.Tier.Drop(f.Context(), c.Table, base) })
			f.Restart()
			if c.Head().Loaded() {
				c.RequireRows("1,a")
			} else if step%2 == 0 {
				base = c.Claim()
				require.False(f, base.Loaded())
			}
			require.NoError(f, f.Tier.Drop(f.Context(), c.Table, base))
			require.Empty(f, f.listFiles("orders"))
		}
	})
}

func TestWorkerThatPausesDuringItsCommitIsRejected(t *testing.T) {
	runInFaultyBuckets(t, func(f fixture, bucket *faultyBucket) {
		c := f.Cache("orders")
		for name, concurrentOperation := range map[string]func(){
			"maintenance frees its entry's name": func() {
				for i := range 25 {
					c.Commit(tiers.Change{Run: fmt.Sprint(i), Base: c.Head()})
				}
				c.Maintain()
			},
			"drop":           c.Drop,
			"drop and claim": func() { c.Drop(); c.Claim() },
		} {
			c.Apply(tiertest.All, "1,a")
			staleChange := c.Change(tiertest.All, tiertest.ParseRows("9,late"))
			var head tiers.Head
			bucket.interceptNextCommit(func(do func() error) error {
				concurrentOperation()
				head = c.Head()
				return do()
			})
			_, err := c.TryCommit(staleChange)
			require.ErrorIs(f, err, tiers.ErrConflict, name)
			f.Restart()
			require.Equal(f, head, c.Head(), name)
			c.Apply(tiertest.All, "2,b")
			c.RequireRows("2,b")
			c.Drop()
		}
	})
}

func TestPausedMaintenanceDeletesNoFileOfALaterRun(t *testing.T) {
	runInFaultyBuckets(t, func(f fixture, bucket *faultyBucket) {
		c := f.Cache("orders")
		c.Apply(tiertest.All, "1,a")
		var later tiers.Change
		bucket.interceptNextCommit(func(do func() error) error {
			err := do()
			later = c.Change(tiertest.All, tiertest.ParseRows("2,b"))
			return err
		})
		c.Maintain()
		c.Commit(later)
		c.RequireRows("2,b")
	})
}

func TestMaintenanceFreesSpaceWhenCompactionFails(t *testing.T) {
	runInFaultyBuckets(t, func(f fixture, bucket *faultyBucket) {
		c := f.Cache("events")
		c.Apply(tiertest.All, "1,a")
		c.Apply(tiertest.None, "2,b")
		abandoned := filepath.Base(c.Change(tiertest.All, tiertest.ParseRows("3,c")).Add.Parts[0].Path)
		existingFiles := strings.Join(f.listFiles("/data/"), " ")
		bucket.hook = func(key string, do func() error) error {
			if strings.Contains(key, "/data/") && !strings.Contains(existingFiles, filepath.Base(key)) {
				return errOutage
			}
			return do()
		}
		_, err := f.Tier.Maintain(f.Context(), c.Table)
		require.ErrorIs(f, err, errOutage)
		require.Empty(f, f.listFiles(abandoned))
		c.RequireRows("1,a 2,b")
	})
}

func TestBucketThatIgnoresConditionalWritesIsRejected(t *testing.T) {
	runInFaultyBuckets(t, func(f fixture, bucket *faultyBucket) {
		bucket.unconditional = true
		f.requireClaimRejected("orders", "ignores conditional writes")
		require.Empty(f, f.listFiles(""))
	})
}
