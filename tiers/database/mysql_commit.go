package database

import (
	"context"
	"crypto/rand"
	"regexp"
	"slices"
	"strings"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources/mysql"
	"github.com/larder-cache/larder/tiers"
)

// maxSwapAttempts allows for readers that outlast the lock wait timeout, after a long load.
const maxSwapAttempts = 6

// A mysqlWriter changes rows in place, in one transaction. Altering columns would commit that
// transaction implicitly, so it then fills a new table and swaps the two.
type mysqlWriter struct {
	*commit
	conn *mysqlConn

	token         string // of the new table, if there is one
	scratchTables []string
}

func (s *mysqlConn) newWriter(c *commit) writer { return &mysqlWriter{commit: c, conn: s} }

func (c *mysqlWriter) newBlockingCheck(context.Context) (func(context.Context) bool, error) {
	return func(ctx context.Context) bool {
		return c.Add.Select != "" && c.conn.source.HasWaitingMigration(ctx, "select 1 from "+asSubquery(c.Add.Select))
	}, nil
}

func (c *mysqlWriter) replaceRows(ctx context.Context) (int64, error) {
	columnsMatch, droppedColumns, err := c.compareColumns(ctx)
	if err != nil {
		return 0, err
	}
	if !columnsMatch || !slices.Equal(c.table.Key, c.cache.Head.Key) {
		if err := c.createIncomingTable(ctx, droppedColumns); err != nil {
			return 0, err
		}
		return c.insertRows(ctx, c.target)
	}
	// The old rows are deleted last, since the query may read them.
	lastRowNumber, err := queryValue(ctx, c, "select coalesce(max("+rowNumberColumn+"), 0) from "+c.target)
	if err != nil {
		return 0, err
	}
	rows, err := c.insertRows(ctx, c.target)
	if err != nil {
		return 0, err
	}
	return rows, exec(ctx, c, "delete from "+c.target+" where "+rowNumberColumn+" <= "+lastRowNumber)
}

func (c *mysqlWriter) widenColumns(ctx context.Context) error {
	columnsMatch, droppedColumns, err := c.compareColumns(ctx)
	switch {
	case err != nil || columnsMatch:
		return err
	case !c.Widens(c.cache.Head) || len(droppedColumns) > 0:
		return c.errAltered()
	}
	if err := c.createIncomingTable(ctx, nil); err != nil {
		return err
	}
	return exec(ctx, c, c.insertSQL(c.cache.qualifiedName))
}

var displayWidth = regexp.MustCompile(`int\(\d+\)`)

// compareColumns reports whether the cache's table has exactly the change's columns, and lists the
// stored columns that the change lacks.
func (c *mysqlWriter) compareColumns(ctx context.Context) (columnsMatch bool, droppedColumns []string, err error) {
	stored, err := c.queryTexts(ctx, "select column_name, column_type from information_schema.columns"+c.conn.infoSchemaFilter(c.cache.name)+" order by ordinal_position")
	stored = slices.DeleteFunc(stored, func(row []string) bool { return c.quoteName(row[0]) == rowNumberColumn })
	for _, row := range stored {
		if _, retained := c.Schema.Find(row[0]); !retained {
			droppedColumns = append(droppedColumns, row[0])
		}
	}
	return slices.EqualFunc(stored, c.Schema, func(row []string, column parts.Column) bool {
		return row[0] == column.Name && displayWidth.ReplaceAllString(row[1], "int") == mysqlType(column.Type)
	}), droppedColumns, err
}

// createIncomingTable creates the replacement table, and sets c.target to it.
func (c *mysqlWriter) createIncomingTable(ctx context.Context, droppedColumns []string) error {
	if len(droppedColumns) > 0 {
		if err := c.conn.checkViews(ctx, c.cache, droppedColumns); err != nil {
			return err
		}
	}
	c.target, c.token = qualifyTable(c, incomingName(c.cache)), rand.Text()
	return exec(ctx, c, c.conn.dropOrphansSQL(c.cache),
		"create table "+c.target+c.tableDefinitionSQL(c.Schema)+c.conn.tableOptions(c.conn.ownershipMarker(c.cache.name)+c.token))
}

