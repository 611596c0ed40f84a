package query

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"uuid"

	"github.com/duckdb/duckdb-go/v2"
	"github.com/maypok86/otter/v2"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/query/match"
	"github.com/larder-cache/larder/query/results"
)

// A candidateTable is an engine table with a candidate's rows, created when a result is first
// derived from it.
type candidateTable struct {
	name string
	size int64
}

const (
	// maxCandidateTableBytes bounds the engine memory of all candidate tables, which is also at
	// most 1/8 of its limit.
	maxCandidateTableBytes = 128 << 20
	// minColumnBytes is approximately what the engine allocates for a column of any length.
	minColumnBytes = 64 << 10
)

var errResultEvicted = errors.New("the result is no longer cached")

func newCandidateTables(serving *engine.Engine) *otter.Cache[*candidate, candidateTable] {
	capacity := min(maxCandidateTableBytes, serving.MemoryLimit()/8)
	return otter.Must(&otter.Options[*candidate, candidateTable]{
		MaximumWeight: uint64(capacity),
		Weigher:       func(_ *candidate, t candidateTable) uint32 { return uint32(min(t.size, capacity)) },
		Executor:      results.SyncExecutor,
		OnDeletion: func(event otter.DeletionEvent[*candidate, candidateTable]) {
			// A query that has started still reads the rows; one that has not is rerun without
			// them.
			serving.RunInBackground(func() { dropTable(serving, event.Value.name) })
		},
	})
}

func dropTable(serving *engine.Engine, name string) {
	_, _ = serving.DB().Exec("drop table if exists " + name) // at worst the table remains until the engine closes
}

// loadTable returns the name of an engine table with the rows of c, and creates it on first use.
func (rc *resultCache) loadTable(ctx context.Context, c *candidate) (string, error) {
	entry := rc.results.Load(c.Key)
	if entry == nil || !entry.ReadAt.Equal(c.ReadAt) {
		return "", errResultEvicted
	}
	t, err := rc.tables.Get(ctx, c, otter.LoaderFunc[*candidate, candidateTable](func(ctx context.Context, c *candidate) (candidateTable, error) {
		t := candidateTable{"memory.main.cached_" + strings.ReplaceAll(uuid.New().String(), "-", ""), entry.Size() + minColumnBytes*int64(len(c.Columns))}
		err := fillTable(ctx, rc.serving, t.name, c.Decoding, entry)
		if err != nil {
			dropTable(rc.serving, t.name)
		}
		return t, err
	}))
	if err != nil && ctx.Err() == nil {
		rc.candidates.removeIf(func(other *candidate) bool { return other == c })
	}
	return t.name, err
}

func fillTable(ctx context.Context, serving *engine.Engine, name, decoding string, entry *results.Entry) error {
	text, err := duckdb.NewTypeInfo(duckdb.TYPE_VARCHAR)
	if err != nil {
		return err
	}
	var names, nulls []string
	var types []duckdb.TypeInfo
	for i := range entry.Columns {
		names, types = append(names, match.ColumnName(i)), append(types, text)
		nulls = append(nulls, "cast(null as varchar) as "+names[i])
	}
	session, err := serving.DB().Conn(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = session.Close() }() // it only returns the connection to the pool
	if _, err := session.ExecContext(ctx, fmt.Sprintf("create table %s as select %s from (select %s) limit 0", name, decoding, strings.Join(nulls, ", "))); err != nil {
		return err
	}
	return session.Raw(func(conn any) error {
		appender, err := duckdb.NewQueryAppender(conn.(driver.Conn), "insert into "+name+" select "+decoding+" from printed", "printed", types, names)
		if err != nil {
			return err
		}
		row := make([]driver.Value, len(names))
		for rows := entry.Reader(); err == nil && rows.Next(); {
			for i, value := range rows.Values() {
				if row[i] = nil; value != nil {
					row[i] = string(value)
				}
			}
			err = appender.AppendRow(row...)
		}
		return errors.Join(err, appender.Close())
	})
}
