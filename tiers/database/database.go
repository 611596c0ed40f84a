// Package database is the tier that stores caches as native tables in the larder schema of a
// PostgreSQL or MySQL source.
//
// A commit is one transaction that changes a table in place and stores its head, so readers always
// see a consistent version, and users' views, indexes and grants on the table are preserved. The
// postgres and mysql files hold the dialects, and the others the shared logic.
package database

import (
	"context"
	"time"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/tiers"
)

// Config specifies the database that stores the tier, and the installation that owns it.
type Config struct {
	Source       sources.Source // must satisfy Supports; the tier uses its connections
	Installation string
	// Serving reads scans, and Files converts parts to text for the server.
	Serving, Files *engine.Engine
}

// A Tier stores caches in one database. It needs only one connection.
type Tier struct {
	config Config
	server server
}

var (
	_ tiers.Tier    = (*Tier)(nil)
	_ tiers.Adopter = (*Tier)(nil)
)

// Supports reports whether source can store the tier.
func Supports(source sources.Source) bool { return serverOf(source) != nil }

// New returns the tier. It connects when first used.
func New(c Config) *Tier { return &Tier{config: c, server: serverOf(c.Source)} }

// Head returns the latest commit. It writes nothing.
func (d *Tier) Head(ctx context.Context, t tiers.Table) (head tiers.Head, err error) {
	err = d.connect(ctx, func(s *session) error {
		c, err := s.loadCache(ctx, t.Name, "")
		head = c.Head
		return err
	})
	return head, err
}

// Claim creates the schema if it is missing, and checks that the cache's table can be created.
func (d *Tier) Claim(ctx context.Context, t tiers.Table) (head tiers.Head, err error) {
	err = d.runWriteTransaction(ctx, t.Name, func(s *session) error {
		if err := s.setUpSchema(ctx, s); err != nil {
			return err
		}
		if err := s.reserveHead(ctx, t.Name); err != nil {
			return err
		}
		c, err := s.loadCacheForUpdate(ctx, t.Name)
		head = c.Head
		return err
	})
	return head, err
}

// Prepare lets the caller choose the directory of the parts, since their rows are copied.
func (d *Tier) Prepare(_ context.Context, _ tiers.Table, s parts.Schema) (parts.Target, error) {
	return parts.Target{Schema: s}, d.server.checkColumns(s)
}

// Commit applies a change and stores its head in one transaction.
func (d *Tier) Commit(ctx context.Context, t tiers.Table, change tiers.Change) (head tiers.Head, err error) {
	if err := d.server.checkColumns(change.Schema); err != nil {
		return head, err
	}
	err = d.connect(ctx, func(s *session) error {
		if change.Add.Select != "" {
			if err := s.precheckSelect(ctx, change.Add.Select); err != nil {
				return err
			}
		}
		return s.runWriteTransaction(ctx, s.tableName(t.Name), func() error {
			c, err := s.loadCacheForUpdate(ctx, t.Name)
			if err != nil {
				return err
			}
			done, err := change.Check(t, c.Head)
			if err == nil && !done {
				err = (&commit{session: s, Change: change, cache: &c, table: t, target: c.qualifiedName}).apply(ctx)
			}
			head = c.Head
			return err
		})
	})
	if err != nil {
		return tiers.Head{}, err
	}
	return head, nil
}

// Maintain advances the head, finishes work that commits deferred, and vacuums a table with high
// churn.
func (d *Tier) Maintain(ctx context.Context, t tiers.Table) (tiers.Head, error) {
	var c cache
	var vacuum bool
	err := d.runWriteTransaction(ctx, t.Name, func(s *session) (err error) {
		if c, err = s.loadCacheForUpdate(ctx, t.Name); err != nil || c.Head.Commit == "" {
			return err
		}
		if vacuum = c.exists && c.needsMaintenance(); vacuum {
			c.Churn = 0
		}
		if err := s.finishDeferredWork(ctx, &c); err != nil {
			return err
		}
		c.Head = c.Head.WithNewCommitID()
		c.Head.MaintenanceAt = time.Time{}
		return s.storeHead(ctx, &c)
	})
	if err == nil && vacuum {
		err = d.connect(ctx, func(s *session) error { return s.vacuum(ctx, &c) })
	}
	return c.Head, err
}

// Drop removes the cache's table, unless a user's view depends on it. Open scans have their own
// copy of the rows.
func (d *Tier) Drop(ctx context.Context, t tiers.Table, base tiers.Head) error {
	return d.runWriteTransaction(ctx, t.Name, func(s *session) error {
		c, err := s.loadCache(ctx, t.Name, forUpdate)
		switch {
		case err != nil || c.Head.Commit == "":
			return err
		case c.Head.Commit != base.Commit:
			return tiers.ErrConflict
		}
		if err := s.drop(ctx, &c); err != nil {
			return err
		}
		return exec(ctx, s, "delete"+s.headRowClause(&c))
	})
}

// Adopt marks the larder schema, if there is one, as this installation's.
func (d *Tier) Adopt(ctx context.Context) error {
	return d.runWriteTransaction(ctx, "", func(s *session) error {
		owner, err := s.readOwner(ctx)
		if err != nil || owner == "" || owner == s.Installation {
			return err
		}
		return exec(ctx, s, "update "+qualifyTable(s, installationTable)+" set id = "+s.quoteString(s.Installation))
	})
}

// ReleaseSchema drops larder's metadata tables if they list no cache, so that another installation
// can use the schema. It does nothing if another installation owns it.
func (d *Tier) ReleaseSchema(ctx context.Context) error {
	return d.runWriteTransaction(ctx, "", func(s *session) error {
		if owner, err := s.readOwner(ctx); err != nil || owner != s.Installation {
			return err
		}
		if hasHeads, err := queryValue(ctx, s, "select 1 from "+qualifyTable(s, headsTable)+" limit 1"); err != nil || hasHeads != "" {
			return err
		}
		return exec(ctx, s, "drop table "+qualifyTable(s, installationTable)+", "+qualifyTable(s, headsTable))
	})
}
