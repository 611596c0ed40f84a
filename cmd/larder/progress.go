package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/larder-cache/larder/model"
)

const (
	redrawInterval = 200 * time.Millisecond
	barWidth       = 20
	eraseLine      = "\r\x1b[K"
)

// A progress is a one-line progress bar for a job on a terminal.
type progress struct{ terminal *os.File }

// newProgress returns nil unless w is a terminal.
func newProgress(w io.Writer) *progress {
	if file := asTerminal(w); file != nil {
		return &progress{file}
	}
	return nil
}

func (p *progress) draw(job model.JobRun) {
	line := []rune(escapeControls(formatProgress(job, time.Now())))
	// A line that wrapped could not be erased.
	if columns, _, err := term.GetSize(int(p.terminal.Fd())); err == nil && columns > 0 {
		line = line[:min(len(line), columns-1)]
	}
	_, _ = p.terminal.WriteString(eraseLine + string(line))
}

func (p *progress) erase() { _, _ = p.terminal.WriteString(eraseLine) }

func formatProgress(job model.JobRun, now time.Time) string {
	var (
		ended     int
		rows      int64
		done      float64 // in runs
		startedAt = now
		running   []model.Run
	)
	for _, run := range job.Runs {
		rows += run.RowsRead
		if run.StartedAt != nil && run.StartedAt.Before(startedAt) {
			startedAt = *run.StartedAt
		}
		switch {
		case run.Status.Ended():
			ended++
			done++
		case run.RetryAt != nil && run.RetryAt.After(now):
			return fmt.Sprintf("%s: retrying in %s: %s", run.Dataset, run.RetryAt.Sub(now).Round(time.Second), orEmpty(run.Error))
		case run.Status == model.Running:
			running = append(running, run)
			if run.RowsExpected > 0 {
				// The estimate may be low, and the commit is still pending.
				done += min(0.99, float64(run.RowsRead)/float64(run.RowsExpected))
			}
		}
	}
	if ended == 0 && len(running) == 0 {
		return job.ID + ": queued"
	}

	fields := []string{fmt.Sprintf("%d/%d runs", ended, len(job.Runs))}
	if len(job.Runs) == 1 {
		fields[0] = job.Runs[0].Dataset
	}
	fraction, elapsed := done/float64(len(job.Runs)), now.Sub(startedAt)
	if fraction > 0 {
		fields = append(fields, fmt.Sprintf("[%-*s] %2.0f%%", barWidth, strings.Repeat("=", int(fraction*barWidth)), 100*fraction))
	}
	fields = append(fields, formatCount(rows, "row"))
	if rows > 0 && elapsed > 0 {
		fields = append(fields, formatNumber(int64(float64(rows)/elapsed.Seconds()))+"/s")
	}
	if fraction > 0 {
		remaining := time.Duration(float64(elapsed) * (1 - fraction) / fraction)
		fields = append(fields, remaining.Round(time.Second).String()+" left")
	}
	return strings.Join(fields, "  ")
}
