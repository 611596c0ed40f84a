package query

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/query/match"
	"github.com/larder-cache/larder/query/results"
	"github.com/larder-cache/larder/sources"
)

// A cover describes how a live read is assembled from cached reads. These hold the source's rows
// before any access rule is applied, so every user's query can run over them.
type cover struct {
	cached []*results.Header
	pieces []match.Piece
	gaps   []parts.Filter
	// needsVerification is set if the source must confirm that no row has been added to the pieces.
	needsVerification bool
}

func newCover(requested parts.Filter, cached []*results.Header, schema parts.Schema) *cover {
	filters := make([]parts.Filter, len(cached))
	for i, h := range cached {
		filters[i] = h.Read.Filter
	}
	c := &cover{cached: cached}
	c.pieces, c.gaps = match.Cover(requested, filters, schema)
	return c
}

// readCacheBypassReason returns why a live read of r neither uses nor stores cached reads, or "".
func (q *query) readCacheBypassReason(r *route) string {
	source := q.defs.Sources[r.dataset.Source]
	switch _, disk := q.defs.Results.Limits(); {
	case q.resultCacheBypassReason() != "":
		return q.resultCacheBypassReason()
	case !source.AllowsResultCache():
		return formatDisabledReason(r.dataset.Source)
	case r.dataset.Mutability == model.Mutable && source.ResultTTL == 0:
		return formatMutableReason(r.dataset)
	case disk == 0:
		return "results.disk is 0"
	}
	return ""
}

// findCover returns the cheapest cover of slice by cached reads, or the reason why there is none.
func (q *query) findCover(ctx context.Context, r *route, source sources.Source, slice sources.Query) (c *cover, missReason string) {
	if reason := q.readCacheBypassReason(r); reason != "" {
		return nil, reason
	}
	cached, missReason := q.listCachedReads(ctx, r, slice.Columns)
	if len(cached) == 0 {
		return nil, missReason
	} else if slice.Limit > 0 {
		return nil, "the source query has a LIMIT"
	} else if slice.Filter.UsesCollation() {
		return nil, "the source query compares text by a collation"
	}
	ttl, mutability := time.Duration(q.defs.Sources[r.dataset.Source].ResultTTL), r.dataset.Mutability
	for _, h := range cached {
		if mutability == model.AppendOnly && q.options.Now.Sub(h.ReadAt) >= ttl {
			continue
		}
		if single := newCover(slice.Filter, []*results.Header{h}, r.declared); len(single.gaps) == 0 && (c == nil || h.Rows < c.cached[0].Rows) {
			c = single
		}
	}
	if c != nil {
		return c, ""
	}
	c = newCover(slice.Filter, cached, r.declared)
	_, canCount := source.(sources.RowCounter)
	switch c.needsVerification = mutability == model.AppendOnly; {
	case len(c.pieces) == 0:
		return nil, "the cached reads contain other rows"
	case mutability == model.Mutable:
		return nil, "a cached read contains only some of the rows, and those of a mutable dataset may have changed since"
	case c.needsVerification && !canCount:
		return nil, fmt.Sprintf("source %s cannot count rows, to verify that none was added since a cached read", r.dataset.Source)
	case q.unstable:
		return nil, "the query depends on the order in which rows are read"
	}
	return c, ""
}

// listCachedReads lists the usable cached reads that contain columns, newest first.
func (q *query) listCachedReads(ctx context.Context, r *route, columns []string) (cached []*results.Header, missReason string) {
	input, declared := q.liveInput(ctx, q.defs, r.dataset), r.declared.Select(columns)
	for _, h := range q.resultCache.configuredStore(q.defs).Reads(r.dataset.Name) {
		switch {
		case h.Inputs[0] != input:
		case !q.isUsable(h):
			missReason = "a cached read has expired"
		case !slices.Equal(h.Read.Declared.Select(columns), declared):
			missReason = "the cached reads lack a column"
		default:
			cached = append(cached, h)
		}
	}
	return cached, missReason
}

// oldestReadTime returns when the oldest piece was read, or zero if the source verifies the pieces.
func (c *cover) oldestReadTime() (readAt time.Time) {
	for _, piece := range c.pieces {
		if !c.needsVerification {
			readAt = minTime(readAt, c.cached[piece.ReadIndex].ReadAt)
		}
	}
	return readAt
}

// minTime returns the earlier of a and b, and treats the zero time as unset.
func minTime(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}

// describe summarizes where the rows of c come from. It omits row counts, since the rows may be
// hidden from the user.
func (c *cover) describe() string {
	description := "a cached read contains all its rows"
	if len(c.pieces) > 1 {
		description = fmt.Sprintf("%d cached reads contain all its rows", len(c.pieces))
	}
	if len(c.gaps) > 0 {
		description = "a part of its window is cached, and the rest is read from the source"
	}
	if c.needsVerification {
		description += "; the newest period is read again"
	}
	return description
}
