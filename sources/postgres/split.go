package postgres

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"sort"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
)

// A filter that selects at least 1/wideFilterDivisor of the rows is read in page ranges, even if it
// has an index.
const wideFilterDivisor = 5

// Split opens a snapshot, and divides a table that would be scanned into page ranges.
func (s *Source) Split(ctx context.Context, q sources.Query, maxChunks int) (*sources.Snapshot, error) {
	snapshot := &sources.Snapshot{ID: q.AsOf, Close: func() {}}
	var ranges []string
	plan := func(ctx context.Context, conn *pgx.Conn, r *relation) (err error) {
		if err := stateOf(conn).advanceMark(q.Progress); err != nil { // A shared snapshot began without the mark.
			return err
		}
		ranges, err = r.planChunks(ctx, conn, maxChunks, snapshot)
		return err
	}
	if q.AsOf != "" {
		if err := s.withRelation(ctx, q, plan); err != nil {
			return nil, err
		}
	} else {
		owner, err := s.openSnapshot(ctx, false, q.Progress, func(conn *pgx.Conn) ([]*relation, error) {
			r, err := resolveRelation(ctx, conn, q)
			if err != nil {
				return nil, err
			}
			return []*relation{r}, plan(ctx, conn, r)
		})
		if err != nil {
			return nil, err
		}
		snapshot.ID, snapshot.Lost, snapshot.Close = owner.id, owner.lost, owner.close
	}
	for _, pages := range ranges {
		snapshot.Chunks = append(snapshot.Chunks, sources.Chunk{Query: q, Snapshot: snapshot.ID, Range: pages})
	}
	return snapshot, nil
}

// OpenSharedSnapshot opens one snapshot for all of queries. An invalid query fails when it is read.
func (s *Source) OpenSharedSnapshot(ctx context.Context, queries []sources.Query) (*sources.Snapshot, error) {
	var mark *sources.ProgressMark
	if len(queries) > 0 {
		mark = queries[0].Progress
	}
	owner, err := s.openSnapshot(ctx, true, mark, func(conn *pgx.Conn) (locked []*relation, _ error) {
		for _, q := range queries {
			r, err := lockIfValid(ctx, conn, q)
			if err != nil {
				return nil, err
			}
			if r != nil {
				locked = append(locked, r)
			}
		}
		return locked, nil
	})
	if err != nil {
		return nil, err
	}
	return &sources.Snapshot{ID: owner.id, Rows: -1, Lost: owner.lost, Close: owner.close}, nil
}

func lockIfValid(ctx context.Context, conn *pgx.Conn, q sources.Query) (*relation, error) {
	if _, err := conn.Exec(ctx, "savepoint locking"); err != nil {
		return nil, err
	}
	r, err := resolveRelation(ctx, conn, q)
	if err == nil {
		_, err = r.lockTables(ctx, conn)
	}
	if err == nil {
		_, err = conn.Exec(ctx, "release locking")
	} else if fault.IsPermanent(Classify(err)) {
		r = nil
		_, err = conn.Exec(ctx, "rollback to locking; release locking")
	}
	return r, err
}

// planChunks sets snapshot.Schema and snapshot.Rows, and returns the range of each chunk.
func (r *relation) planChunks(ctx context.Context, conn *pgx.Conn, maxChunks int, snapshot *sources.Snapshot) ([]string, error) {
	q := r.query
	plan, err := r.lockTables(ctx, conn)
	if err != nil {
		return nil, err
	}
	snapshot.Rows = plan.rows
	if snapshot.Schema, err = r.resolveDecimals(ctx, conn); err != nil {
		return nil, err
	}
	// Reading a few columns from an index is still a read of every row.
	hasSeqScan := plan.hasSeqScan || q.Filter.IsZero() && q.Where == ""
	if maxChunks < 2 || !r.isTable || q.Limit > 0 || q.Keys != nil || plan.hasCustomScan {
		return []string{""}, nil
	}
	stored, err := r.queryStorageStats(ctx, conn)
	switch {
	case err != nil || !stored.supportsPageRanges || !stored.canSelectCTID:
	case hasSeqScan || plan.rows >= stored.rows/wideFilterDivisor:
		return splitPages(stored.pages, maxChunks), nil
	case q.Where == "": // A mapping's filter may contain joins, whose plans should not be altered.
		if scattered, err := r.isScattered(ctx, conn); scattered || err != nil {
			return []string{parallelWorkersRange}, err
		}
	}
	return []string{""}, err
}

