package backends

import (
	"context"
	"sync"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/tiers"
)

// A LocalCache identifies a memory or ssd cache in this process's storage.
type LocalCache struct {
	Dataset   string          `json:"dataset"`
	Placement model.Placement `json:"placement"`
}

// localHeads holds the heads of a fleet member's local caches. A replica's can differ from the
// catalog's, which mirrors the primary's.
type localHeads struct {
	node      string // empty on a worker
	isPrimary func() bool
	heads     sync.Map
}

// RestrictToNode limits this process to the caches of one serving node, or to none if node is "".
// By default, on a single machine, it stores all of them. Call it before any query runs.
func (b *Backends) RestrictToNode(node string, isPrimary func() bool) {
	b.localHeads = &localHeads{node: node, isPrimary: isPrimary}
}

// SetLocalHead records the head of a local cache. The zero Head deletes the entry.
func (b *Backends) SetLocalHead(cache LocalCache, head tiers.Head) {
	if head.Commit == "" {
		b.localHeads.heads.Delete(cache)
	} else {
		b.localHeads.heads.Store(cache, head)
	}
}

// LocalHead returns the head last passed to SetLocalHead.
func (b *Backends) LocalHead(cache LocalCache) tiers.Head {
	value, _ := b.localHeads.heads.Load(cache)
	head, _ := value.(tiers.Head)
	return head
}

// Materializations lists a dataset's materializations with the heads that queries in this process
// see, the serving one first.
func (b *Backends) Materializations(ctx context.Context, dataset string) ([]catalog.Materialization, error) {
	materializations, err := b.Catalog.Definitions.Materializations(ctx, dataset)
	if b.localHeads == nil || b.localHeads.node == "" {
		return materializations, err
	}
	for i, stored := range materializations {
		if stored.Placement.ServingNode() != b.localHeads.node {
			continue
		}
		switch localHead := b.LocalHead(LocalCache{dataset, stored.Placement}); {
		case localHead.ContentID() == stored.Head.ContentID():
		case localHead.Progress.PlacedAt.Before(stored.Head.Progress.PlacedAt):
			// The cache has since been in another placement, where this server may have read newer
			// rows.
			materializations[i].Head = tiers.Head{}
		default:
			materializations[i].Head = localHead
		}
	}
	return materializations, err
}

func (b *Backends) checkLocal(p model.Placement) error {
	if ownerNode := p.ServingNode(); b.localHeads != nil && ownerNode != "" && ownerNode != b.localHeads.node {
		return fault.Permanentf("node %s holds its cache; send the query to one of that node's servers, which `larder nodes` lists", ownerNode)
	}
	return nil
}
