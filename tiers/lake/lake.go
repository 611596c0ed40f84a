// Package lake stores caches as Iceberg or Delta tables in a directory or a bucket. It is also the
// ssd tier. The format subpackages only maintain the table log: parts, pruning, upserts and
// maintenance are here.
package lake

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"path/filepath"
	"sync"
	"time"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/tiers/lake/delta"
	"github.com/larder-cache/larder/tiers/lake/format"
	"github.com/larder-cache/larder/tiers/lake/iceberg"
)

// Config specifies a lake's location and owner.
type Config struct {
	Root    string       // a directory or a bucket URL
	Format  model.Format // empty means Iceberg
	Catalog string       // the URL of a REST or Glue catalog; empty means larder's own

	SQL          *sql.DB // larder's catalog database
	Installation string
	// VersionRetention is how long the files of a replaced version are retained, for other engines.
	VersionRetention time.Duration

	Serving, Files *engine.Engine
}

// A Tier is the tables of one format under one root.
type Tier struct {
	config          Config
	format          format.Format
	formatDirectory string // relative to the root
	journal         commitJournal
	states          sync.Map // the cached *format.State of each table, by Location.Name
}

var (
	_ tiers.Tier      = (*Tier)(nil)
	_ tiers.Adopter   = (*Tier)(nil)
	_ tiers.Inspector = (*Tier)(nil)
)

// New opens a lake. It accesses only the catalog database.
func New(c Config) (*Tier, error) {
	var err error
	if objects.IsLocal(c.Root) {
		if c.Root, err = filepath.Abs(c.Root); err != nil {
			return nil, err
		}
	}
	t := &Tier{config: c, formatDirectory: string(model.Iceberg), journal: commitJournal{c.SQL}}
	switch c.Format {
	case model.Delta:
		t.format, t.formatDirectory, t.config.Catalog = delta.Format{}, string(model.Delta), ""
	case model.Iceberg, "":
		icebergFormat, err := iceberg.New(c.Catalog)
		if err != nil {
			return nil, err
		}
		if t.format = icebergFormat; c.Catalog != "" {
			// A cache that moves to another catalog temporarily has two tables.
			t.formatDirectory += "-" + shortHash(icebergFormat.Namespace)
		}
	default:
		return nil, fault.Permanentf("unknown format %q; there are iceberg and delta", c.Format)
	}
	return t, nil
}

// Head implements tiers.Tier.
func (t *Tier) Head(ctx context.Context, table tiers.Table) (tiers.Head, error) {
	loc := t.locateDataset(table.Name)
	s, err := t.loadState(ctx, loc)
	return headOf(loc, s), err
}

// exists reports whether a state is that of a table that has not been dropped.
func exists(s *format.State) bool { return s != nil && !s.Record.Dropped }

func headOf(loc format.Location, s *format.State) tiers.Head {
	if !exists(s) {
		return tiers.Head{}
	}
	head := s.Record.Head
	head.Location = loc.PublicPath
	return head
}

// Prepare implements tiers.Tier.
func (t *Tier) Prepare(ctx context.Context, table tiers.Table, schema parts.Schema) (parts.Target, error) {
	loc := t.locateDataset(table.Name)
	s, err := t.loadState(ctx, loc)
	if err != nil {
		return parts.Target{}, err
	}
	if !exists(s) {
		s = nil
	}
	return t.newTarget(loc, s, schema), nil
}

func (t *Tier) newTarget(loc format.Location, base *format.State, schema parts.Schema) parts.Target {
	target := t.format.Target(base, schema)
	target.Dir, target.Final = objects.Join(loc.Dir, format.DataDirectory), true
	return target
}

// maxLoadAttempts bounds how often a load is retried because the table changed concurrently.
const maxLoadAttempts = 5

// loadState returns a table's latest state, or nil. It rejects a table that another installation
// owns, or whose commits differ from those in the catalog.
func (t *Tier) loadState(ctx context.Context, loc format.Location) (*format.State, error) {
	return t.loadChecked(ctx, loc, t.checkOwnership)
}

func (t *Tier) loadChecked(ctx context.Context, loc format.Location, check func(context.Context, format.Location, format.Record) error) (*format.State, error) {
	cacheEntry, _ := t.states.Load(loc.Name)
	cached, _ := cacheEntry.(*format.State)
	var rejectedCommit string // a commit that failed check once; a concurrent drop or commit may be the cause
	for attempt := 1; ; attempt++ {
		s, err := t.format.Load(ctx, loc, cached)
		cached = nil
		switch {
		case errors.Is(err, fs.ErrNotExist) && attempt < maxLoadAttempts:
			continue
		case err != nil:
			return nil, err
		case s == nil:
			t.states.Delete(loc.Name)
			return nil, nil
		}
		if err = check(ctx, loc, s.Record); err == nil {
			if !s.Record.Dropped {
				t.states.Store(loc.Name, s)
			}
			return s, nil
		}
		if s.Record.Head.Commit == rejectedCommit || attempt >= maxLoadAttempts {
			return nil, err
		}
		rejectedCommit = s.Record.Head.Commit
	}
}

// loadUnaltered is loadState for operations that need the table's files.
func (t *Tier) loadUnaltered(ctx context.Context, loc format.Location) (*format.State, error) {
	s, err := t.loadState(ctx, loc)
	return checkUnaltered(loc, s, err)
}

func checkUnaltered(loc format.Location, s *format.State, err error) (*format.State, error) {
	if exists(s) && s.Record.Altered != "" {
		return nil, fault.Permanentf("%s: another engine has %s, and only larder may write to a cache; uncache %s and cache it again",
			loc.PublicPath, s.Record.Altered, s.Record.Dataset)
	}
	return s, err
}
