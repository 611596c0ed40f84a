package policy

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/internal/periodic"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/query"
)

const (
	// usageFlushInterval also bounds the counts that a crash loses.
	usageFlushInterval = 10 * time.Second
	// minFlushInterval is the minimum delay between two iterations, however many scans trigger one.
	minFlushInterval = 250 * time.Millisecond
	// flushTimeout prevents an unresponsive catalog from blocking shutdown.
	flushTimeout = 30 * time.Second
)

// A dueTable has reached a policy's scan threshold. The policy applies if the table has its type.
type dueTable struct {
	dataset string
	policy  model.TableType
}

// RecordQuery runs for every query, so it only counts in memory.
func (e *Engine) RecordQuery(ctx context.Context, request query.Request, datasets []string) {
	e.recorder.Count(request.User, request.SQL, datasets)
	if defs, err := e.catalog.Definitions.Current(ctx); err == nil && len(defs.Runtime.Policies) > 0 && len(e.scanned) == 0 {
		if slices.ContainsFunc(datasets, func(name string) bool { return IsEligible(defs, name) }) {
			e.wake()
		}
	}
}

func (e *Engine) wake() {
	select {
	case e.scanned <- struct{}{}:
	default:
	}
}

// Run flushes the counts and applies the policies until ctx is done.
func (e *Engine) Run(ctx context.Context) {
	periodic.Loop{Interval: usageFlushInterval, Wake: e.scanned, FailureMessage: "query statistics could not be stored"}.Run(ctx, func(ctx context.Context) error {
		err := e.applyPolicies(ctx)
		_ = periodic.Sleep(ctx, minFlushInterval) // The loop also observes the cancellation of ctx.
		return err
	})
	if err := e.flushUsage(ctx); err != nil {
		slog.WarnContext(ctx, "the last query statistics could not be stored", "error", err)
	}
}

// flushUsage adds the buffered counts to the catalog, and records the tables that are due.
func (e *Engine) flushUsage(ctx context.Context) error {
	e.flushMu.Lock()
	defer e.flushMu.Unlock()
	queries, tables := e.recorder.Take()
	if len(queries)+len(tables) == 0 {
		return nil
	}
	// The counts cover all users, so one caller's cancellation must not lose them.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
	defer cancel()
	defs, err := e.catalog.Definitions.Current(ctx)
	if err = errors.Join(err, e.catalog.Usage.AddStatistics(ctx, queries, tables)); err != nil || len(defs.Runtime.Policies) == 0 {
		return err
	}
	if tables = slices.DeleteFunc(tables, func(t catalog.TableUsage) bool { return !IsEligible(defs, t.Dataset) }); len(tables) == 0 {
		return nil
	}
	for kind, policy := range defs.Runtime.Policies {
		due, err := e.catalog.Usage.AddScans(ctx, kind, policy.Scans, tables)
		if err != nil {
			return err
		}
		for _, table := range due {
			e.due[dueTable{table.Dataset, kind}] = table
		}
	}
	return nil
}

func (e *Engine) takeDue() map[dueTable]catalog.TableUsage {
	e.flushMu.Lock()
	defer e.flushMu.Unlock()
	due := e.due
	e.due = map[dueTable]catalog.TableUsage{}
	return due
}

func (e *Engine) clearDue(policy model.TableType) {
	e.flushMu.Lock()
	defer e.flushMu.Unlock()
	maps.DeleteFunc(e.due, func(table dueTable, _ catalog.TableUsage) bool { return table.policy == policy })
}
