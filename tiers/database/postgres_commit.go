package database

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers"
)

// A postgresWriter never swaps or truncates a table, so older snapshots still see their rows.
type postgresWriter struct {
	*commit
	conn *postgresConn

	partsSchema   parts.Schema          // the change's original schema, with its decimal precisions resolved
	expectedTypes map[string]serverType // the types of the change's columns
	scratchTables []string              // tables to drop before the transaction ends
}

func (s *postgresConn) newWriter(c *commit) writer {
	w := &postgresWriter{commit: c, conn: s, partsSchema: c.Schema}
	if !c.Replaces(c.cache.Head) {
		w.preserveUnconstrainedDecimals(c.cache.Head.Schema)
	}
	return w
}

func (c *postgresWriter) newBlockingCheck(ctx context.Context) (func(context.Context) bool, error) {
	// The pid that the connection reports may be a pooler's.
	pid, err := queryValue(ctx, c, "select pg_backend_pid()")
	waiters := fmt.Sprintf("select 1 from pg_locks l join pg_class c on c.oid = l.relation where not l.granted "+
		"and c.relnamespace::regnamespace::text <> '%s' and %s = any(pg_blocking_pids(l.pid))", postgresSchema, pid)
	return func(ctx context.Context) bool {
		var found string
		_ = c.conn.connect(ctx, func(checkConn dialect) (err error) { // a failed check must not affect the commit
			found, err = queryValue(ctx, checkConn, waiters)
			return err
		})
		return found != ""
	}, err
}

func (c *postgresWriter) publishHead(ctx context.Context, before tiers.Head) error {
	// A large table's index is deferred to the maintenance that follows, so its rows are served
	// sooner.
	if c.Replaces(before) && c.cache.Head.Rows < smallTableRows {
		if err := c.finishDeferredWork(ctx, c.cache); err != nil {
			return err
		}
	}
	return c.storeHead(ctx, c.cache)
}

func (c *postgresWriter) close(ctx context.Context, err error) error {
	if err == nil && len(c.scratchTables) > 0 {
		err = exec(ctx, c, "drop table "+strings.Join(c.scratchTables, ", "))
	}
	if err == nil && c.Add.Select != "" {
		err = c.conn.checkWroteOnlyCaches(ctx)
	}
	return err
}

// preserveUnconstrainedDecimals leaves unconstrained the decimals that are unconstrained in stored:
// the precision resolved for the added rows may not fit the retained ones.
func (c *postgresWriter) preserveUnconstrainedDecimals(stored parts.Schema) {
	c.Schema = slices.Clone(c.Schema)
	for i, column := range c.Schema {
		if isUnconstrainedDecimal(column.Type) && stored[i].Type.Precision == 0 {
			c.Schema[i].Type = stored[i].Type
		}
	}
}

func (c *postgresWriter) replaceRows(ctx context.Context) (rows int64, err error) {
	if c.expectedTypes, err = c.conn.describeTypes(ctx, emptySelectSQL(c.Schema)); err != nil {
		return 0, err
	}
	if c.cache.exists {
		return c.reloadTable(ctx)
	}
	return c.createTable(ctx)
}

func (c *postgresWriter) createTable(ctx context.Context) (int64, error) {
	table := c.target
	rows, err := c.createWithRows(ctx, "table", table)
	if err != nil {
		return 0, err
	}
	c.cache.exists = true
	// Under a publication, rows cannot be deleted from a table with no replica identity.
	if err := exec(ctx, c, "alter table "+table+" replica identity full, add constraint "+markerConstraint+" check (true) not valid"); err != nil {
		return 0, err
	}
	return rows, c.conn.revokeDefaultPrivileges(ctx, table)
}

// reloadTable deletes and inserts, because after TRUNCATE older snapshots would see no rows.
func (c *postgresWriter) reloadTable(ctx context.Context) (int64, error) {
	table := c.target
	alter, err := c.buildAlterStatements(ctx, " using null")
	if err != nil {
		return 0, err
	}
	if !slices.Equal(c.table.Key, c.cache.Head.Key) {
		alter = append([]string{"drop index if exists " + sqltext.Name(postgresSchema, indexName(c.cache))}, alter...)
	}
	switch {
	case len(alter) > 0:
		// ALTER TABLE blocks readers, so the slow staging comes first.
		added, err := c.stageRows(ctx)
		if err != nil {
			return 0, err
		}
		if err := exec(ctx, c, append([]string{"delete from " + table}, alter...)...); err != nil {
			return 0, err
		}
		return c.execCount(ctx, c.insertSQL(added))
	case c.Add.Select != "":
		// In one statement, the query still sees the rows that are deleted.
		return c.execSelect(ctx, func(query string) string {
			return "with larder_deleted as (delete from " + table + ") " + c.insertSQL("("+query+") as added")
		})
	default:
		if err := exec(ctx, c, "delete from "+table); err != nil {
			return 0, err
		}
		return c.copyIn(ctx, table, c.Add.Parts, c.partsSchema)
	}
}

func (c *postgresWriter) widenColumns(ctx context.Context) error {
	alter, err := c.buildAlterStatements(ctx, "")
	if err != nil {
		return err
	}
	if len(alter) > 0 && !c.Widens(c.cache.Head) {
		return c.errAltered()
	}
	return exec(ctx, c, alter...)
}

// buildAlterStatements returns the statements that give the table the change's columns. They alter
// only the columns that differ, so a view on the others does not block them.
func (c *postgresWriter) buildAlterStatements(ctx context.Context, using string) ([]string, error) {
	stored, err := c.conn.describeTypes(ctx, "table "+c.target)
	if err != nil {
		return nil, err
	}
	var actions []string
	for _, name := range slices.Sorted(maps.Keys(stored)) {
		if _, retained := c.expectedTypes[name]; !retained {
			actions = append(actions, "drop column "+sqltext.Name(name))
		}
	}
	for _, column := range c.Schema {
		name, to := sqltext.Name(column.Name), columnType(column.Type)
		if from, ok := stored[column.Name]; !ok {
			actions = append(actions, "add column "+name+" "+to)
		} else if from != c.expectedTypes[column.Name] {
			actions = append(actions, "alter column "+name+" type "+to+using)
		}
	}
	if len(actions) == 0 {
		return nil, nil
	}
	return []string{"alter table " + c.target + " " + strings.Join(actions, ", ")}, nil
}
