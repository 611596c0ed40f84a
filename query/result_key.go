package query

import (
	"context"
	"fmt"
	"time"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/query/results"
	"github.com/larder-cache/larder/query/translate"
)

// resultCacheBypassReason returns why the query neither reads nor writes the result cache, or "".
func (q *query) resultCacheBypassReason() string {
	switch memory, _ := q.defs.Results.Limits(); {
	case q.computing != "" || q.bypassesResultCache || !q.request.allows(LayerResult):
		return "the result cache is off for this query"
	case memory == 0:
		return "results.memory is 0"
	}
	return ""
}

// uncacheableReason returns why no result over the datasets that plan reads is cached, or "".
func (q *query) uncacheableReason(plan *translate.Plan) string {
	if reason := q.resultCacheBypassReason(); reason != "" {
		return reason
	}
	for _, read := range plan.Reads {
		r := q.routes[read.Table.Name]
		if source := q.defs.ResultCacheForbiddenBy(r.dataset.Name); source != "" {
			return formatDisabledReason(source)
		}
		if r.materialization == nil && r.dataset.Mutability != model.Immutable && q.defs.Sources[r.dataset.Source].ResultTTL == 0 {
			return formatMutableReason(r.dataset)
		}
	}
	return ""
}

func formatDisabledReason(source string) string {
	return fmt.Sprintf("source %s disables result caching", source)
}

func formatMutableReason(d model.Dataset) string {
	return fmt.Sprintf("%s is %s and source %s has no result_ttl", d.Name, d.Mutability, d.Source)
}

// buildHeader keys a result by its translated SQL, which is independent of the query's formatting,
// and includes its parameters and those of the user's rules, name and attributes that affect it.
func (q *query) buildHeader(ctx context.Context, plan *translate.Plan) results.Header {
	header := results.Header{ReadAt: q.options.Now, Inputs: q.listInputs(ctx, plan)}
	texts, relations := []string{q.options.Zone.String()}, make([]string, len(plan.Reads))
	for i, input := range header.Inputs {
		relations[i] = fmt.Sprint("r", i)
		texts = append(texts, input.Dataset, input.Fingerprint, input.Content)
	}
	for _, column := range plan.Columns {
		t := column.Type
		texts = append(texts, column.Name, t.Native, string([]byte{
			byte(t.Kind), byte(t.Scale), byte(t.Precision), byte(t.Precision >> 8), byte(t.Precision >> 16), boolToByte(t.Array), boolToByte(t.VariableScale), boolToByte(t.Approximate),
		}))
	}
	header.Key = results.NewKey(append(texts, plan.SQL(relations))...)
	return header
}

func boolToByte(set bool) byte {
	if set {
		return 1
	}
	return 0
}

func (q *query) listInputs(ctx context.Context, plan *translate.Plan) []results.Input {
	inputs := make([]results.Input, len(plan.Reads))
	for i, read := range plan.Reads {
		if r := q.routes[read.Table.Name]; r.materialization == nil {
			inputs[i] = q.liveInput(ctx, q.defs, r.dataset)
		} else {
			inputs[i] = cachedInput(q.defs, r.dataset, *r.materialization)
		}
	}
	return inputs
}

func cachedInput(defs *model.Definitions, d model.Dataset, stored catalog.Materialization) results.Input {
	return results.Input{Dataset: d.Name, Fingerprint: d.Fingerprint + defs.Runtime.ResultGeneration, Content: stored.Head.ContentID()}
}

// liveInput includes the source's current identity, since a variable in its URL may have changed.
func (r *Router) liveInput(ctx context.Context, defs *model.Definitions, d model.Dataset) results.Input {
	return results.Input{Dataset: d.Name, Fingerprint: d.Fingerprint + defs.Runtime.ResultGeneration + r.backends.SourceIdentity(ctx, d.Source)}
}

func (q *query) isUsable(h *results.Header) bool { return q.options.Now.Before(expiryTime(q.defs, h)) }

// expiryTime returns when an entry expires, even if its input caches do not change.
func expiryTime(defs *model.Definitions, h *results.Header) time.Time {
	expiresAt := defs.Results.ExpiresAt(h.ReadAt)
	for _, input := range h.Inputs {
		if input.Content != "" {
			continue
		}
		d, err := defs.Dataset(input.Dataset)
		if err != nil {
			return time.Time{}
		}
		// The rows of an append-only read are verified against the source on each use.
		ignoresTTL := d.Mutability == model.Immutable || (d.Mutability == model.AppendOnly && h.Read != nil)
		if end := h.ReadAt.Add(time.Duration(defs.Sources[d.Source].ResultTTL)); !ignoresTTL && end.Before(expiresAt) {
			expiresAt = end
		}
	}
	return expiresAt
}
