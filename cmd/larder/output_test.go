package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/model"
)

func TestProgressShowsRowsRateAndTimeLeft(t *testing.T) {
	now := time.Now()
	startedAt, retryAt := now.Add(-10*time.Second), now.Add(3*time.Second)
	running := func(read, expectedRows int64) model.Run {
		return model.Run{Dataset: "orders", Status: model.Running, StartedAt: &startedAt, Outcome: model.Outcome{RowsRead: read}, RowsExpected: expectedRows}
	}
	for expected, runs := range map[string][]model.Run{
		"j: queued":                 {{Status: model.Queued}},
		"orders  2,000 rows  200/s": {running(2000, 0)},
		"orders  [=====               ] 25%  2,000 rows  200/s  30s left":  {running(2000, 8000)},
		"orders  [=================== ] 99%  9,000 rows  900/s  0s left":   {running(9000, 8000)},
		"1/2 runs  [===============     ] 75%  4,000 rows  400/s  3s left": {running(4000, 8000), {Status: model.Succeeded}},
		"orders: retrying in 3s: no route":                                 {{Dataset: "orders", Status: model.Running, RetryAt: &retryAt, Error: new("no route")}},
	} {
		require.Equal(t, expected, formatProgress(model.JobRun{ID: "j", Runs: runs}, now))
	}
}

func TestTableAlignsWideCharactersAndEscapesControls(t *testing.T) {
	var out strings.Builder
	rows := [][]string{{"東京", "7"}, {"a\n\x1b[2J", "1000"}}
	require.NoError(t, (&table{columns: []column{{name: "city"}, {"n", true}}, rows: rows}).flush(&out))
	require.Equal(t, `city           n
東京           7
a\n\x1b[2J  1000
`, out.String())
}

func TestJobErrorIncludesEachStatusOnce(t *testing.T) {
	run := func(dataset string, status model.Status, reason string) model.Run {
		return model.Run{Operation: model.Refresh, Dataset: dataset, Status: status, Error: &reason}
	}
	err := jobError(model.JobRun{ID: "j", Status: model.Cancelled, Error: new("cancelled"), Runs: []model.Run{
		run("a", model.Cancelled, "cancelled"), run("b", model.Skipped, "skipped because of a"), run("c", model.Cancelled, "out of time"),
	}})
	require.EqualError(t, err, "refresh a: cancelled\nrefresh b: skipped because of a\nrefresh c: cancelled: out of time\nj cancelled")
}

func TestColourPreservesTableAlignment(t *testing.T) {
	var out strings.Builder
	rows := [][]string{{"failed", "failed"}, {"a", "succeeded 1 minute ago"}}
	require.NoError(t, (&table{columns: []column{{name: "JOB"}, {name: "LAST RUN"}}, rows: rows, coloured: true}).flush(&out))
	require.Equal(t, "\x1b[1mJOB\x1b[0m     \x1b[1mLAST RUN\x1b[0m\nfailed  \x1b[31mfailed\x1b[0m\na       \x1b[32msucceeded 1 minute ago\x1b[0m\n", out.String())
}

func TestNoteSharedByManyCachesIsPrintedOnce(t *testing.T) {
	var r noteGroups
	for _, dataset := range []string{"a", "b", "c", "d", "e"} {
		r.add(dataset, "not loaded yet")
	}
	r.add("b", "paused")
	r.add("e", "paused")
	require.Equal(t, []string{"a, b, c and 2 more: not loaded yet", "b: paused", "e: paused"}, r.lines())
}
