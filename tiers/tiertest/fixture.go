package tiertest

import (
	"strings"
	"testing"
	"uuid"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers"
)

// Null represents NULL among values, which are formatted as in a parts.Filter.
const Null = `\N`

// A Fixture is a tier under test. Its methods fail the test on an error.
type Fixture struct {
	testing.TB
	Env
	Tier tiers.Tier

	limits  []Limit
	staging string
	reopen  func() (tiers.Tier, error)
}

// Restart reopens the tier on the same storage.
func (f *Fixture) Restart() {
	var err error
	f.Tier, err = f.reopen()
	require.NoError(f, err)
}

// A Cache is a table of a Fixture's tier, with the schema of its next change.
type Cache struct {
	*Fixture
	Table  tiers.Table
	Schema parts.Schema
}

// Column returns a column whose type is kind, without parameters.
func Column(name string, kind parts.Kind) parts.Column {
	return parts.Column{Name: name, Type: parts.Type{Kind: kind}}
}

// Cache returns a Cache with the columns id and note, and the given key.
func (f *Fixture) Cache(name string, key ...string) *Cache {
	return &Cache{f, tiers.Table{Name: name, Key: key}, parts.Schema{Column("id", parts.Int32), Column("note", parts.Text)}}
}

// Head returns the cache's head.
func (c *Cache) Head() tiers.Head {
	c.Helper()
	head, err := c.Tier.Head(c.Context(), c.Table)
	require.NoError(c, err)
	return head
}

// Claim claims the cache.
func (c *Cache) Claim() tiers.Head {
	c.Helper()
	head, err := c.Tier.Claim(c.Context(), c.Table)
	require.NoError(c, err)
	return head
}

// Change claims the cache and writes the parts of a change that adds rows.
func (c *Cache) Change(remove tiers.Selection, rows [][]string) tiers.Change {
	c.Helper()
	return c.ChangeFrom(remove, valuesSQL(c.Schema, rows))
}

// ChangeFrom is Change with the rows of a DuckDB query.
func (c *Cache) ChangeFrom(remove tiers.Selection, query string) tiers.Change {
	c.Helper()
	change := tiers.Change{Run: uuid.New().String(), Base: c.Claim(), Schema: c.Schema, Remove: remove}
	target, err := c.Tier.Prepare(c.Context(), c.Table, c.Schema)
	require.NoError(c, err)
	change.Add.Parts = c.writeParts(query, target)
	return change
}

// Stage writes rows as parts in a staging directory that is not the tier's.
func (c *Cache) Stage(schema parts.Schema, rows [][]string) []parts.Part {
	c.Helper()
	return c.writeParts(valuesSQL(schema, rows), parts.Target{Schema: schema})
}

// Keys selects the rows with these keys.
func (c *Cache) Keys(keys [][]string) tiers.Selection {
	return tiers.Selection{Keys: c.Stage(c.Schema.Select(c.Table.Key), keys)}
}

// Where selects the rows that match.
func Where(f parts.Filter) tiers.Selection { return tiers.Selection{Where: &f} }

// All selects every row, and None no row.
var (
	All  = tiers.Selection{All: true}
	None = tiers.Selection{}
)

func (c *Cache) writeParts(query string, target parts.Target) []parts.Part {
	c.Helper()
	if target.Dir == "" {
		target.Dir = c.staging
	}
	written, err := c.Files.Export(c.Context(), query, target)
	require.NoError(c, err)
	return written
}

func valuesSQL(schema parts.Schema, rows [][]string) string {
	if len(rows) == 0 {
		return "from " + engine.EmptyRelation(schema).SQL
	}
	tuples := make([]string, len(rows))
	for i, row := range rows {
		items := make([]string, len(row))
		for j, value := range row {
			if items[j] = "null"; value != Null {
				items[j] = engine.Literal(value, schema[j].Type)
			}
			items[j] = "cast(" + items[j] + " as " + schema[j].Type.SQL() + ")"
		}
		tuples[i] = "(" + strings.Join(items, ", ") + ")"
	}
	return "from (values " + strings.Join(tuples, ", ") + ") as given(" + sqltext.Names(schema.Names()) + ")"
}

// TryCommit commits a change and returns the error instead of failing the test.
func (c *Cache) TryCommit(change tiers.Change) (tiers.Head, error) {
	return c.Tier.Commit(c.Context(), c.Table, change)
}

// Commit commits a change.
func (c *Cache) Commit(change tiers.Change) tiers.Head {
	c.Helper()
	head, err := c.TryCommit(change)
	require.NoError(c, err)
	return head
}

// Apply commits a change that adds rows, given in the format of ParseRows.
func (c *Cache) Apply(remove tiers.Selection, rows string) tiers.Head {
	c.Helper()
	return c.Commit(c.Change(remove, ParseRows(rows)))
}

// Maintain runs maintenance on the cache.
func (c *Cache) Maintain() tiers.Head {
	c.Helper()
	head, err := c.Tier.Maintain(c.Context(), c.Table)
	require.NoError(c, err)
	return head
}

// Drop drops the cache.
func (c *Cache) Drop() {
	c.Helper()
	require.NoError(c, c.Tier.Drop(c.Context(), c.Table, c.Head()))
}

// Scan opens a scan, which the caller closes.
func (c *Cache) Scan(s tiers.Scan) *tiers.Snapshot {
	c.Helper()
	snapshot, err := c.Tier.Scan(c.Context(), c.Table, s)
	require.NoError(c, err)
	return snapshot
}

// Read returns the rows of relation that s selects, unordered.
func (c *Cache) Read(relation *tiers.Snapshot, s tiers.Scan) [][]string {
	c.Helper()
	var items []string
	for _, column := range relation.Schema.Select(s.Columns) {
		items = append(items, "coalesce("+engine.TextSQL(sqltext.Name(column.Name), column.Type)+", '"+Null+"')")
	}
	rows, err := c.Serving.QueryStrings(c.Context(),
		"select "+strings.Join(items, ", ")+" from "+relation.SQL+" as cached where "+engine.FilterSQL(s.Filter, relation.Schema))
	require.NoError(c, err)
	return rows
}

// Select opens a scan, reads it and closes it.
func (c *Cache) Select(s tiers.Scan) [][]string {
	c.Helper()
	relation := c.Scan(s)
	defer relation.Close()
	return c.Read(relation, s)
}

// RequireRows checks that the cache has exactly these rows, given in the format of ParseRows.
func (c *Cache) RequireRows(rows string) {
	c.Helper()
	require.ElementsMatch(c, ParseRows(rows), c.Select(tiers.Scan{}))
	require.EqualValues(c, len(ParseRows(rows)), c.Head().Rows)
}
