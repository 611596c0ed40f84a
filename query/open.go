package query

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/query/translate"
	"github.com/larder-cache/larder/tiers"
)

// openReads opens a relation in the engine for each of reads, concurrently.
func (q *query) openReads(ctx context.Context, reads []translate.Read) ([]string, error) {
	errs := make([]error, len(reads))
	var group sync.WaitGroup
	for i, read := range reads {
		r := q.routes[read.Table.Name]
		if open := func() { errs[i] = q.openRoute(ctx, r, read) }; len(reads) == 1 || (r.materialization != nil && r.materialization.Placement.Tier == model.Memory) {
			open()
		} else {
			group.Go(open)
		}
	}
	group.Wait()
	if i := slices.IndexFunc(errs, func(err error) bool { return err != nil && !errors.Is(err, errReplan) }); i >= 0 {
		return nil, errs[i]
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	relations := make([]string, len(reads))
	for i, read := range reads {
		relations[i] = q.routes[read.Table.Name].relation.SQL
	}
	return relations, nil
}

// openRoute returns errReplan if the opened relation differs from what the translation assumed.
func (q *query) openRoute(ctx context.Context, r *route, read translate.Read) error {
	if read.Table = nil; r.relation != nil && r.coversRead(read) {
		return nil
	}
	r.close()
	open := q.readLive
	if r.materialization != nil {
		open = q.scanCache
	}
	relation, err := open(ctx, r, read)
	if err != nil {
		return err
	}
	r.relation, r.openedRead = &relation, read

	// Reading resolves the type of an unconstrained numeric.
	schema := slices.Clone(r.table.Schema)
	for i, column := range schema {
		if found, ok := relation.Schema.Find(column.Name); ok {
			schema[i] = found
		}
	}
	if !slices.Equal(schema, r.table.Schema) {
		r.table.Schema = schema
		return errReplan
	}
	return nil
}

// coversRead reports whether the open relation contains all the rows and columns of read.
func (r *route) coversRead(read translate.Read) bool {
	unfiltered := r.openedRead.Filter.IsZero() && r.openedRead.Limit == 0
	return slices.Equal(r.openedRead.Columns, read.Columns) && (unfiltered || reflect.DeepEqual(r.openedRead, read))
}

// scanCache opens the version that r is routed to. If the tier is at another, it routes r again and
// returns errReplan.
func (q *query) scanCache(ctx context.Context, r *route, read translate.Read) (engine.Relation, error) {
	snapshot, err := q.scanMaterialization(ctx, r.materialization, tiers.Scan{Columns: read.Columns, Filter: read.Filter})
	if stale, ok := errors.AsType[*tiers.StaleVersionError](err); ok {
		r.correction = &headCorrection{catalogCommit: r.catalogCommit, tierHead: stale.Current}
		return engine.Relation{}, cmp.Or(q.chooseRoute(ctx, r), errReplan)
	}
	if err != nil {
		return engine.Relation{}, wrapSourceError(r.dataset, err)
	}
	r.snapshot = snapshot
	return snapshot.Relation, nil
}

// scanMaterialization opens the version in stored.Head.
func (q *query) scanMaterialization(ctx context.Context, stored *catalog.Materialization, scan tiers.Scan) (*tiers.Snapshot, error) {
	tier, err := q.backends.Tier(ctx, stored.Placement)
	if err != nil {
		return nil, err
	}
	scan.Version = stored.Head.VersionID()
	snapshot, err := tier.Scan(ctx, tiers.Table{Name: stored.Dataset}, scan)
	if err != nil {
		q.backends.ReportScanError(*stored, err)
	}
	return snapshot, err
}
