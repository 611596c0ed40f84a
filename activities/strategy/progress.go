package strategy

import "sync/atomic"

// A Progress counts the rows that a step has read. It is safe for concurrent use.
type Progress struct {
	rows, expectedRows atomic.Int64
	parent             *Progress // the run's counter, if its snapshot is open in this process
}

// Rows returns the number of rows read so far.
func (progress *Progress) Rows() int64 { return progress.rows.Load() }

// ExpectedRows returns an estimate of the final value of Rows, or 0 if there is none.
func (progress *Progress) ExpectedRows() int64 { return progress.expectedRows.Load() }

// setExpectedRows treats a negative estimate as unknown.
func (progress *Progress) setExpectedRows(rows int64) { progress.expectedRows.Store(max(rows, 0)) }

func (progress *Progress) add(rows int64) {
	for ; progress != nil; progress = progress.parent {
		progress.rows.Add(rows)
	}
}
