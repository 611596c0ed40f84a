package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// Rows that an index scan finds scattered across a table cost one page read each, and the first
// reader after an update also has to prune and write the page. Page ranges cannot parallelize that,
// since an index scan would fetch every page for each range. The server's parallel workers can.
const (
	// parallelWorkersRange is the Chunk.Range that reads all rows with parallel workers.
	parallelWorkersRange = "workers"
	// Workers are used if the first probedRows rows are on at least scatteredPages pages.
	probedRows     = 1000
	scatteredPages = 250
)

// isScattered probes the table, because the planner estimates a day's updates as only a few rows.
func (r *relation) isScattered(ctx context.Context, conn *pgx.Conn) (scattered bool, err error) {
	// A materialized CTE is planned for fetching all rows, but is still read only up to the limit.
	query := fmt.Sprintf("with found as materialized (select ctid from %s) select count(distinct (ctid::text::point)[0]) >= %d from (table found limit %d) as first",
		r.fromSQL(), scatteredPages, probedRows)
	err = conn.QueryRow(ctx, query).Scan(&scattered)
	return scattered, err
}

// withParallelWorkers makes the planner use as many workers for statement as the server allows. The
// planner does not divide page costs among workers, so cpu_tuple_cost is raised instead.
func withParallelWorkers(statement string) string {
	set := func(parallelCost, tupleCost string) string {
		return fmt.Sprintf("set local parallel_setup_cost = %s; set local parallel_tuple_cost = %[1]s; "+
			"set local min_parallel_table_scan_size = %[1]s; set local cpu_tuple_cost = %s", parallelCost, tupleCost)
	}
	return set("0", "1") + "; " + statement + "; " + set("default", "default")
}
