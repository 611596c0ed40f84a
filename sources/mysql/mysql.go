// Package mysql reads MySQL and MariaDB. Each read is a consistent snapshot: one transaction, or
// several that began while the table was locked against writes.
package mysql

import (
	"context"
	"strconv"
	"sync"

	"github.com/larder-cache/larder/sources"
)

// A Source is a sources.Source and a sources.Tracker.
type Source struct {
	pool         *pool
	database     string // from the URL, or ""
	tierDatabase string
	writerLister writerLister

	mu        sync.Mutex
	snapshots map[string]*snapshot
}

var _ interface {
	sources.Source
	sources.Tracker
	sources.Clock
	sources.ChunkDetacher
} = (*Source)(nil)

// Open parses a mysql:// or mariadb:// URL. It does not connect.
func Open(url string, maxConnections int) (*Source, error) {
	config, tierDatabase, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	return &Source{pool: newPool(config, maxConnections), database: config.DBName, tierDatabase: tierDatabase, snapshots: map[string]*snapshot{}}, nil
}

// SetBreaker makes the source connect through b.
func (s *Source) SetBreaker(b *sources.Breaker) { s.pool.breaker = b }

// Close ends the open snapshots and all connections.
func (s *Source) Close() error {
	s.mu.Lock()
	open := s.snapshots
	s.snapshots = map[string]*snapshot{}
	s.mu.Unlock()
	for _, snapshot := range open {
		snapshot.close()
	}
	s.pool.close()
	return nil
}

// Tables lists the URL's database, or all of them if it names none.
func (s *Source) Tables(ctx context.Context) ([]sources.Table, error) {
	where := "table_schema = " + textLiteral(s.database)
	if s.database == "" {
		where = "table_schema not in ('information_schema', 'performance_schema', 'mysql', 'sys', 'larder')"
	}
	where += " and coalesce(instr(table_comment, concat(" + textLiteral(TableCommentPrefix) + ", table_schema, ' ')), 0) <> 1"
	found, err := withSession(ctx, s.pool, func(c *session) ([]table, error) { return s.listTables(ctx, c, where) })
	tables := make([]sources.Table, len(found))
	for i, t := range found {
		tables[i] = t.Table
	}
	return tables, err
}

// A table is a table or a view, as the server lists it.
type table struct {
	sources.Table
	engine, created string
}

func (s *Source) listTables(ctx context.Context, c *session, where string) ([]table, error) {
	rows, err := c.queryRows(ctx, `select table_schema, table_name, table_type, table_rows, data_length, engine, create_time
		from information_schema.tables where table_type <> 'SEQUENCE' and `+where+` order by 1, 2`)
	tables := make([]table, len(rows))
	for i, row := range rows {
		tables[i] = table{engine: row[5], created: row[6], Table: sources.Table{
			Schema: row[0], Name: row[1], Default: row[0] == s.database, View: row[2] == "VIEW",
			Rows: parseEstimate(row[3]), Bytes: parseEstimate(row[4]),
		}}
	}
	return tables, err
}

func parseEstimate(text string) int64 {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return -1
	}
	return n
}

// Describe returns the description of q's result.
func (s *Source) Describe(ctx context.Context, q sources.Query) (sources.Description, error) {
	return withSession(ctx, s.pool, func(c *session) (sources.Description, error) {
		r, err := s.resolveRelation(ctx, c, q)
		if err != nil {
			return sources.Description{}, err
		}
		return r.describe(q)
	})
}
