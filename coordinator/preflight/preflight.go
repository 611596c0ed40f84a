// Package preflight checks a draft of the definitions against its sources, before it is stored.
package preflight

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/larder-cache/larder/backends"
	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/coordinator/internal/draft"
	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/sources"
)

const (
	// DescribeTimeout is how long a source may take to describe one dataset before it is considered
	// unreachable.
	DescribeTimeout        = 10 * time.Second
	maxDescribeConcurrency = 4
)

// A checker checks a draft against its sources.
type checker struct {
	*draft.Draft
	backends *backends.Backends
	// isImplicit is set when the file is applied implicitly, before another command.
	isImplicit bool
	// byCommand is set when the draft comes from a command, not from a file.
	byCommand bool

	unreachable sync.Map // the error of each unreachable source

	mu               sync.Mutex
	validationErrors model.Problems // in the definitions
	sourceErrors     model.Problems // permanent read errors of a source, such as a missing table
	notes            model.Problems
	schemas          map[string]sources.Description // of the datasets that their sources described
	unloadable       map[string]bool                // runtime-defined caches that can no longer be loaded from their sources
}

func (c *checker) err() error {
	all := slices.Concat(c.validationErrors, c.sourceErrors).Err()
	if len(c.validationErrors) > 0 {
		return apierror.Usage{Err: all}
	}
	if all != nil {
		return errors.New(all.Error()) // Not a usage error: the cause is as likely in the source as in the file.
	}
	return nil
}

func (c *checker) add(problems *model.Problems, path, format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	*problems = append(*problems, c.After.Problemf(path, format, args...))
}

// A Report holds the findings that do not prevent an apply.
type Report struct {
	Notes model.Problems
	// Unloadable names the runtime-defined caches that can no longer be loaded from their sources.
	Unloadable map[string]bool
}

// CheckFile lists the tables of whole-database caches into d, and then checks its datasets and
// roles. If isImplicit, it checks only those that change.
func CheckFile(ctx context.Context, opener *backends.Backends, d *draft.Draft, isImplicit bool) (Report, error) {
	c := &checker{Draft: d, backends: opener, isImplicit: isImplicit, schemas: map[string]sources.Description{}, unloadable: map[string]bool{}}
	var mu sync.Mutex
	unreachable := map[string]bool{}
	c.forEachSource(ctx, func(name string) bool { return d.After.Sources[name].CachesAll() }, func(name string, source sources.Source) error {
		tables, err := opener.ListTables(ctx, source, name)
		mu.Lock()
		defer mu.Unlock()
		if unreachable[name] = err != nil; err == nil {
			d.Listed[name] = tables
			c.checkListing(name, tables)
		}
		return err
	})
	if err := d.Merge(); err != nil {
		return Report{}, err
	}
	bySource := map[string][]model.Dataset{}
	for _, dataset := range c.listDatasetsToCheck() {
		if !unreachable[dataset.Source] {
			bySource[dataset.Source] = append(bySource[dataset.Source], dataset)
		}
	}
	c.forEachSource(ctx, func(name string) bool { return len(bySource[name]) > 0 }, func(name string, source sources.Source) error {
		return c.checkDatasets(ctx, source, bySource[name])
	})
	c.checkComputed(bySource[""])
	c.checkRoles(ctx)
	c.checkRoleGlobs(ctx)
	return Report{c.notes, c.unloadable}, cmp.Or(ctx.Err(), c.err())
}

// CheckCache validates a new cache, or one with a changed layout, against its source. A cache that
// only moves is not checked, so that it can move while its source is down.
func CheckCache(ctx context.Context, opener *backends.Backends, d *draft.Draft, dataset model.Dataset) error {
	c := &checker{Draft: d, byCommand: true}
	if dataset.Source == "" || !c.changesDataset(dataset) {
		return nil
	}
	source, release, err := opener.AcquireSource(ctx, d.After, d.State.Secrets, dataset.Source)
	if err != nil {
		return err
	}
	defer release()
	described, err := Describe(ctx, source, dataset)
	if err != nil {
		return fmt.Errorf("cache %s: %w", dataset.Name, err)
	}
	c.checkColumns(dataset, described)
	if err := c.validationErrors.Err(); err != nil {
		return apierror.Usagef("cache %s: %w", dataset.Name, err)
	}
	return nil
}

// forEachSource calls visit in parallel for each source that include selects. A failure is recorded
// as a note.
func (c *checker) forEachSource(ctx context.Context, include func(name string) bool, visit func(string, sources.Source) error) {
	var group sync.WaitGroup
	for name := range c.After.Sources {
		if !include(name) {
			continue
		}
		group.Go(func() {
			source, release, err := c.backends.AcquireSource(ctx, c.After, c.State.Secrets, name)
			if err == nil {
				defer release()
				err = visit(name, source)
			}
			if err != nil {
				c.add(&c.notes, "sources."+name, "its tables were not checked: %v", err)
				c.unreachable.Store(name, err)
			}
		})
	}
	group.Wait()
}

