package memory

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers"
)

// View implements tiers.Projector.
func (m *Tier) View(cache string, version tiers.VersionID) (tiers.View, error) {
	r := m.getRecord(cache)
	return tiers.View{Cache: cache, Head: r.Head, Projections: r.Projections}, version.Check(r.Head)
}

// Projections lists a cache's projections, with their current Usage.
func (m *Tier) Projections(cache string) []tiers.Projection {
	return m.withUsage(cache, m.getRecord(cache)).Projections
}

// OpenProjection implements tiers.Projector.
func (m *Tier) OpenProjection(v tiers.View, p tiers.Projection) (*tiers.Snapshot, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.records[v.Cache]
	if m.invalidated.Load() || !slices.Contains(r.tables(), p.Table) {
		return nil, false
	}
	snapshot := m.openTable(p.Table, v.Head)
	if !p.IsRollup() {
		snapshot.Schema = r.Head.Schema.Select(p.Reads)
		snapshot.SQL = "(select " + r.layout().selectListSQL(snapshot.Schema) + " from " + snapshot.SQL + ")"
	}
	return snapshot, true
}

type projectionKey struct{ cache, name string }

// RecordHit counts a query that a projection has served.
func (m *Tier) RecordHit(cache, name string) {
	key, now := projectionKey{cache, name}, time.Now().UTC()
	m.mu.Lock()
	defer m.mu.Unlock()
	if usage, ok := m.usage[key]; ok {
		m.usage[key] = tiers.ProjectionUsage{Hits: usage.Hits + 1, UsedAt: now}
	}
}

func (m *Tier) withUsage(cache string, r record) record {
	m.mu.Lock()
	defer m.mu.Unlock()
	r.Projections = slices.Clone(r.Projections)
	for i, p := range r.Projections {
		if usage, ok := m.usage[projectionKey{cache, p.Name}]; ok {
			r.Projections[i].ProjectionUsage = usage
		}
	}
	return r
}

// syncUsage starts usage tracking for new projections, and stops it for dropped ones. The caller
// holds m.mu.
func (m *Tier) syncUsage(cache string, old, next record) {
	for _, p := range old.Projections {
		if next.findProjection(p.Name) < 0 {
			delete(m.usage, projectionKey{cache, p.Name})
		}
	}
	for _, p := range next.Projections {
		if key := (projectionKey{cache, p.Name}); !m.usage[key].UsedAt.After(p.UsedAt) {
			m.usage[key] = p.ProjectionUsage
		}
	}
}

// queryBaseTable runs the query from buildQuery on a cache's base table, and scans its row into
// destinations.
func (m *Tier) queryBaseTable(ctx context.Context, cache string, buildQuery func(l layout, table string) string, destinations ...any) error {
	snapshot, l, err := m.openBaseTable(cache, tiers.VersionID{})
	if err != nil {
		return err
	}
	defer snapshot.Close()
	return engine.ClassifyError(m.engine.DB().QueryRowContext(ctx, buildQuery(l, snapshot.SQL)).Scan(destinations...))
}

// CountGroups estimates how many rows a rollup would have, in one scan and little memory.
func (m *Tier) CountGroups(ctx context.Context, cache string, d tiers.ProjectionDesign) (groups int64, err error) {
	err = m.queryBaseTable(ctx, cache, func(l layout, table string) string {
		return "select approx_count_distinct(hash(" + strings.Join(d.Groups, ", ") + ")) from " + sourceSQL(d, l, table)
	}, &groups)
	return groups, err
}

// statisticsPrefixBytes is how much of a string DuckDB stores in a row group's min/max statistics.
const statisticsPrefixBytes = 8

// CountScanned estimates how many rows a scan reads for filters on one column: in the cache's base
// table, and in a copy that is sorted by that column.
func (m *Tier) CountScanned(ctx context.Context, cache string, column parts.Column, filters []parts.Filter) (baseRows, sortedRows int64, err error) {
	truncateText := func(sql string) string {
		if column.Type.Kind == parts.Text {
			return fmt.Sprintf("left(%s, %d)", sql, statisticsPrefixBytes)
		}
		return sql
	}
	// overlapSQL returns the condition that some value from low to high may pass the filters.
	overlapSQL := func(low, high string) string {
		var conjuncts []string
		for _, f := range filters {
			var disjuncts []string
			for _, text := range f.Values {
				switch value := truncateText("cast(" + engine.Literal(text, column.Type) + " as " + column.Type.SQL() + ")"); f.Op {
				case parts.OpIn:
					disjuncts = append(disjuncts, value+" between "+low+" and "+high)
				case parts.OpLess, parts.OpLessOrEqual:
					disjuncts = append(disjuncts, low+" <= "+value)
				default:
					disjuncts = append(disjuncts, high+" >= "+value)
				}
			}
			conjuncts = append(conjuncts, "("+strings.Join(disjuncts, " or ")+")")
		}
		return strings.Join(conjuncts, " and ")
	}
	err = m.queryBaseTable(ctx, cache, func(l layout, table string) string {
		return fmt.Sprintf("select coalesce(sum(size) filter (where %s), 0)::bigint, coalesce(sum(passed), 0)::bigint from "+
			"(select min(v) as low, max(v) as high, count(*) as size, count(*) filter (where %s) as passed from (select %s as v, rowid // %d as part from %s) group by part)",
			overlapSQL("low", "high"), overlapSQL("v", "v"), truncateText(l.storedName(column.Name)), engine.RowGroupSize, table)
	}, &baseRows, &sortedRows)
	// Each listed value is assumed to be in a separate row group.
	return baseRows, sortedRows + engine.RowGroupSize*int64(len(filters[0].Values)), err
}

// ProjectionBytes returns the total size of all caches' projections.
func (m *Tier) ProjectionBytes() (bytes int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, r := range m.records {
		for _, p := range r.Projections {
			bytes += p.Bytes
		}
	}
	return bytes
}
