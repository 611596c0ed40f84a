package strategy

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/tiers"
)

// keysPerFetch bounds the length of one source query.
const keysPerFetch = 50_000

// diffKindColumn names the column that holds how a key differs. It cannot collide with a source
// column.
const diffKindColumn = "\x01verdict"

// differences holds the keys for which the stored rows and the source differ.
type differences struct {
	keys                      []parts.Part // with the key columns and diffKindColumn
	deleted, missing, changed int64
}

// compare finds the keys for which the relation stored differs from the source's listing, in the
// columns of listed.
func (c *cache) compare(ctx context.Context, p *plan, stored string, listed engine.Relation) (found differences, err error) {
	serving, key := c.Engine, p.Table.Key
	if !p.Change.Add.Unique {
		if err := tiers.CheckKey(ctx, serving.DB(), listed.SQL, listed.Schema, key); err != nil {
			return differences{}, err
		}
	}
	keys := make([]string, len(key))
	for i, name := range key {
		keys[i] = fmt.Sprintf("coalesce(stored.%s, listed.%[1]s) as %[1]s", sqltext.Name(name))
	}
	query := fmt.Sprintf(`select %s,
		case when listed.%s is null then 'deleted' when stored.%[2]s is null then 'missing' else 'changed' end as %s
		from %s as stored full join %s as listed on %s where not %s`,
		strings.Join(keys, ", "), sqltext.Name(key[0]), sqltext.Name(diffKindColumn), stored, listed.SQL,
		tiers.SameKeySQL("stored", "listed", key), tiers.SameRowSQL("stored", "listed", listed.Schema))

	if found.keys, err = serving.Export(ctx, query, c.staging.target(p.diffSchema())); err != nil {
		return found, err
	}
	diffs, err := serving.OpenParts(ctx, found.keys, p.diffSchema(), nil)
	if err != nil {
		return found, err
	}
	defer diffs.Close()
	err = serving.DB().QueryRowContext(ctx, fmt.Sprintf(
		"select count(*) filter (%s = 'deleted'), count(*) filter (%[1]s = 'missing'), count(*) filter (%[1]s = 'changed') from %s",
		sqltext.Name(diffKindColumn), diffs.SQL)).Scan(&found.deleted, &found.missing, &found.changed)
	return found, err
}

func (p *plan) diffSchema() parts.Schema {
	return append(p.Change.Schema.Select(p.Table.Key), parts.Column{Name: diffKindColumn, Type: parts.Type{Kind: parts.Text}})
}

// fetchDifferent reads the rows that are missing or changed.
func (c *cache) fetchDifferent(ctx context.Context, p *plan, found differences) ([]parts.Part, error) {
	diffs, err := c.Engine.OpenParts(ctx, found.keys, p.diffSchema(), nil)
	if err != nil {
		return nil, err
	}
	defer diffs.Close()
	return c.fetchByKeys(ctx, p, fmt.Sprintf("(from %s where %s <> 'deleted')", diffs.SQL, sqltext.Name(diffKindColumn)))
}

// fetchByKeys reads from the source the rows whose keys are in relation.
func (c *cache) fetchByKeys(ctx context.Context, p *plan, relation string) ([]parts.Part, error) {
	key := p.Change.Schema.Select(p.Table.Key)
	texts := make([]string, len(key))
	for i, column := range key {
		texts[i] = engine.TextSQL(sqltext.Name("requested", column.Name), column.Type)
	}
	rows, err := c.Engine.DB().QueryContext(ctx, fmt.Sprintf("select distinct %s from %s as requested", strings.Join(texts, ", "), relation))
	if err != nil {
		return nil, engine.ClassifyError(err)
	}
	defer func() { _ = rows.Close() }()

	var fetched []parts.Part
	tuple, destinations := make([]string, len(key)), make([]any, len(key))
	for i := range tuple {
		destinations[i] = &tuple[i]
	}
	for more := true; more; {
		q := p.BaseQuery
		q.Keys = &sources.Keys{Columns: p.Table.Key}
		for len(q.Keys.Tuples) < keysPerFetch && rows.Next() {
			if err := rows.Scan(destinations...); err != nil {
				return nil, err
			}
			q.Keys.Tuples = append(q.Keys.Tuples, slices.Clone(tuple))
		}
		if more = len(q.Keys.Tuples) == keysPerFetch; len(q.Keys.Tuples) > 0 {
			read, err := c.readToStaging(ctx, p, q)
			if err != nil {
				return nil, err
			}
			fetched = append(fetched, read...)
		}
	}
	return fetched, rows.Err()
}

// scan returns a relation over the stored rows. columns may contain duplicates.
func (c *cache) scan(ctx context.Context, p *plan, columns []string, filter parts.Filter) (*tiers.Snapshot, error) {
	return c.tier.Scan(ctx, p.Table, tiers.Scan{Columns: slices.Compact(slices.Sorted(slices.Values(columns))), Filter: filter})
}

// countStoredRows returns the number of stored rows that match filter.
func (c *cache) countStoredRows(ctx context.Context, p *plan, filter parts.Filter) (rowCount int64, err error) {
	cached, err := c.scan(ctx, p, filter.Columns(), filter)
	if err != nil {
		return 0, err
	}
	defer cached.Close()
	err = c.Engine.DB().QueryRowContext(ctx, fmt.Sprintf("select count(*) from %s as cached where %s", cached.SQL, engine.FilterSQL(filter, p.Change.Base.Schema))).Scan(&rowCount)
	return rowCount, err
}
