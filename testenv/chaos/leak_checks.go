package main

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	sdk "go.temporal.io/sdk/client"

	"github.com/larder-cache/larder/client"
	"github.com/larder-cache/larder/coordinator/definitions"
	"github.com/larder-cache/larder/internal/objects"
	_ "github.com/larder-cache/larder/internal/objects/cloud" // for s3://
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/server/httpapi"
	"github.com/larder-cache/larder/testenv/fleet"
	"github.com/larder-cache/larder/workflows"
)

// cleanupTimeout is the maximum time that an unused resource may remain.
const cleanupTimeout = time.Minute

// runMaintenance immediately runs the maintenance that larder would schedule within minutes.
func (t *chaosRun) runMaintenance(ctx context.Context) error {
	temporal, err := fleet.DialTemporal(ctx, t.Temporal.Addr)
	if err != nil {
		return err
	}
	defer temporal.Close()
	request := workflows.JobRequest{Work: model.Work{Operation: model.Maintain}}
	for _, c := range t.caches {
		request.Names = append(request.Names, c.name)
	}
	options := sdk.StartWorkflowOptions{ID: workflows.JobWorkflowID(fmt.Sprint("maintenance-", t.requestSequence.Add(1))), TaskQueue: workflows.TaskQueue}
	job, err := temporal.ExecuteWorkflow(ctx, options, workflows.TypeJob, request)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, recoveryTimeout)
	defer cancel()
	return job.Get(ctx, nil)
}

// checkFiles requires that a lake table's parts add up to its size, and that staging is empty.
func (t *chaosRun) checkFiles(ctx context.Context) error {
	return waitUntil(ctx, cleanupTimeout, func() error {
		sleepContext(ctx, versionRetention)
		if err := t.runMaintenance(ctx); err != nil {
			return err
		}
		status, err := callAPI(t.Servers[0], func(api *client.Client) (httpapi.Caches, error) { return api.Status(ctx) })
		errs := []error{err, checkNoFiles(ctx, t.Bucket.Staging)}
		for _, cache := range status.Caches {
			if cache.Tier != model.Lake && cache.Tier != model.SSD {
				continue
			}
			location := *cache.Location
			if _, options := objects.Split(t.Bucket.Lake); cache.Tier == model.Lake {
				location = objects.StripOptions(location) + "?" + options
			}
			files, err := objects.List(ctx, objects.Join(location, "data"))
			var bytes int64
			for _, file := range files {
				bytes += file.Size
			}
			if errs = append(errs, err); bytes != cache.Bytes {
				errs = append(errs, fmt.Errorf("%s uses %d bytes, and its %d files have %d", cache.Dataset, cache.Bytes, len(files), bytes))
			}
		}
		return errors.Join(errs...)
	})
}

// checkNoFiles requires dir to contain only larder's ownership marker files.
func checkNoFiles(ctx context.Context, dir string) error {
	files, err := objects.List(ctx, dir)
	var remaining []string
	for _, file := range files {
		if name := objects.StripOptions(file.Location); !strings.HasPrefix(path.Base(name), "_larder") {
			remaining = append(remaining, name)
		}
	}
	return errors.Join(err, checkEmpty("files are left", remaining))
}

func (t *chaosRun) checkDrops(ctx context.Context) error {
	err := t.runJob(ctx, func(api *client.Client) (model.JobRun, error) { return api.Uncache(ctx, t.caches[0].name) })
	if err != nil {
		return err
	}
	_, err = callAPI(t.Servers[0], func(api *client.Client) (definitions.Plan, error) {
		return api.Apply(ctx, definitions.File{Path: t.File(), Text: t.WithStorage(sources)}, definitions.ApplyOptions{Prune: true})
	})
	return errors.Join(err, t.awaitIdle(ctx), waitUntil(ctx, cleanupTimeout, func() error {
		errs := []error{
			checkNoFiles(ctx, t.Bucket.Lake), checkNoFiles(ctx, t.Bucket.Staging),
			checkNoRows(ctx, t.Catalog, "materializations are left", `select dataset from larder_catalog.copies`),
			checkNoRows(ctx, t.Source, "tables are left", `select tablename from pg_tables where schemaname = 'larder' and tablename not like '\_%'`),
		}
		for _, l := range t.Larders() {
			for _, dir := range []string{l.TempDir(), filepath.Join(l.DataDir(), "ssd"), filepath.Join(l.DataDir(), "staging")} {
				errs = append(errs, checkNoFiles(ctx, dir))
			}
		}
		return errors.Join(errs...)
	}))
}

func (t *chaosRun) checkLocks(ctx context.Context) error {
	const inTransaction = `select state, query from pg_stat_activity
		where backend_type = 'client backend' and pid <> pg_backend_pid() and xact_start < now() - interval '2s'`
	temporal, err := fleet.DialTemporal(ctx, t.Temporal.Addr)
	if err != nil {
		return err
	}
	defer temporal.Close()
	return waitUntil(ctx, cleanupTimeout, func() error {
		running, err := temporal.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{Query: "ExecutionStatus = 'Running'"})
		var remaining []string
		for _, found := range running.GetExecutions() {
			if id := found.GetExecution().GetWorkflowId(); id != workflows.InboxID && id != "larder-installation" {
				remaining = append(remaining, id)
			}
		}
		return errors.Join(err, checkEmpty("workflows are running", remaining),
			checkNoRows(ctx, t.Source, "locks are held in the source", `select locktype, mode, query from pg_locks join pg_stat_activity using (pid)
				where backend_type = 'client backend' and pid <> pg_backend_pid()`),
			checkNoRows(ctx, t.Source, "transactions are open in the source", inTransaction),
			checkNoRows(ctx, t.Catalog, "transactions are open in the catalog", inTransaction))
	})
}

// checkLeases stops the fleet gracefully with SIGTERM, since a running process holds valid leases.
func (t *chaosRun) checkLeases(ctx context.Context) error {
	err := waitUntil(ctx, cleanupTimeout, func() error {
		return checkNoRows(ctx, t.Catalog, "leases are expired, pinned or have waiters", `select name from larder_catalog.leases
			where expires_at < extract(epoch from now()) * 1e6 or pinned + urgent + patient > 0 and name <> 'lock sweep'`)
	})
	for _, l := range t.Larders() {
		err = errors.Join(err, l.Process().Send(syscall.SIGTERM))
	}
	return errors.Join(err, waitUntil(ctx, cleanupTimeout, func() error {
		for _, l := range t.Larders() {
			if !l.Process().Exited() {
				return fmt.Errorf("%s has not stopped", l.Name)
			}
		}
		return checkNoRows(ctx, t.Catalog, "leases are left", `select name from larder_catalog.leases`)
	}))
}
