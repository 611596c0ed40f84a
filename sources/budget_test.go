package sources

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRunsHavePriorityOverEarlierLiveQueries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := NewBudget(1)
		require.True(t, budget.TryAcquire())
		var order []string
		for _, name := range []string{"live 1", "run 1", "live 2", "run 2"} {
			ctx := t.Context()
			if name[0] == 'l' {
				ctx = WithLowPriority(ctx)
			}
			go func() {
				assert.NoError(t, budget.Acquire(ctx))
				order = append(order, name)
				budget.Release(1)
			}()
			synctest.Wait()
		}
		require.Equal(t, 2, budget.WaiterCount())
		budget.Release(1)
		synctest.Wait()
		require.Equal(t, []string{"run 1", "run 2", "live 1", "live 2"}, order)
	})
}

// synctest fails the test on a deadlock.
func TestBudgetIsNeverExceededAndIsFullyReleased(t *testing.T) {
	for size := 1; size <= 4; size++ {
		synctest.Test(t, func(t *testing.T) {
			budget, random := NewBudget(size), rand.New(rand.NewPCG(1, uint64(size)))
			var used atomic.Int64
			var workers sync.WaitGroup
			for range 300 {
				ctx, n, holdTime := t.Context(), 1+random.IntN(size), time.Duration(random.IntN(5))*time.Second
				if random.IntN(2) == 0 {
					ctx = WithLowPriority(ctx)
				}
				if random.IntN(3) == 0 {
					timeoutCtx, cancel := context.WithTimeout(ctx, time.Duration(random.IntN(200))*time.Second)
					t.Cleanup(cancel)
					ctx = timeoutCtx
				}
				workers.Go(func() {
					if budget.AcquireMany(ctx, n) == nil {
						assert.LessOrEqual(t, used.Add(int64(n)), int64(size))
						time.Sleep(holdTime)
						used.Add(int64(-n))
						budget.Release(n)
					}
				})
			}
			workers.Wait()
			require.NoError(t, budget.AcquireMany(t.Context(), size))
			require.False(t, budget.TryAcquire())
		})
	}
}