// A planSummary holds the properties of a query plan that determine its chunks.
type planSummary struct {
	rows       int64 // an estimate
	hasSeqScan bool
	// hasCustomScan is set if an extension produces the rows, as for TimescaleDB's compressed chunks
	// and Citus's shards, which have no usable ctid.
	hasCustomScan bool
}

// customScanProvider matches the extension's name for a custom node of a JSON plan.
var customScanProvider = regexp.MustCompile(`"Custom Plan Provider": "([^"]*)"`)

// lockTables plans the query, which locks every table that it reads.
func (r *relation) lockTables(ctx context.Context, conn *pgx.Conn) (planSummary, error) {
	result := conn.PgConn().ExecParams(ctx, "explain (format json) "+r.nativeSelectSQL(), nil, nil, nil, nil).Read()
	if result.Err != nil {
		return planSummary{}, result.Err
	}
	var plans [1]struct {
		Plan struct {
			Rows float64 `json:"Plan Rows"`
		}
	}
	text := result.Rows[0][0]
	err := json.Unmarshal(text, &plans)
	return planSummary{
		rows:       int64(plans[0].Plan.Rows),
		hasSeqScan: bytes.Contains(text, []byte(`"Seq Scan"`)),
		// ChunkAppend and ConstraintAwareAppend only concatenate ordinary scans.
		hasCustomScan: slices.ContainsFunc(customScanProvider.FindAllSubmatch(text, -1), func(match [][]byte) bool { return !bytes.HasSuffix(match[1], []byte("Append")) }),
	}, err
}

// splitPages returns up to maxChunks ranges with about equal page counts. A range covers the same
// page numbers in every partition.
func splitPages(pages []int64, maxChunks int) []string {
	countPagesBelow := func(page int) (count int64) {
		for _, n := range pages {
			count += min(n, int64(page))
		}
		return count
	}
	maxPages := int(slices.Max(pages))
	var ranges []string
	start := 0
	for i := 1; i < maxChunks; i++ {
		targetPages := countPagesBelow(maxPages) * int64(i) / int64(maxChunks)
		if end := sort.Search(maxPages, func(page int) bool { return countPagesBelow(page) >= targetPages }); end > start && end < maxPages {
			ranges, start = append(ranges, fmt.Sprintf("ctid >= '(%d,0)' and ctid < '(%d,0)'", start, end)), end
		}
	}
	if start == 0 {
		return []string{""}
	}
	// The last range has no upper bound: the table may have grown since pages was read.
	return append(ranges, fmt.Sprintf("ctid >= '(%d,0)'", start))
}

// resolveDecimals reads the values of each unconstrained numeric to determine its precision and
// scale.
func (r *relation) resolveDecimals(ctx context.Context, conn *pgx.Conn) (parts.Schema, error) {
	schema := slices.Clone(r.schema)
	var probes []string
	var digits []any
	for i, c := range schema {
		if c.Type.Kind == parts.Decimal && c.Type.Precision == 0 {
			// NaN and infinity have no scale. Read rejects them.
			probes = append(probes, fmt.Sprintf("coalesce(length(ltrim(trunc(max(abs(%s)) filter (where scale(%[1]s) >= 0))::text, '0')), 0), coalesce(max(min_scale(%[1]s)), 0)", sqltext.Name(c.Name)))
			digits = append(digits, &schema[i].Type.Precision, &schema[i].Type.Scale)
		}
	}
	if len(probes) == 0 {
		return schema, nil
	}
	query := "select " + strings.Join(probes, ", ") + " from (" + r.nativeSelectSQL() + ") as probed"
	if err := conn.QueryRow(ctx, query).Scan(digits...); err != nil {
		return nil, err
	}
	for i, c := range r.schema {
		if t := &schema[i].Type; c.Type.Kind == parts.Decimal && c.Type.Precision == 0 {
			integerDigits := t.Precision
			if t.Precision = max(integerDigits+t.Scale, 1); t.Precision > parts.MaxPrecision {
				return nil, fault.Permanentf("column %q: its values need %d digits before the point and %d after, and a decimal holds %d; round it, or cast it to text or double precision in the mapping",
					c.Name, integerDigits, t.Scale, parts.MaxPrecision)
			}
		}
	}
	return schema, nil
}
