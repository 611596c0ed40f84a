package catalog

import (
	"context"
	"time"
)

// TrimHistory deletes the jobs and runs that ended before the given time. It retains the newest
// runsPerCache runs of each cache, the jobs that `after:` and schedules depend on, and everything
// whose event is unpublished.
func (s *RunStore) TrimHistory(ctx context.Context, before time.Time, runsPerCache int) error {
	const batch = 200
	for more := true; more; {
		err := s.writeHistory(ctx, func(tx *transaction) {
			jobs := queryColumn[string](tx, `
				SELECT id FROM job_runs j WHERE finished_at < $1 AND id NOT IN (SELECT id FROM outbox)
				AND (job = '' OR origin = '`+OriginRejected+`' OR EXISTS (SELECT 1 FROM job_runs later WHERE later.job = j.job
					AND later.created_at > j.created_at AND later.status = j.status AND later.origin = j.origin))
				LIMIT $2`, before.UnixMicro(), batch)
			for _, id := range jobs {
				tx.exec(`DELETE FROM step_inputs WHERE input IN (SELECT id FROM steps WHERE job_id = $1)`, id)
				tx.exec(`DELETE FROM steps WHERE job_id = $1`, id)
				tx.exec(`DELETE FROM job_runs WHERE id = $1`, id)
			}
			more = len(jobs) == batch
		})
		if err != nil {
			return err
		}
	}
	reader := s.newAutocommit(ctx)
	for _, dataset := range queryColumn[string](reader, `SELECT dataset FROM runs GROUP BY dataset HAVING count(*) > $1`, runsPerCache) {
		err := s.writeHistory(ctx, func(tx *transaction) {
			tx.exec(`
				DELETE FROM runs WHERE dataset = $1 AND finished_at < $2
				AND seq <= (SELECT seq FROM runs WHERE dataset = $1 ORDER BY seq DESC LIMIT 1 OFFSET $3)
				AND NOT EXISTS (SELECT 1 FROM steps WHERE run_id = runs.id) AND id NOT IN (SELECT id FROM outbox)`,
				dataset, before.UnixMicro(), runsPerCache)
		})
		if err != nil {
			return err
		}
	}
	return reader.err
}
