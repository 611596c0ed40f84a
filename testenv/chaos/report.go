package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// A counter counts occurrences by key. It is safe for concurrent use.
type counter struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *counter) add(key string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.counts[key]++
}

func (t *counter) count(key string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts[key]
}

func (t *counter) total() (total int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, count := range t.counts {
		total += count
	}
	return total
}

// print lists the most frequent keys.
func (t *counter) print(title string) {
	const maxLines = 25
	fmt.Printf("\n%s: %d\n", title, t.total())
	names := slices.SortedFunc(maps.Keys(t.counts), func(a, b string) int { return cmp.Or(t.counts[b]-t.counts[a], strings.Compare(a, b)) })
	for _, name := range names[:min(len(names), maxLines)] {
		fmt.Printf("  %6d  %s\n", t.counts[name], name)
	}
	if len(names) > maxLines {
		fmt.Printf("          and %d other kinds\n", len(names)-maxLines)
	}
}

var variablePartPattern = regexp.MustCompile(`\b(memory|ssd|iceberg|delta|database)_\w+|s3://\S+|http://\S+|\w*\d[\w.:-]*`)

// normalizeError removes the variable parts of message, such as names, URLs and numbers.
func normalizeError(message string) string {
	message = variablePartPattern.ReplaceAllString(strings.Join(strings.Fields(message), " "), "…")
	return fmt.Sprintf("%.200s", message)
}

// printReport also lists the errors that faults are allowed to cause, so their wording can be
// reviewed.
func (t *chaosRun) printReport() {
	var runs, failures counter
	ended, _ := queryServer(context.Background(), t.Catalog, `select operation, status, coalesce(error, '') from larder_catalog.runs`) // Only for display.
	for _, run := range ended {
		if runs.add(run[0] + " " + run[1]); run[1] == "failed" {
			failures.add(normalizeError(run[2]))
		}
	}
	t.takeovers.print("Takeovers, by timeout")
	t.faults.print("Faults")
	runs.print("Runs")
	failures.print("Runs that failed")
	fmt.Printf("\nTransactions in the source: %d\nResults checked: %d\n", t.writes.Load(), t.reads.total())
	t.readErrors.print("Queries that failed")
	t.violations.print("Violations")
}
