package statements

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/coordinator/jobs"
	"github.com/larder-cache/larder/coordinator/policy"
	"github.com/larder-cache/larder/coordinator/status"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/query/pg"
)

var cacheColumns = []column[status.CacheStatus]{
	textColumn("dataset", func(s status.CacheStatus) string { return s.Dataset }),
	textColumn("tier", func(s status.CacheStatus) model.Tier { return s.Tier }),
	textColumn("format", func(s status.CacheStatus) model.Format { return orZero(s.Format) }),
	int64Column("rows", func(s status.CacheStatus) int64 { return s.Rows }),
	int64Column("bytes", func(s status.CacheStatus) int64 { return s.Bytes }),
	int64Column("version", func(s status.CacheStatus) int64 { return s.Version }),
	timestampColumn("fresh_as_of", func(s status.CacheStatus) *time.Time { return s.FreshAsOf }),
	boolColumn("stale", func(s status.CacheStatus) bool { return s.Stale }),
	textColumn("refresh", func(s status.CacheStatus) model.Strategy { return s.Refresh }),
	textColumn("schedule", func(s status.CacheStatus) model.Schedule { return s.Schedule }),
	timestampColumn("next_run_at", func(s status.CacheStatus) *time.Time { return s.NextRunAt }),
	timestampColumn("uncache_at", func(s status.CacheStatus) *time.Time { return s.UncacheAt }),
	textColumn("made_by", func(s status.CacheStatus) model.Origin { return s.CreatedBy }),
	textColumn("last_error", func(s status.CacheStatus) string { return orZero(s.LastError) }),
}

// showCaches omits the stored data of undeclared caches, which no query reads.
func (sc statementCall) showCaches(ctx context.Context) ([]status.CacheStatus, error) {
	caches, err := sc.Status.ListCaches(ctx, sc.principal)
	return slices.DeleteFunc(caches, func(cache status.CacheStatus) bool { return cache.CreatedBy == "" }), err
}

var progressColumns = []column[model.Run]{
	textColumn("dataset", func(r model.Run) string { return r.Dataset }),
	textColumn("operation", func(r model.Run) model.Operation { return r.Operation }),
	textColumn("status", func(r model.Run) model.Status { return r.Status }),
	textColumn("tier", func(r model.Run) model.Tier { return r.Tier }),
	int64Column("rows_read", func(r model.Run) int64 { return r.RowsRead }),
	int64Column("rows_expected", func(r model.Run) int64 { return cmp.Or(r.RowsExpected, -1) }),
	timestampColumn("started_at", func(r model.Run) *time.Time { return r.StartedAt }),
	textColumn("run_id", func(r model.Run) string { return r.ID }),
	textColumn("last_error", func(r model.Run) string { return orZero(r.Error) }),
}

func (sc statementCall) showProgress(ctx context.Context) ([]model.Run, error) {
	return sc.Jobs.ListOpenLoads(ctx, sc.principal)
}

var jobColumns = []column[jobs.JobStatus]{
	textColumn("job", func(j jobs.JobStatus) string { return j.Name }),
	textColumn("schedule", func(j jobs.JobStatus) model.Schedule { return j.Schedule }),
	textColumn("timezone", func(j jobs.JobStatus) string { return j.Timezone }),
	textColumn("after", func(j jobs.JobStatus) string { return strings.Join(j.After, ", ") }),
	boolColumn("paused", func(j jobs.JobStatus) bool { return j.Paused }),
	timestampColumn("next_run_at", func(j jobs.JobStatus) *time.Time { return j.NextRunAt }),
	textColumn("last_id", func(j jobs.JobStatus) string { return orZero(j.Last).ID }),
	textColumn("last_status", func(j jobs.JobStatus) model.Status { return orZero(j.Last).Status }),
	timestampColumn("last_finished_at", func(j jobs.JobStatus) *time.Time { return orZero(j.Last).FinishedAt }),
	textColumn("last_error", func(j jobs.JobStatus) string { return orZero(orZero(j.Last).Error) }),
}

func (sc statementCall) showJobs(ctx context.Context) ([]jobs.JobStatus, error) {
	return sc.Jobs.List(ctx, sc.principal)
}

var queryColumns = []column[catalog.QueryUsage]{
	textColumn("hash", func(q catalog.QueryUsage) string { return q.Hash }),
	textColumn("text", func(q catalog.QueryUsage) string { return q.Text }),
	int64Column("count", func(q catalog.QueryUsage) int64 { return q.Count }),
	boolColumn("is_join", func(q catalog.QueryUsage) bool { return q.Join }),
	boolColumn("is_aggregation", func(q catalog.QueryUsage) bool { return q.Aggregation }),
	textColumn("user", func(q catalog.QueryUsage) string { return cmp.Or(q.User, model.Owner) }),
	timestampColumn("last_at", func(q catalog.QueryUsage) *time.Time { return q.LastAt }),
}

func (sc statementCall) showQueries(ctx context.Context) ([]catalog.QueryUsage, error) {
	return sc.Policies.ListQueryStatistics(ctx, sc.principal)
}

var tableColumns = []column[policy.TableStatistics]{
	textColumn("table", func(t policy.TableStatistics) string { return t.Dataset }),
	textColumn("type", func(t policy.TableStatistics) model.TableType { return t.Type }),
	int64Column("times_used", func(t policy.TableStatistics) int64 { return t.UseCount }),
}

func (sc statementCall) showTables(ctx context.Context) ([]policy.TableStatistics, error) {
	var queryHash *string
	if sc.Name.Position > 0 {
		queryHash = new(strings.ToLower(strings.TrimSpace(sc.Name.Text)))
	}
	tables, err := sc.Policies.ListTableStatistics(ctx, sc.principal, queryHash)
	if errors.Is(err, catalog.ErrNotFound) {
		return nil, sc.Name.Errorf(pg.UndefinedObject, "no query has this hash; SHOW QUERY STATISTICS lists them")
	}
	return slices.DeleteFunc(tables, func(table policy.TableStatistics) bool { return sc.Type != "" && table.Type != sc.Type }), err
}

func (sc statementCall) deleteStatistics(ctx context.Context) ([]int64, error) {
	deleted, err := sc.Policies.DeleteStatistics(ctx, sc.principal)
	return []int64{deleted}, err
}
