package statements

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/larder-cache/larder/coordinator/definitions"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/query/stream"
	"github.com/larder-cache/larder/workflows"
)

// A runRow is a run with the id of the job that a statement started.
type runRow struct {
	model.Run
	job string
}

var runColumns = []column[runRow]{
	textColumn("job_id", func(r runRow) string { return r.job }),
	textColumn("dataset", func(r runRow) string { return r.Dataset }),
	textColumn("operation", func(r runRow) model.Operation { return r.Operation }),
	textColumn("status", func(r runRow) model.Status { return r.Status }),
	textColumn("tier", func(r runRow) model.Tier { return r.Tier }),
	int64Column("rows_read", func(r runRow) int64 { return r.RowsRead }),
	int64Column("rows_written", func(r runRow) int64 { return r.RowsWritten }),
	int64Column("rows_deleted", func(r runRow) int64 { return r.RowsDeleted }),
	int64Column("version", func(r runRow) int64 { return r.Version }),
	textColumn("note", func(r runRow) string { return r.Note }),
}

func (sc statementCall) cache(ctx context.Context) ([]runRow, error) {
	request := definitions.CacheRequest{Name: sc.Name.Text, Tier: sc.Tier, Settings: sc.Options.Settings(), Origin: model.BySQL}
	if sc.Options != nil {
		request.Base = &model.Cache{}
	}
	return sc.startJob(ctx, func() (model.JobRun, error) { return sc.Definitions.Cache(ctx, sc.principal, request) })
}

func (sc statementCall) uncache(ctx context.Context) ([]runRow, error) {
	return sc.startJob(ctx, func() (model.JobRun, error) { return sc.Definitions.Uncache(ctx, sc.principal, sc.Name.Text) })
}

// refreshOrValidate runs REFRESH CACHE and VALIDATE CACHE.
func (sc statementCall) refreshOrValidate(ctx context.Context) ([]runRow, error) {
	request := workflows.JobRequest{Names: []string{sc.Name.Text}, Work: sc.Work}
	if dataset, err := sc.permissions.Definitions().Dataset(sc.Name.Text); err == nil && dataset.Cache != nil && sc.Work.Partition != nil {
		var columns []string
		for _, partition := range dataset.Cache.Partition {
			columns = append(columns, partition.Column)
		}
		request.Work.Partition = map[string]string{}
		for column, value := range sc.Work.Partition {
			request.Work.Partition[resolveNameCase(column, columns)] = value
		}
	}
	return sc.startJob(ctx, func() (model.JobRun, error) { return sc.Jobs.Submit(ctx, sc.principal, request) })
}

func (sc statementCall) runJob(ctx context.Context) ([]runRow, error) {
	request := workflows.JobRequest{Job: resolveNameCase(sc.Name.Text, slices.Sorted(maps.Keys(sc.permissions.Definitions().Jobs))), Work: sc.Work}
	return sc.startJob(ctx, func() (model.JobRun, error) { return sc.Jobs.Submit(ctx, sc.principal, request) })
}

// resolveNameCase returns the only case-insensitive match of name in declared, or else name.
func resolveNameCase(name string, declared []string) string {
	matches := slices.DeleteFunc(slices.Clone(declared), func(other string) bool { return !strings.EqualFold(other, name) })
	if len(matches) == 1 {
		return matches[0]
	}
	return name
}

// startJob calls submit, and waits for the job unless the statement has NOWAIT.
func (sc statementCall) startJob(ctx context.Context, submit func() (model.JobRun, error)) ([]runRow, error) {
	job, err := submit()
	for id := job.ID; err == nil && !sc.NoWait && !job.Status.Ended(); {
		if job, err = sc.Dispatcher.Wait(ctx, id, time.Minute); ctx.Err() != nil {
			return nil, pg.Errorf(pg.Cancelled, "%v; job %s goes on, and `larder cancel %[2]s` stops it", stream.ClassifyError(ctx, ""), id)
		}
	}
	if err != nil {
		return nil, err
	}
	if job, _ = sc.permissions.FilterJob(job); job.Status.Ended() && job.Status != model.Succeeded {
		return nil, pg.Errorf(pg.RunFailed, "%s", describeJobFailure(job))
	}
	if len(job.Runs) == 0 {
		job.Runs = []model.Run{{Status: job.Status}}
	}
	rows := make([]runRow, len(job.Runs))
	for i, run := range job.Runs {
		rows[i] = runRow{run, job.ID}
	}
	return rows, nil
}

// describeJobFailure describes the first failed run, which is the cause of any skipped runs.
func describeJobFailure(job model.JobRun) string {
	unsuccessful := slices.DeleteFunc(slices.Clone(job.Runs), func(run model.Run) bool { return run.Status == model.Succeeded })
	reason := cmp.Or(orZero(job.Error), "no reason is recorded")
	if len(unsuccessful) > 0 {
		run := unsuccessful[max(0, slices.IndexFunc(unsuccessful, func(run model.Run) bool { return run.Status == model.Failed }))]
		prefix := fmt.Sprintf("%s %s: ", run.Operation, run.Dataset)
		reason = prefix + strings.TrimPrefix(cmp.Or(orZero(run.Error), reason), prefix)
	}
	if len(unsuccessful) > 1 {
		reason += fmt.Sprintf("; %d of its %d runs did not succeed", len(unsuccessful), len(job.Runs))
	}
	return fmt.Sprintf("job %s %s: %s", job.ID, job.Status, reason)
}