// listDatasetsToCheck lists, inputs first, the datasets to check and their transitive inputs.
func (c *checker) listDatasetsToCheck() []model.Dataset {
	var selected []model.Dataset
	read := map[string]bool{}
	for _, name := range slices.Backward(c.After.Names()) {
		dataset, _ := c.After.Dataset(name)
		// A listing has already proved that its tables exist, and most of them reference no column.
		plain := dataset.Kind == model.KindTable && len(listColumnReferences(dataset))+len(dataset.ExcludeColumns) == 0 &&
			(dataset.Cache == nil || c.Listed[dataset.Source] != nil && !dataset.Cache.Validate.Timed())
		if read[name] || !plain && (!c.isImplicit || c.changesDataset(dataset)) {
			selected = append(selected, dataset)
			for _, input := range dataset.Inputs {
				read[input] = true
			}
		}
	}
	slices.Reverse(selected)
	return selected
}

// changesDataset reports whether the draft adds or changes dataset.
func (c *checker) changesDataset(dataset model.Dataset) bool {
	if !c.Before.HasDataset(dataset.Name) {
		return true
	}
	previous, _ := c.Before.Dataset(dataset.Name)
	return previous.Fingerprint != dataset.Fingerprint || !slices.Equal(listColumnReferences(previous), listColumnReferences(dataset)) ||
		dataset.Cache != nil && (previous.Cache == nil || previous.Cache.LayoutDigest() != dataset.Cache.LayoutDigest() || previous.Cache.Validate != dataset.Cache.Validate)
}

// checkDatasets returns an error only if the source is unreachable.
func (c *checker) checkDatasets(ctx context.Context, source sources.Source, datasets []model.Dataset) error {
	// A wrong password is a permanent error like a missing table, but is not specific to a dataset.
	checkReachable := sync.OnceValue(func() error {
		_, err := c.backends.ListTables(ctx, source, datasets[0].Source)
		return err
	})
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(maxDescribeConcurrency)
	for _, dataset := range datasets {
		if len(dataset.ReadOptions.DependsOn) > 0 {
			continue // Spark can validate its SQL only after those caches are loaded.
		}
		group.Go(func() error {
			if err := groupCtx.Err(); err != nil {
				return err
			}
			described, err := Describe(groupCtx, source, dataset)
			switch {
			case err == nil:
				c.checkColumns(dataset, described)
				c.mu.Lock()
				defer c.mu.Unlock()
				c.schemas[dataset.Name] = described
			case !fault.IsPermanent(err):
				return err
			case checkReachable() != nil:
				return checkReachable()
			default:
				c.reportSourceError(dataset, err)
			}
			return nil
		})
	}
	return group.Wait()
}

// Describe queries source for the description of dataset, for at most DescribeTimeout.
func Describe(ctx context.Context, source sources.Source, dataset model.Dataset) (sources.Description, error) {
	ctx, cancel := context.WithTimeout(ctx, DescribeTimeout)
	defer cancel()
	described, err := source.Describe(ctx, backends.QueryOf(dataset))
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("describing %s timed out after %s", dataset.Name, DescribeTimeout)
	}
	return described, err
}

// reportSourceError records a source's permanent error for dataset. That fails an apply that adds
// or changes the dataset, but not commands that use other datasets.
func (c *checker) reportSourceError(dataset model.Dataset, err error) {
	if c.isRuntimeOnly(dataset.Name) {
		c.noteUnloadable(dataset.Name, err.Error())
		return
	}
	path := c.After.PathOf(dataset.Name, "")
	if dataset.SQL != "" {
		path += ".sql"
	} else if dataset.Kind == model.KindMapping && dataset.Where == "" && len(dataset.ExcludeColumns) == 0 {
		path += ".table"
	}
	problems := &c.notes
	if _, loaded := c.Stored.FindServing(dataset.Name); c.changesDataset(dataset) && (loaded || !c.isImplicit) {
		problems = &c.sourceErrors
	}
	c.add(problems, path, "%v", err)
}

// isRuntimeOnly reports whether only a runtime-defined cache uses the dataset.
func (c *checker) isRuntimeOnly(name string) bool {
	_, byCommand := c.State.Runtime.Caches[name]
	_, isRuntimeMapping := c.State.Runtime.Mappings[name]
	_, lookupErr := c.State.File.Dataset(name)
	return byCommand && (isRuntimeMapping && lookupErr != nil || c.After.PathOf(name, "") == name)
}

// noteUnloadable records a runtime-defined cache that cannot be loaded. No change to the file could
// fix that, so it never fails an apply.
func (c *checker) noteUnloadable(name, reason string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unloadable[name] = true
	c.notes = append(c.notes, model.Problem{Path: name, Message: fmt.Sprintf("%s; a command created this cache, and `larder uncache %s` removes it", reason, name)})
}
