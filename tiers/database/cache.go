package database

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/tiers"
)

const (
	// maxNameBytes is the maximum identifier length that every server supports.
	maxNameBytes = 63
	forUpdate    = " for update"
	// smallTableRows is the row count below which indexing is too fast to be worth deferring, and
	// vacuuming can be left to the server.
	smallTableRows = 50_000
)

// A cache is a row of the heads table, and the current state of its table.
type cache struct {
	Head tiers.Head `json:"head"`
	// Churn counts the rows written or removed since the last vacuum.
	Churn int64 `json:"churn,omitempty"`
	// Successor is stored just before another table is renamed to this table's name.
	Successor *successor `json:"successor,omitempty"`

	name          string // of its table
	qualifiedName string
	exists        bool
	foreign       bool // the name belongs to a relation that larder did not create
}

// A successor is the head that becomes current once the table with its Token has the cache's name.
type successor struct {
	Token string     `json:"token"`
	Head  tiers.Head `json:"head"`
}

// tableName returns dataset if it is a valid table name, and otherwise a prefix of it and a hash.
func (s *session) tableName(dataset string) string {
	prefix := s.normalizeTableName(strings.TrimLeft(strings.ToValidUTF8(strings.ReplaceAll(dataset, "\x00", ""), ""), "_"))
	if prefix == dataset && dataset != "" && len(dataset) <= maxNameBytes && !strings.Contains(dataset, "~") {
		return dataset
	}
	suffix := "~" + digest(dataset)
	return strings.ToValidUTF8(prefix[:min(len(prefix), maxNameBytes-len(suffix))], "") + suffix
}

func digest(text string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))) }

func (s *session) newCache(dataset string) cache {
	name := s.tableName(dataset)
	return cache{name: name, qualifiedName: qualifyTable(s, name)}
}

func (c *cache) needsMaintenance() bool { return c.Churn >= max(smallTableRows, c.Head.Rows/5) }

// headRowClause returns the FROM and WHERE clauses that select c's row, for SELECT or DELETE.
func (s *session) headRowClause(c *cache) string {
	return " from " + qualifyTable(s, headsTable) + " where name = " + s.quoteString(c.name)
}

// loadCache reads the head of dataset. lock is a locking clause, or empty.
func (s *session) loadCache(ctx context.Context, dataset, lock string) (cache, error) {
	c := s.newCache(dataset)
	if ready, err := s.isSetUp(ctx); err != nil || !ready {
		return c, err
	}
	record, err := queryValue(ctx, s, "select record"+s.headRowClause(&c)+lock)
	if err != nil || record == "" {
		return c, err
	}
	if err := json.Unmarshal([]byte(record), &c); err != nil {
		return c, fault.Permanentf("%s.%s: the row of %q: %w", s.schema(), headsTable, c.name, err)
	}
	err = s.inspectTable(ctx, &c)
	if c.Head.Loaded() && !c.exists {
		// The table was dropped externally. It must be reloaded, and not by a run that started
		// earlier.
		c.Head = tiers.Head{Commit: c.Head.Commit + "/dropped", Location: c.Head.Location}
	}
	return c, err
}

func (s *session) loadCacheForUpdate(ctx context.Context, dataset string) (cache, error) {
	c, err := s.loadCache(ctx, dataset, forUpdate)
	if err == nil && c.foreign {
		err = fault.Permanentf("%s exists and larder did not create it; rename it or the dataset", c.qualifiedName)
	}
	return c, err
}

// reserveHead creates a head for dataset if it has none. The table is created by the first load.
func (s *session) reserveHead(ctx context.Context, dataset string) error {
	c := s.newCache(dataset)
	c.Head = tiers.Head{Location: c.qualifiedName}.WithNewCommitID()
	return s.writeHeadRow(ctx, &c, false)
}

// storeHead measures the size of c's table and writes its head.
func (s *session) storeHead(ctx context.Context, c *cache) error {
	if c.exists {
		size, err := s.estimateSize(ctx, c)
		if err != nil {
			return err
		}
		if c.Head.Bytes, err = strconv.ParseInt(size, 10, 64); err != nil {
			return err
		}
	}
	return s.writeHeadRow(ctx, c, true)
}

func (s *session) writeHeadRow(ctx context.Context, c *cache, overwrite bool) error {
	record, err := json.Marshal(c)
	if err != nil {
		return err
	}
	return exec(ctx, s, s.putHeadSQL(s.quoteString(c.name)+", "+s.quoteString(string(record)), overwrite))
}
