package query

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/larder-cache/larder/backends"
	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/query/results"
	"github.com/larder-cache/larder/query/translate"
	"github.com/larder-cache/larder/sources"
)

// A liveRead fetches the rows and columns that a query needs from a source's dataset into a
// temporary directory.
type liveRead struct {
	*query
	route     *route
	source    sources.Source
	slice     sources.Query
	dir       string
	cacheable bool

	releases []func()
}

// A segment is a list of parts, with a filter that selects the rows that belong to a read.
type segment struct {
	schema parts.Schema
	parts  []parts.Part
	filter parts.Filter
}

// errStaleCachedRead reports that cached reads turned out to be unusable.
var errStaleCachedRead = errors.New("the cached rows do not match the source")

func (q *query) readLive(ctx context.Context, r *route, read translate.Read) (engine.Relation, error) {
	source, err := q.backends.Source(ctx, r.dataset.Source)
	if err != nil {
		return engine.Relation{}, wrapSourceError(r.dataset, err)
	}
	dir, err := q.backends.Serving.CreateTempDir()
	if err != nil {
		return engine.Relation{}, err
	}
	l := &liveRead{query: q, route: r, source: source, slice: q.buildSourceQuery(r, read), dir: dir, cacheable: q.readCacheBypassReason(r) == ""}
	relation, err := l.openRelation(ctx)
	if relation.Close = l.close; err != nil {
		l.close()
		return engine.Relation{}, wrapSourceError(r.dataset, err)
	}
	return relation, nil
}

func (q *query) buildSourceQuery(r *route, read translate.Read) sources.Query {
	slice := backends.QueryOf(r.dataset)
	slice.Columns, slice.Filter, slice.Limit = read.Columns, read.Filter, read.Limit
	if column, ok := r.guessAppendColumn(read.Filter); ok && q.readCacheBypassReason(r) == "" {
		slice.Columns = slices.DeleteFunc(r.declared.Names(), func(name string) bool { return name != column.Name && !slices.Contains(read.Columns, name) })
	}
	return slice
}

func (l *liveRead) close() {
	for _, release := range l.releases {
		release()
	}
	_ = os.RemoveAll(l.dir) // the engine deletes any leftover files
}

func (l *liveRead) openRelation(ctx context.Context) (engine.Relation, error) {
	l.route.reused, l.route.cachedAt = false, time.Time{}
	if c, _ := l.findCover(ctx, l.route, l.source, l.slice); c != nil {
		relation, err := l.readCover(ctx, c)
		if !errors.Is(err, errStaleCachedRead) {
			l.route.markReused(c.oldestReadTime())
			return relation, err
		}
		for _, piece := range c.pieces {
			l.resultCache.results.InvalidateRead(c.cached[piece.ReadIndex])
		}
	}
	fullRead, err := l.fetch(ctx, l.slice.Filter, l.cacheable)
	if err != nil {
		return engine.Relation{}, err
	}
	fullRead.filter = parts.Filter{}
	return l.unionSegments(ctx, []segment{fullRead})
}

// fetch reads the rows that match filter from the source, and caches the read if cacheRead is set.
func (l *liveRead) fetch(ctx context.Context, filter parts.Filter, cacheRead bool) (segment, error) {
	slice := l.slice
	slice.Filter = filter
	schema, written, err := sources.ReadAll(l.withSourcePriority(ctx), l.source, slice, l.dir)
	rows := parts.CountRows(written)
	if truncated := slice.Limit > 0 && rows >= slice.Limit; err == nil && cacheRead && !truncated && !filter.UsesCollation() {
		input := l.liveInput(ctx, l.defs, l.route.dataset)
		l.resultCache.configuredStore(l.defs).PutRead(results.Header{
			Key:    results.NewKey(append([]string{"read", input.Dataset, input.Fingerprint, filter.SQL()}, slice.Columns...)...),
			Inputs: []results.Input{input}, ReadAt: l.options.Now, Rows: rows,
			Read: &results.Read{Filter: filter, Declared: l.route.declared.Select(slice.Columns), Schema: schema, Parts: written},
		})
	}
	return segment{schema, written, filter}, err
}

// readCover assembles a read from the cached pieces of c and source reads of its gaps.
func (l *liveRead) readCover(ctx context.Context, c *cover) (engine.Relation, error) {
	if c.needsVerification {
		return l.readVerifiedCover(ctx, c)
	}
	segments, err := l.collectSegments(ctx, c)
	if err != nil {
		return engine.Relation{}, err
	}
	return l.unionSegments(ctx, segments)
}

func (l *liveRead) collectSegments(ctx context.Context, c *cover) (segments []segment, err error) {
	for _, piece := range c.pieces {
		cached := c.cached[piece.ReadIndex]
		linked, err := l.resultCache.results.LinkRead(cached, l.dir)
		if err != nil {
			return nil, errStaleCachedRead
		}
		segments = append(segments, segment{cached.Read.Schema.Select(l.slice.Columns), linked, piece.Filter})
	}
	for _, gap := range c.gaps {
		missing, err := l.fetch(ctx, gap, true)
		if err != nil {
			return nil, err
		}
		segments = append(segments, missing)
	}
	return segments, nil
}

func (l *liveRead) unionSegments(ctx context.Context, segments []segment) (engine.Relation, error) {
	schema := segments[0].schema
	for _, s := range segments[1:] {
		var err error
		if schema, err = schema.Widen(s.schema); err != nil {
			return engine.Relation{}, errStaleCachedRead
		}
	}
	selects := make([]string, len(segments))
	for i, s := range segments {
		relation, err := l.backends.Serving.OpenParts(ctx, s.parts, schema, nil)
		if err != nil {
			return engine.Relation{}, err
		}
		l.releases = append(l.releases, relation.Close)
		if len(segments) == 1 && s.filter.IsZero() {
			return relation, nil
		}
		selects[i] = fmt.Sprintf("select %s from %s where %s", sqltext.Names(schema.Names()), relation.SQL, engine.FilterSQL(s.filter, schema))
	}
	return engine.Relation{SQL: "(" + strings.Join(selects, " union all ") + ")", Schema: schema}, nil
}
