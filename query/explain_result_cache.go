package query

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/larder-cache/larder/query/results"
	"github.com/larder-cache/larder/query/translate"
)

// maxRejections bounds the rejection reasons that are reported for cached results.
const maxRejections = 5

// explainResultCache updates reads with the outcome of the result cache, which takes precedence
// over the lower layers.
func (q *query) explainResultCache(ctx context.Context, reads []Read) {
	plan, err := q.translate(ctx) // a separate plan, since each layer rewrites it
	if err != nil || q.resultCacheBypassReason() != "" || len(plan.Params) > len(q.request.Params) {
		return
	}
	q.unstable = plan.Unstable
	planned, header := slices.Clone(plan.Reads), q.buildHeader(ctx, plan)
	missReason := "no result is cached for it yet"
	if reason := q.uncacheableReason(plan); reason != "" {
		missReason, header.Inputs = "its result is never cached, as "+reason, nil
	} else if plan.Volatile {
		missReason = "its result is never cached, as it depends on the current time, on random values or on the connection"
	} else if h := q.resultCache.configuredStore(q.defs).Peek(header.Key); h != nil && !q.isUsable(h) {
		missReason = "its cached result has expired"
	} else if h != nil {
		for i := range reads {
			q.markServedBy(&reads[i], LayerResult, "its result is cached", h.ReadAt)
		}
		return
	}

	used, rejections, _ := q.derive(ctx, plan, header.Inputs, true)
	// A rejection reason can name columns that a rule or a view reads and that are hidden from the
	// user.
	if slices.ContainsFunc(reads, func(read Read) bool { return q.isRestricted(read.Dataset) }) {
		rejections = nil
	}
	slices.Sort(rejections)
	if rejections = slices.Compact(rejections); len(rejections) > 0 {
		missReason += "; another query's result cannot be reused, as " + strings.Join(rejections[:min(len(rejections), maxRejections)], ", or ")
	}
	for i := range reads {
		read := &reads[i]
		index := slices.IndexFunc(used, func(d *derivation) bool {
			return slices.ContainsFunc(d.Inputs, func(input results.Input) bool { return input.Dataset == read.Dataset })
		})
		if index >= 0 {
			q.markServedBy(read, LayerDerived, used[index].describe(), used[index].ReadAt)
			continue
		}
		c, coverMissReason := q.findLiveCover(ctx, planned, read.Dataset)
		if c != nil {
			q.markServedBy(read, LayerDerived, c.describe(), c.oldestReadTime())
			continue
		}
		if read.Reason += "; " + missReason; coverMissReason != "" && !strings.Contains(missReason, coverMissReason) {
			read.Reason += "; no earlier read is used, as " + coverMissReason
		}
	}
}

func (q *query) findLiveCover(ctx context.Context, planned []translate.Read, dataset string) (*cover, string) {
	r := q.routes[dataset]
	index := slices.IndexFunc(planned, func(read translate.Read) bool { return read.Table.Name == dataset })
	if index < 0 || r.materialization != nil {
		return nil, ""
	}
	source, err := q.backends.Source(ctx, r.dataset.Source)
	if err != nil {
		return nil, ""
	}
	return q.findCover(ctx, r, source, q.buildSourceQuery(r, planned[index]))
}

// markServedBy attributes read to layer, and reports the age of a live dataset's rows from readAt.
// Rows that came from a cache are as fresh as that cache.
func (q *query) markServedBy(read *Read, layer Layer, description string, readAt time.Time) {
	if read.FreshAsOf == nil && !readAt.IsZero() {
		read.FreshAsOf = new(readAt.UTC())
		description += fmt.Sprintf(", as read %s ago", max(0, q.options.Now.Sub(readAt)).Round(time.Second))
	}
	read.From, read.Reason = string(layer), fmt.Sprintf("%s; otherwise %s: %s", description, read.From, read.Reason)
}

func (d *derivation) describe() string {
	description := "it is derived from another query's cached result"
	if d.Shape.Grouped {
		description = "it is derived from the groups of another query's cached result"
	}
	if d.rewrite.Remainder != nil {
		description += ", and only the rest of its window is read"
	}
	return description
}
