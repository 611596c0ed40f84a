// Package catalog stores definitions, the mirror of each cache's head, the run history and leases
// in SQL: either in a SQLite file in the data directory, opened by one process, or in PostgreSQL,
// shared by a fleet. Its statements have the same semantics in both.
package catalog

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"uuid"

	"golang.org/x/sync/semaphore"
)

// A Catalog is an open database with one store for each concern. All are safe for concurrent use.
type Catalog struct {
	*database
	Definitions *DefinitionStore
	Jobs        *JobStore
	Runs        *RunStore
	Leases      *LeaseStore
	Usage       *UsageStore
	Sessions    *SessionStore

	installation string

	stop       context.CancelFunc
	background sync.WaitGroup
}

// Open opens the catalog at location, which is a postgres:// URL or a data directory. It creates
// the catalog if it does not exist.
func Open(ctx context.Context, location string) (*Catalog, error) {
	c := newCatalog()
	open := c.openFile
	if strings.Contains(location, "://") {
		open = c.openServer
	}
	name, err := open(location)
	if err != nil {
		return nil, err
	}
	for _, step := range []func(context.Context) error{c.db.PingContext, c.migrate, c.loadInstallation, c.Definitions.reload} {
		if err := step(ctx); err != nil {
			return nil, errors.Join(fmt.Errorf("catalog %s: %w", name, err), c.db.Close())
		}
	}
	backgroundCtx, stop := context.WithCancel(context.WithoutCancel(ctx))
	if c.stop = stop; c.Shared() {
		c.background.Go(func() { c.forwardNotifications(backgroundCtx) })
	}
	return c, nil
}

func newCatalog() *Catalog {
	db := &database{historyMutex: semaphore.NewWeighted(1)}
	definitions := &DefinitionStore{database: db, mirror: mirror{writeMutex: semaphore.NewWeighted(1)}}
	return &Catalog{
		database: db, Definitions: definitions, Jobs: &JobStore{db}, Runs: &RunStore{db},
		Leases: &LeaseStore{database: db, definitions: definitions}, Usage: &UsageStore{db}, Sessions: &SessionStore{db},
	}
}

func (c *Catalog) loadInstallation(ctx context.Context) error {
	const selectID = `SELECT id FROM installation`
	tx := c.newAutocommit(ctx)
	if c.installation = queryValue[string](tx, selectID); c.installation == "" {
		tx.exec(`INSERT INTO installation (singleton, id) VALUES (1, $1) ON CONFLICT DO NOTHING`, uuid.New().String())
		c.installation = queryValue[string](tx, selectID)
	}
	return tx.err
}

// Installation returns the id that marks the storage created by this installation.
func (c *Catalog) Installation() string { return c.installation }

// Close closes the database.
func (c *Catalog) Close() error {
	c.stop()
	c.background.Wait()
	return c.db.Close()
}
