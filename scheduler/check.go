package scheduler

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/larder-cache/larder/activities/strategy/periods"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/workflows"
)

// The limits of a request.
const (
	maxIDBytes   = 200
	maxWorkBytes = 8 << 10
)

// A Rejection is a validation error in a request. Retrying cannot fix it.
type Rejection struct {
	Err     error
	Unknown bool // the request names something that does not exist
}

func (r Rejection) Error() string { return r.Err.Error() }
func (r Rejection) Unwrap() error { return r.Err }

func reject(format string, args ...any) error { return Rejection{Err: fmt.Errorf(format, args...)} }

func checkID(id string) error {
	switch {
	case len(id) > maxIDBytes:
		return reject("the request's id has %d bytes, and the limit is %d", len(id), maxIDBytes)
	case !utf8.ValidString(id) || strings.ContainsFunc(id, unicode.IsControl):
		return reject("the request's id %q is not printable text", id)
	}
	return nil
}

func checkRequest(req workflows.JobRequest) error {
	work := req.Work
	operation := cmp.Or(work.Operation, model.Refresh)
	backfill := work.IsBackfill()
	selectorCount := 0
	for _, given := range []bool{req.Job != "", req.All, len(req.Names) > 0} {
		if given {
			selectorCount++
		}
	}
	switch {
	case selectorCount != 1:
		return reject("name a job, some caches or all caches: one of the three")
	case slices.Contains(req.Names, ""):
		return reject("a dataset's name is empty")
	case req.Pool < 0 || req.Pool > model.MaxPool:
		return reject("the pool is %d; it must be from 1 to %d", req.Pool, model.MaxPool)
	case !slices.Contains([]model.Operation{model.Refresh, model.Validate, model.Move, model.Maintain, model.Drop}, operation):
		return reject("%q is not an operation; use refresh or validate", operation)
	case req.Job != "" && (backfill || operation != model.Refresh):
		return reject("job %s defines its own work; a request can only add full and pool", req.Job)
	case backfill && work.Full:
		return reject("a full refresh reads everything; leave out from, to and partition, or full")
	case operation != model.Refresh && work.Full:
		return reject("full is for a refresh, not for %s", operation)
	case operation != model.Validate && (work.Deep || work.DryRun):
		return reject("deep and dry-run are for validate, not for %s", operation)
	case work.AsOf != "":
		return reject("a request cannot name a snapshot; give a job `snapshot: shared`")
	case len(fmt.Sprint(work)) > maxWorkBytes:
		return reject("from, to and partition may have %d bytes in all", maxWorkBytes)
	}
	return nil
}

// checkBackfills rejects a range or a partition that is invalid for one of the caches.
func (p *plan) checkBackfills(defs *model.Definitions) error {
	for _, run := range p.runs {
		if !run.Work.IsBackfill() {
			continue
		}
		dataset, err := defs.Dataset(run.Work.Dataset)
		if err == nil && dataset.Cache != nil {
			err = periods.CheckBackfill(*dataset.Cache, run.Work)
		}
		if err != nil {
			return reject("%s %s: %w", run.Work.Operation, run.Work.Dataset, err)
		}
	}
	return nil
}
