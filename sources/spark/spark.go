// Package spark runs mappings on a Spark cluster, through Spark Connect. Executors write the parts
// directly to their target, so no row passes through larder. It also reads any database that the
// cluster has a JDBC driver for.
package spark

import (
	"context"
	"strings"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
)

// An Input is the current version of a lake cache.
type Input struct {
	Schema  parts.Schema
	Parts   []parts.Part
	Release func()
}

// An InputResolver returns the cache called name, which a mapping depends on.
type InputResolver func(ctx context.Context, name string) (Input, error)

// A Source is a sources.Source and a sources.Tracker. Each call has its own Spark session, so its
// temporary views and its cancellation affect no other call.
type Source struct {
	cluster *cluster
	inputs  InputResolver
	jdbc    *database // nil for Spark's own tables

	// budget counts sessions, or for JDBC the connections that they open.
	budget  *sources.Budget
	breaker *sources.Breaker
}

var _ interface {
	sources.Source
	sources.Tracker
} = (*Source)(nil)

// Open parses an sc:// URL. It does not connect.
func Open(url string, maxConnections int, inputs InputResolver) (*Source, error) {
	c, err := parseURL(url)
	return &Source{cluster: c, inputs: inputs, budget: sources.NewBudget(maxConnections)}, err
}

// OpenJDBC returns a database that is read by the cluster at an sc:// URL.
func OpenJDBC(sparkURL string, j JDBC, maxConnections int) (*Source, error) {
	if sparkURL == "" {
		return nil, fault.Permanentf("a jdbc: source is read through Spark; add `spark:` with the name of an sc:// source")
	}
	s, err := Open(sparkURL, maxConnections, nil)
	if err != nil {
		return nil, err
	}
	s.jdbc = newDatabase(j)
	s.cluster.secrets = append(s.cluster.secrets, s.jdbc.secrets...)
	return s, nil
}

// SetBreaker makes the source connect through b.
func (s *Source) SetBreaker(b *sources.Breaker) { s.breaker = b }

// Budget implements sources.Budgeted.
func (s *Source) Budget() *sources.Budget { return s.budget }

// TrimConnections implements sources.Budgeted. Spark has no idle connections for larder.
func (*Source) TrimConnections(context.Context, int) {}

// Close does nothing: no session outlives its call.
func (*Source) Close() error { return nil }

// Tables lists the cluster's current database, or for JDBC the URL's schema. It returns no tables
// for an unknown kind of database.
func (s *Source) Tables(ctx context.Context) (tables []sources.Table, err error) {
	err = s.withSession(ctx, 1, func(c *session) (err error) {
		if s.jdbc != nil {
			tables, err = s.jdbc.listTables(ctx, c)
			return err
		}
		rows, err := c.queryStrings(ctx, "show tables", 2)
		for _, row := range rows {
			if row[0] != "" { // temporary views have no database
				tables = append(tables, sources.Table{Schema: row[0], Name: row[1], Default: true, Rows: -1, Bytes: -1})
			}
		}
		return err
	})
	return tables, err
}

// Describe makes Spark analyse q.
func (s *Source) Describe(ctx context.Context, q sources.Query) (sources.Description, error) {
	d := sources.Description{Rows: -1, Bytes: -1}
	err := s.withRelation(ctx, q, false, func(_ *session, r *relation) (err error) {
		d.Schema, err = q.Project(r.schema)
		return err
	})
	return d, err
}

// Split returns one chunk: Spark partitions the work itself.
func (s *Source) Split(ctx context.Context, q sources.Query, _ int) (*sources.Snapshot, error) {
	d, err := s.Describe(ctx, q)
	if err != nil {
		return nil, err
	}
	return &sources.Snapshot{Schema: d.Schema, Rows: -1, Chunks: []sources.Chunk{{Query: q}}, Close: func() {}}, nil
}

// withRelation prepares q's table or SQL in a new session. If read is set, it may acquire several
// of a database's connections.
func (s *Source) withRelation(ctx context.Context, q sources.Query, read bool, fn func(*session, *relation) error) error {
	connections := int64(1)
	if read && s.jdbc != nil && q.Reading.ReadBy != "" && q.Keys == nil && q.Limit == 0 {
		connections = int64(s.budget.Size())
	}
	return s.withSession(ctx, connections, func(c *session) error {
		if s.jdbc != nil {
			r, err := s.jdbc.openRelation(ctx, c, q, connections)
			if err != nil {
				return err
			}
			return fn(c, r)
		}
		for _, name := range q.Reading.DependsOn {
			input, err := s.inputs(ctx, name)
			if err != nil {
				return err
			}
			defer input.Release()
			if err := c.createInputView(ctx, strings.ReplaceAll(name, ".", "_"), input, read); err != nil {
				return err
			}
		}
		r, err := c.describeRelation(ctx, nativeSelectSQL(q))
		if err != nil {
			return err
		}
		return fn(c, r)
	})
}

func (s *Source) withSession(ctx context.Context, slots int64, fn func(*session) error) error {
	if err := s.breaker.Check(); err != nil {
		return err
	}
	if err := s.budget.AcquireMany(ctx, int(slots)); err != nil {
		return err
	}
	defer s.budget.Release(int(slots))
	var c *session
	err := s.breaker.Connect(ctx, sources.IsTransient, func() (err error) {
		if c, err = s.cluster.connect(ctx); err == nil {
			if err = c.configure(ctx); err != nil {
				c.close(ctx)
			}
		}
		return s.cluster.classifyError(err)
	})
	if err == nil {
		defer c.close(ctx)
		err = s.cluster.classifyError(fn(c))
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
