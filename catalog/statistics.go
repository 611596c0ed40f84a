package catalog

import (
	"context"
	"time"
)

// A UsageStore stores query statistics, and the scan counts of cache policies.
type UsageStore struct{ *database }

// The limits of the statistics. The least recently used entries are evicted first.
const (
	MaxQueriesPerUser   = 1000
	maxTables           = 10_000
	statisticsRetention = 30 * 24 * time.Hour
)

// A QueryUsage counts one user's queries that differ only in their literals.
type QueryUsage struct {
	User        string // empty for the owner
	Hash, Text  string
	Join        bool
	Aggregation bool
	Count       int64
	LastAt      *time.Time
	Tables      []TableUsage
}

// A TableUsage counts the queries that read a dataset, and the joins and aggregations among them.
type TableUsage struct {
	Dataset                   string
	Count, Joined, Aggregated int64
}

// AddStatistics increments the stored counts. Every process of a fleet calls it.
func (s *UsageStore) AddStatistics(ctx context.Context, queries []QueryUsage, tables []TableUsage) error {
	return s.writeHistory(ctx, func(tx *transaction) {
		users := map[string]bool{}
		for _, query := range queries {
			users[query.User] = true
			tx.addQuery(query)
		}
		for user := range users {
			tx.exec(`DELETE FROM query_statistics WHERE user_name = $1 AND hash NOT IN (
				SELECT hash FROM query_statistics WHERE user_name = $1 ORDER BY last_at DESC, times DESC LIMIT $2)`, user, MaxQueriesPerUser)
		}
		for _, table := range tables {
			tx.exec(`INSERT INTO table_statistics AS t VALUES ($1, $2, $3, $4, $5) ON CONFLICT (dataset) DO UPDATE SET
				times = t.times + excluded.times, joined = t.joined + excluded.joined,
				aggregated = t.aggregated + excluded.aggregated, last_at = excluded.last_at`,
				table.Dataset, table.Count, table.Joined, table.Aggregated, tx.now)
		}
		if queryValue[int](tx, `SELECT count(*) FROM table_statistics`) > maxTables {
			tx.exec(`DELETE FROM table_statistics WHERE dataset NOT IN (SELECT dataset FROM table_statistics ORDER BY last_at DESC LIMIT $1)`, maxTables)
			tx.deleteUnusedScanCounts()
		}
	})
}

func (tx *transaction) addQuery(q QueryUsage) {
	tx.exec(`INSERT INTO query_statistics AS q VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (user_name, hash)
		DO UPDATE SET times = q.times + excluded.times, last_at = excluded.last_at`,
		q.User, q.Hash, q.Text, q.Join, q.Aggregation, q.Count, tx.now)
	for _, table := range q.Tables {
		tx.exec(`INSERT INTO query_tables AS t VALUES ($1, $2, $3, $4) ON CONFLICT (user_name, hash, dataset)
			DO UPDATE SET times = t.times + excluded.times`, q.User, q.Hash, table.Dataset, table.Count)
	}
}

// TrimStatistics deletes the queries and tables unused for statisticsRetention.
func (s *UsageStore) TrimStatistics(ctx context.Context) error {
	return s.writeHistory(ctx, func(tx *transaction) {
		before := tx.now - statisticsRetention.Microseconds()
		tx.exec(`DELETE FROM query_statistics WHERE last_at < $1`, before)
		tx.exec(`DELETE FROM table_statistics WHERE last_at < $1`, before)
		tx.deleteUnusedScanCounts()
	})
}

// DeleteStatistics deletes all counts, including the policies' scan counts.
func (s *UsageStore) DeleteStatistics(ctx context.Context) (queries int64, err error) {
	err = s.writeHistory(ctx, func(tx *transaction) {
		queries = tx.exec(`DELETE FROM query_statistics`)
		tx.exec(`DELETE FROM table_statistics`)
		tx.deleteUnusedScanCounts()
	})
	return queries, err
}

// QueryStatistics returns the queries of user, most frequent first and without their tables. An
// empty user is the owner, who gets all users' queries.
func (s *UsageStore) QueryStatistics(ctx context.Context, user string) ([]QueryUsage, error) {
	tx := s.newAutocommit(ctx)
	fields := func(q *QueryUsage) []any {
		return []any{&q.User, &q.Hash, &q.Text, &q.Join, &q.Aggregation, &q.Count, timeColumn{&q.LastAt}}
	}
	queries := queryRows(tx, fields, `SELECT user_name, hash, query, is_join, is_aggregation, times, last_at FROM query_statistics
		WHERE $1 IN ('', user_name) ORDER BY times DESC, hash, user_name`, user)
	return queries, tx.err
}

// QueryTables returns the read count per dataset of the query with the given hash, if
// QueryStatistics lists it for user. Otherwise it returns ErrNotFound.
func (s *UsageStore) QueryTables(ctx context.Context, user, hash string) (map[string]int64, error) {
	tx, readCounts := s.newAutocommit(ctx), map[string]int64{}
	exists := queryValue[int](tx, `SELECT count(*) FROM query_statistics WHERE hash = $2 AND $1 IN ('', user_name)`, user, hash) > 0
	if tx.err == nil && !exists {
		return nil, ErrNotFound
	}
	fields := func(t *TableUsage) []any { return []any{&t.Dataset, &t.Count} }
	for _, table := range queryRows(tx, fields, `SELECT dataset, times FROM query_tables WHERE hash = $2 AND $1 IN ('', user_name)`, user, hash) {
		readCounts[table.Dataset] += table.Count
	}
	return readCounts, tx.err
}

func tableUsageFields(t *TableUsage) []any {
	return []any{&t.Dataset, &t.Count, &t.Joined, &t.Aggregated}
}

// TableStatistics returns the usage of every dataset, most used first.
func (s *UsageStore) TableStatistics(ctx context.Context) ([]TableUsage, error) {
	tx := s.newAutocommit(ctx)
	tables := queryRows(tx, tableUsageFields, `SELECT dataset, times, joined, aggregated FROM table_statistics ORDER BY times DESC, dataset`)
	return tables, tx.err
}
