package database

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers"
)

// A commit is a change that is being applied to a cache whose head is locked.
type commit struct {
	*session
	tiers.Change
	cache *cache
	table tiers.Table
	// target is the table that receives the rows: the cache's, or one that will replace it.
	target string
}

// A writer is the dialect-specific part of one commit.
type writer interface {
	// newBlockingCheck returns a function that reports, from a second connection, whether this
	// commit blocks a migration of a user's table.
	newBlockingCheck(ctx context.Context) (func(context.Context) bool, error)
	// replaceRows replaces all rows with the change's rows, and returns their count.
	replaceRows(ctx context.Context) (int64, error)
	// widenColumns converts the retained rows to the change's types.
	widenColumns(ctx context.Context) error
	// stageRows writes the change's rows to a table that other sessions cannot see, and stageKeys
	// does the same for the keys to remove.
	stageRows(ctx context.Context) (string, error)
	stageKeys(ctx context.Context) (string, error)
	// publishHead stores the cache's new head. before is the previous head.
	publishHead(ctx context.Context, before tiers.Head) error
	// close receives the commit's error, and returns the error to report.
	close(ctx context.Context, err error) error

	filterSQL(ctx context.Context, f parts.Filter) (string, error)
	castToText(expr string, t parts.Type) string
	// sameValueSQL returns the condition that a and b have the same text representation.
	sameValueSQL(a, b string, t parts.Type) string
	// deleteJoinSQL returns a DELETE from table joined with other, without its WHERE clause.
	deleteJoinSQL(table, other string) string
}

func (c *commit) apply(ctx context.Context) error {
	w := c.newWriter(c)
	isBlocking, err := w.newBlockingCheck(ctx)
	if err != nil {
		return err
	}
	return w.close(ctx, runPreemptible(ctx, isBlocking, func(ctx context.Context) error {
		before := c.cache.Head
		outcome, err := c.changeRows(ctx, w)
		if err != nil {
			return err
		}
		if c.Add.Select != "" && c.Add.RejectDeleteOnly && outcome.Written == 0 && outcome.Deleted > 0 {
			return tiers.ErrSelectUnsupported
		}
		c.cache.Head = c.NextHead(c.table, before, outcome)
		c.cache.Churn += outcome.Written + outcome.Deleted
		c.cache.Head.MaintenanceAt = time.Time{}
		if c.cache.needsMaintenance() {
			c.cache.Head.MaintenanceAt = time.Now().UTC()
		}
		return w.publishHead(ctx, before)
	}))
}

func (c *commit) changeRows(ctx context.Context, w writer) (tiers.Outcome, error) {
	switch before := c.cache.Head; {
	case c.Replaces(before):
		rows, err := w.replaceRows(ctx)
		if err == nil {
			err = c.checkKey(ctx, w, c.target)
		}
		return tiers.ReplacementOutcome(before, rows), err
	case c.Widens(before) || !c.IsEmpty():
		return c.updateRows(ctx, w)
	default:
		return tiers.Outcome{Rows: before.Rows}, nil
	}
}

// newScratchName returns a name for a table that exists only during a commit.
func newScratchName() string { return "_scratch_" + strings.ToLower(rand.Text()) }

// insertSQL returns the statement that copies the change's columns from the table expression from
// to c.target.
func (c *commit) insertSQL(from string) string {
	return fmt.Sprintf("insert into %s (%s) select %[2]s from %s", c.target, columnList(c, c.Schema.Names()), from)
}

func (c *commit) checkKey(ctx context.Context, w writer, table string) error {
	if c.Add.Unique {
		return nil
	}
	return tiers.KeyCheck{QuoteName: c.quoteName, QueryTexts: c.queryTexts, CastToText: w.castToText}.Run(ctx, table, c.Schema, c.table.Key)
}
