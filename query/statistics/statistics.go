// Package statistics counts queries without their literals, and the tables that they read. It holds
// the counts in memory only until they are flushed to the catalog.
package statistics

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/query/translate"
)

// The capacity of a Recorder. Beyond it, tables are still counted.
const (
	maxQueries        = 2 * catalog.MaxQueriesPerUser
	maxTablesPerQuery = 100
)

// A Recorder is safe for concurrent use. Its zero value is ready.
type Recorder struct {
	mu      sync.Mutex
	queries map[key]*catalog.QueryUsage
	perUser map[string]int
	// overflowReads counts the reads that exceed the capacity of queries or of its entries.
	overflowReads map[string]int64
}

type key struct {
	user string
	hash uint64
}

// Count counts a query that was served, and the datasets that it read. It does not allocate for a
// query that it has seen since the last Take.
func (r *Recorder) Count(user, sql string, datasets []string) {
	k := key{user, hashQuery(sql)}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.queries[k] == nil && r.hasCapacity(user) {
		r.mu.Unlock()
		described := newQueryUse(k, sql)
		r.mu.Lock()
		r.addQuery(k, described)
	}
	use := r.queries[k]
	if use != nil {
		use.Count++
	}
	for _, dataset := range datasets {
		if use == nil || !countTable(use, dataset) {
			if r.overflowReads == nil {
				r.overflowReads = map[string]int64{}
			}
			r.overflowReads[dataset]++
		}
	}
}

func (r *Recorder) hasCapacity(user string) bool {
	return len(r.queries) < maxQueries && r.perUser[user] < catalog.MaxQueriesPerUser
}

func (r *Recorder) addQuery(k key, use *catalog.QueryUsage) {
	if r.queries == nil {
		r.queries, r.perUser = map[key]*catalog.QueryUsage{}, map[string]int{}
	}
	if r.queries[k] == nil && r.hasCapacity(k.user) {
		r.queries[k] = use
		r.perUser[k.user]++
	}
}

func newQueryUse(k key, sql string) *catalog.QueryUsage {
	use := &catalog.QueryUsage{User: k.user, Hash: fmt.Sprintf("%016x", k.hash), Text: redactQuery(sql)}
	if statement, err := translate.Parse(sql); err == nil {
		use.Join, use.Aggregation = statement.Traits()
	}
	return use
}

// countTable returns false if dataset is new and use already has maxTablesPerQuery tables.
func countTable(use *catalog.QueryUsage, dataset string) bool {
	for i := range use.Tables {
		if use.Tables[i].Dataset == dataset {
			use.Tables[i].Count++
			return true
		}
	}
	if len(use.Tables) == maxTablesPerQuery {
		return false
	}
	use.Tables = append(use.Tables, catalog.TableUsage{Dataset: dataset, Count: 1})
	return true
}

// Take returns what was counted since the last call, by query and by table.
func (r *Recorder) Take() (queries []catalog.QueryUsage, tables []catalog.TableUsage) {
	r.mu.Lock()
	taken, overflowReads := r.queries, r.overflowReads
	r.queries, r.perUser, r.overflowReads = nil, nil, nil
	r.mu.Unlock()

	totals := map[string]catalog.TableUsage{}
	for dataset, count := range overflowReads {
		totals[dataset] = catalog.TableUsage{Dataset: dataset, Count: count}
	}
	for _, query := range taken {
		queries = append(queries, *query)
		for _, table := range query.Tables {
			total := totals[table.Dataset]
			total.Dataset, total.Count = table.Dataset, total.Count+table.Count
			if query.Join {
				total.Joined += table.Count
			}
			if query.Aggregation {
				total.Aggregated += table.Count
			}
			totals[table.Dataset] = total
		}
	}
	return queries, slices.Collect(maps.Values(totals))
}
