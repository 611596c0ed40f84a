// Package quota allocates a limited number of slots among owners, each of which reports its held
// slots and pending requests. It does no I/O.
package quota

// A Claim is one owner's held slots and pending requests.
type Claim struct {
	Held int
	// Pinned is the number of held slots that will not be released on their own.
	Pinned int
	// HighPriority and LowPriority count pending requests. Low-priority requests get no slot while
	// any owner has a high-priority request pending.
	HighPriority, LowPriority int
}

// A Grant is the result of a Claim.
type Grant struct {
	// Claim is the owner's claim after the available slots have been allocated.
	Claim
	// Owed is the number of slots that the owner must yield as they are released, before it reuses
	// any for its own pending requests.
	Owed int
	// Others is the sum of the other owners' claims.
	Others Claim
}

// Allocate allocates slots to claim, out of limit. Owners are served round-robin: since their last
// allocation, those in earlier have waited longer than claim's owner, and those in later less long.
func Allocate(limit int, claim Claim, earlier, later []Claim) Grant {
	earlierTotal, others := sumClaims(Claim{}, earlier), sumClaims(sumClaims(Claim{}, earlier), later)
	free := limit - others.Held - claim.Held
	serve := func(waiting *int, precedingCount int) {
		served := max(0, min(*waiting, free-precedingCount))
		*waiting, claim.Held, free = *waiting-served, claim.Held+served, free-served
	}
	serve(&claim.HighPriority, earlierTotal.HighPriority)
	serve(&claim.LowPriority, claim.HighPriority+others.HighPriority+earlierTotal.LowPriority)

	precedingCount := others.HighPriority + others.LowPriority
	switch {
	case claim.HighPriority > 0:
		precedingCount = earlierTotal.HighPriority
	case claim.LowPriority > 0:
		precedingCount = others.HighPriority + earlierTotal.LowPriority
	}
	return Grant{Claim: claim, Owed: max(0, min(claim.Held, precedingCount-free)), Others: others}
}

func sumClaims(total Claim, claims []Claim) Claim {
	for _, c := range claims {
		total = Claim{total.Held + c.Held, total.Pinned + c.Pinned, total.HighPriority + c.HighPriority, total.LowPriority + c.LowPriority}
	}
	return total
}
