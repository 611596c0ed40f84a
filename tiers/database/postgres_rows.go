package database

import (
	"context"
	"fmt"
	"os"

	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources/postgres"
	"github.com/larder-cache/larder/tiers"
)

// newScratchTable returns the name of a table that no other transaction will see. It is not a
// temporary table, which would need a separate privilege.
func (c *postgresWriter) newScratchTable() string {
	table := qualifyTable(c, newScratchName())
	c.scratchTables = append(c.scratchTables, table)
	return table
}

func (c *postgresWriter) stageRows(ctx context.Context) (table string, err error) {
	if c.expectedTypes, err = c.conn.describeTypes(ctx, emptySelectSQL(c.Schema)); err != nil {
		return "", err
	}
	table = c.newScratchTable()
	if _, err := c.createWithRows(ctx, "unlogged table", table); err != nil {
		return "", err
	}
	return table, c.analyzeKey(ctx, table)
}

func (c *postgresWriter) stageKeys(ctx context.Context) (string, error) {
	keys, schema := c.newScratchTable(), c.partsSchema.Select(c.table.Key)
	if err := exec(ctx, c, "create unlogged table "+keys+" as "+emptySelectSQL(schema)); err != nil {
		return "", err
	}
	if _, err := c.copyIn(ctx, keys, c.Remove.Keys, schema); err != nil {
		return "", err
	}
	return keys, c.analyzeKey(ctx, keys)
}

// analyzeKey collects statistics, so that the planner joins a few rows through the index.
func (c *postgresWriter) analyzeKey(ctx context.Context, table string) error {
	if len(c.table.Key) == 0 {
		return nil
	}
	return exec(ctx, c, "analyze "+table+" ("+sqltext.Names(c.table.Key)+")")
}

// copyIn quotes every value, which distinguishes an empty string from NULL and from the end-of-data
// marker.
func (c *postgresWriter) copyIn(ctx context.Context, table string, list []parts.Part, schema parts.Schema) (int64, error) {
	statement := "copy " + table + " (" + sqltext.Names(schema.Names()) + ") from stdin (format csv, encoding 'UTF8')"
	return c.transferParts(ctx, list, schema, csvFormat{columnSQL: copyValueSQL, options: "force_quote *"}, func(ctx context.Context, file *os.File) (int64, error) {
		tag, err := c.conn.conn.PgConn().CopyFrom(ctx, file, statement)
		return tag.RowsAffected(), err
	})
}

// createWithRows creates table, of the given kind, with the change's rows.
func (c *postgresWriter) createWithRows(ctx context.Context, kind, table string) (int64, error) {
	create := "create " + kind + " " + table + " as "
	if c.Add.Select == "" {
		if err := exec(ctx, c, create+emptySelectSQL(c.Schema)); err != nil {
			return 0, err
		}
		return c.copyIn(ctx, table, c.Add.Parts, c.partsSchema)
	}
	return c.execSelect(ctx, func(query string) string { return create + query })
}

// execSelect executes the statement that buildStatement returns for the change's query, and returns
// its row count.
func (c *postgresWriter) execSelect(ctx context.Context, buildStatement func(query string) string) (rows int64, err error) {
	err = postgres.RunWithSourceSettings(ctx, c.conn.conn, func() error {
		query, err := c.buildTypedSelect(ctx)
		if err == nil {
			rows, err = c.execCount(ctx, buildStatement(query))
		}
		return err
	})
	return rows, err
}

// buildTypedSelect returns the change's query cast to the table's types. A cast can silently round
// or truncate, for example if the source was altered after it was described, so rows that need a
// possibly lossy cast are staged and checked first.
func (c *postgresWriter) buildTypedSelect(ctx context.Context) (string, error) {
	from := "(" + c.Add.Select + "\n) as given"
	sourceTypes, err := c.conn.describeTypes(ctx, "select * from "+from)
	if err != nil {
		return "", err
	}
	var lossChecks string
	for _, column := range c.Schema {
		name, to := sqltext.Name(column.Name), columnType(column.Type)
		t, ok := sourceTypes[column.Name]
		if !ok {
			return "", fmt.Errorf("column %q no longer exists: %w", column.Name, tiers.ErrConflict)
		}
		if t == c.expectedTypes[column.Name] || to == "text" {
			continue
		}
		as := "::text"
		if column.Type.Kind == parts.Decimal {
			as += "::numeric"
		}
		lossChecks += fmt.Sprintf(" when cast(%s as %s)%s <> %[1]s%[3]s then %s", name, to, as, sqltext.String(column.Name))
	}
	if lossChecks != "" {
		stagingTable := c.newScratchTable()
		if err := exec(ctx, c, "create unlogged table "+stagingTable+" as select * from "+from); err != nil {
			return "", err
		}
		name, err := queryValue(ctx, c, "select name from (select case"+lossChecks+" end from "+stagingTable+") as changed(name) where name is not null limit 1")
		if err != nil {
			return "", err
		}
		if name != "" {
			return "", fmt.Errorf("the type of column %q has changed: %w", name, tiers.ErrConflict)
		}
		from = stagingTable
	}
	return "select " + castListSQL(c.Schema, func(name string) string { return name }) + " from " + from, nil
}
