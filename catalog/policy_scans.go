package catalog

import (
	"context"
	"time"

	"github.com/larder-cache/larder/model"
)

// AddScans adds to the scan counts of the policy for one table type. It returns the total usage of
// the scanned tables whose count has reached threshold, regardless of their type.
func (s *UsageStore) AddScans(ctx context.Context, policy model.TableType, threshold int64, scanned []TableUsage) (due []TableUsage, err error) {
	err = s.writeHistory(ctx, func(tx *transaction) {
		due = nil
		for _, table := range scanned {
			scans := queryValue[int64](tx, `INSERT INTO policy_scans AS p VALUES ($1, $2, $3, 0) ON CONFLICT (table_type, dataset)
				DO UPDATE SET scans = p.scans + excluded.scans WHERE p.held_until <= $4 RETURNING scans`,
				string(policy), table.Dataset, table.Count, tx.now)
			if scans >= threshold {
				due = append(due, queryRows(tx, tableUsageFields, `SELECT dataset, times, joined, aggregated FROM table_statistics WHERE dataset = $1`, table.Dataset)...)
			}
		}
	})
	return due, err
}

// ResetScans zeroes the scan counts of datasets under policies, and suspends counting for cooldown.
func (s *UsageStore) ResetScans(ctx context.Context, policies []model.TableType, datasets []string, cooldown time.Duration) error {
	return s.writeHistory(ctx, func(tx *transaction) {
		for _, policy := range policies {
			for _, dataset := range datasets {
				tx.exec(`INSERT INTO policy_scans VALUES ($1, $2, 0, $3) ON CONFLICT (table_type, dataset)
					DO UPDATE SET scans = 0, held_until = excluded.held_until`, string(policy), dataset, tx.now+cooldown.Microseconds())
			}
		}
	})
}

// DeleteScans deletes all scan counts of policy, so that counting restarts immediately.
func (s *UsageStore) DeleteScans(ctx context.Context, policy model.TableType) error {
	return s.writeHistory(ctx, func(tx *transaction) { tx.exec(`DELETE FROM policy_scans WHERE table_type = $1`, string(policy)) })
}

func (tx *transaction) deleteUnusedScanCounts() {
	tx.exec(`DELETE FROM policy_scans WHERE held_until <= $1 AND dataset NOT IN (SELECT dataset FROM table_statistics)`, tx.now)
}
