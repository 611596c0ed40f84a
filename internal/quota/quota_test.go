package quota_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/larder-cache/larder/internal/quota"
	"github.com/larder-cache/larder/internal/seeded"
)

// Owners claim one at a time and yield the slots that they owe, as the processes of a fleet do.
func TestEveryRequestIsServedWithinLimitInPriorityOrder(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		limit := rapid.IntRange(1, 5).Draw(t, "limit")
		queue, freeSlots := make([]*quota.Claim, rapid.IntRange(1, 5).Draw(t, "owners")), limit
		for i := range queue {
			requestCount := rapid.IntRange(0, 3)
			queue[i] = &quota.Claim{Held: rapid.IntRange(0, freeSlots).Draw(t, "held"), HighPriority: requestCount.Draw(t, "high priority"), LowPriority: requestCount.Draw(t, "low priority")}
			freeSlots -= queue[i].Held
		}
		values := func(claims []*quota.Claim) (all []quota.Claim) {
			for _, claim := range claims {
				all = append(all, *claim)
			}
			return all
		}
		isWaiting := func(c *quota.Claim) bool { return c.HighPriority+c.LowPriority > 0 }
		owners := slices.Clone(queue)
		for rounds := 0; slices.ContainsFunc(queue, isWaiting); rounds++ {
			require.Less(t, rounds, 100, "some requests are starved")
			for _, ownClaim := range rapid.Permutation(owners).Draw(t, "order") {
				index := slices.Index(queue, ownClaim)
				grant := quota.Allocate(limit, *ownClaim, values(queue[:index]), values(queue[index+1:]))
				free := limit - grant.Held - grant.Others.Held
				require.GreaterOrEqual(t, free, 0)
				if grant.LowPriority < ownClaim.LowPriority {
					require.Zero(t, grant.HighPriority)
					require.GreaterOrEqual(t, free, grant.Others.HighPriority, "a low-priority request took the slot of a high-priority request")
				}
				if grant.Held > ownClaim.Held {
					queue = append(slices.Delete(queue, index, index+1), ownClaim)
				}
				*ownClaim = grant.Claim
				// The owner's slots are released. Those that it does not owe go to its own pending
				// requests.
				ownClaim.Held -= grant.Owed
				highPriority := min(ownClaim.Held, ownClaim.HighPriority)
				ownClaim.HighPriority, ownClaim.LowPriority = ownClaim.HighPriority-highPriority, ownClaim.LowPriority-min(ownClaim.Held-highPriority, ownClaim.LowPriority)
			}
		}
	})
}