func (c *mysqlWriter) stageRows(ctx context.Context) (string, error) {
	table, err := c.createScratchTable(ctx, c.Schema)
	if err == nil {
		_, err = c.insertRows(ctx, table)
	}
	return table, err
}

func (c *mysqlWriter) stageKeys(ctx context.Context) (string, error) {
	schema := c.Schema.Select(c.table.Key)
	table, err := c.createScratchTable(ctx, schema)
	if err == nil {
		_, err = c.insertParts(ctx, table, c.Remove.Keys, schema)
	}
	return table, err
}

// createScratchTable creates a temporary table, which causes no implicit commit.
func (c *mysqlWriter) createScratchTable(ctx context.Context, schema parts.Schema) (string, error) {
	table := qualifyTable(c, newScratchName())
	c.scratchTables = append(c.scratchTables, table)
	return table, exec(ctx, c, "create temporary table "+table+c.tableDefinitionSQL(schema)+c.conn.tableOptions(""))
}

// insertRows inserts the change's rows into table.
func (c *mysqlWriter) insertRows(ctx context.Context, table string) (int64, error) {
	if c.Add.Select == "" {
		return c.insertParts(ctx, table, c.Add.Parts, c.Schema)
	}
	from := asSubquery(c.Add.Select)
	values, exact, err := c.conn.conn.SelectList(ctx, from, c.Schema)
	if err != nil {
		return 0, asSelectUnsupported(err)
	}
	if !exact {
		return 0, tiers.ErrSelectUnsupported
	}
	rows, err := c.execCount(ctx, "insert into "+table+" ("+columnList(c, c.Schema.Names())+") select "+values+" from "+from)
	return rows, asSelectUnsupported(err)
}

// publishHead uses the atomic RENAME as the commit point of a swap: the record stored before it
// holds the heads of both tables.
func (c *mysqlWriter) publishHead(ctx context.Context, before tiers.Head) error {
	if c.token == "" {
		return c.storeHead(ctx, c.cache)
	}
	pending := cache{name: c.cache.name, Head: before, Successor: &successor{Token: c.token, Head: c.cache.Head}}
	if err := c.writeHeadRow(ctx, &pending, true); err != nil {
		return err
	}
	rename := c.target + " to " + c.cache.qualifiedName
	if c.cache.exists {
		rename = c.cache.qualifiedName + " to " + qualifyTable(c, outgoingName(c.cache)) + ", " + rename
	}
	err := exec(ctx, c, "commit", "rename table "+rename)
	for attempt := 1; mysql.IsLockWait(err) && attempt < maxSwapAttempts; attempt++ {
		err = exec(ctx, c, "rename table "+rename)
	}
	if err != nil {
		return err
	}
	c.cache.exists = true
	return c.storeHead(ctx, c.cache)
}

func (c *mysqlWriter) close(ctx context.Context, err error) error {
	var statements []string
	if err != nil {
		statements = append(statements, "rollback") // otherwise dropping a table would commit implicitly
	}
	if len(c.scratchTables) > 0 {
		statements = append(statements, "drop temporary table if exists "+strings.Join(c.scratchTables, ", "))
	}
	if c.token != "" {
		statements = append(statements, c.conn.dropOrphansSQL(c.cache))
	}
	c.conn.cleanUp(ctx, statements...)
	return err
}

func (c *mysqlWriter) filterSQL(ctx context.Context, f parts.Filter) (string, error) {
	table := c.cache.name
	if c.token != "" {
		table = incomingName(c.cache)
	}
	return c.conn.conn.Condition(ctx, c.schema(), table, f)
}

func (*mysqlWriter) deleteJoinSQL(table, other string) string {
	return "delete " + table + " from " + table + " join " + other
}
