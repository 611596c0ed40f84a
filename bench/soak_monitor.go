package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	sdk "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"

	"github.com/larder-cache/larder/workflows"
)

// A sample is one measurement of a server's resource usage, in the order of sampleColumns.
type sample []float64

var sampleColumns = []string{"memory, MB", "Go heap, MB", "goroutines", "open files", "workflows", "max history"}

// maxHistoryLength is slightly above the event count at which a workflow continues as new.
const maxHistoryLength = 4500

// collectSamples samples the server for the duration of -soak, or until stopCtx is done.
func (l *larder) collectSamples(stopCtx context.Context, queries *atomic.Int64) (samples []sample) {
	const maxSamples, minSamples, printEvery = 60, 6, 4
	temporal := must(sdk.DialContext(ctx, sdk.Options{
		HostPort: l.Temporal, Namespace: workflows.Namespace, Credentials: sdk.NewAPIKeyStaticCredentials(l.Token),
		ConnectionOptions: sdk.ConnectionOptions{TLSDisabled: true}, Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler)),
	}))
	defer temporal.Close()
	fmt.Printf("  %6s", "time")
	for _, name := range slices.Concat(sampleColumns, []string{"refreshes", "queries"}) {
		fmt.Printf("  %s", name)
	}
	fmt.Println()
	for start := time.Now(); (time.Since(start) < *soakTime || len(samples) < minSamples) && stopCtx.Err() == nil; {
		time.Sleep(*soakTime / maxSamples)
		metrics := l.fetchMetrics()
		running, maxLength := measureHistories(temporal)
		s := sample{
			sumSeries(metrics, "process_resident_memory_bytes") / 1e6, sumSeries(metrics, "go_memstats_heap_inuse_bytes") / 1e6,
			sumSeries(metrics, "go_goroutines"), sumSeries(metrics, "process_open_fds"), running, maxLength,
		}
		if samples = append(samples, s); len(samples)%printEvery == 0 {
			fmt.Printf("  %6s", time.Since(start).Round(time.Second))
			for i, value := range s {
				fmt.Printf("  %*.0f", len(sampleColumns[i]), value)
			}
			fmt.Printf("  %9.0f  %7d\n", sumSeries(metrics, `larder_runs_total{.*"refresh",status="succeeded"}`), queries.Load())
		}
		checkEqual("failed runs", fmt.Sprint(sumSeries(metrics, `larder_runs_total{.*status="failed"}`)), "0")
	}
	return samples
}

func (l *larder) fetchMetrics() string {
	request := must(http.NewRequestWithContext(ctx, http.MethodGet, l.HTTP+"/metrics", nil))
	request.Header.Set("Authorization", "Bearer "+l.Token)
	response := must(http.DefaultClient.Do(request))
	defer func() { _ = response.Body.Close() }()
	return string(must(io.ReadAll(response.Body)))
}

// sumSeries adds up the series that match pattern.
func sumSeries(metrics, pattern string) (total float64) {
	for _, series := range regexp.MustCompile(`(?m)^`+pattern+` (\S+)$`).FindAllStringSubmatch(metrics, -1) {
		total += must(strconv.ParseFloat(series[1], 64))
	}
	return total
}

// measureHistories returns the number of running workflows, including those of schedules, and their
// maximum history length.
func measureHistories(temporal sdk.Client) (running, maxLength float64) {
	for _, query := range []string{"", " and TemporalNamespaceDivision = 'TemporalScheduler'"} {
		listed := must(temporal.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{Query: "ExecutionStatus = 'Running'" + query}))
		for _, found := range listed.GetExecutions() {
			execution := found.GetExecution()
			described := must(temporal.DescribeWorkflowExecution(ctx, execution.GetWorkflowId(), execution.GetRunId()))
			running, maxLength = running+1, max(maxLength, float64(described.GetWorkflowExecutionInfo().GetHistoryLength()))
		}
	}
	return running, maxLength
}

// reportGrowth compares the last third of samples with the middle third. The first is warm-up for
// caches and pools.
func reportGrowth(samples []sample) {
	column := func(samples []sample, i int) (values []float64) {
		for _, s := range samples {
			values = append(values, s[i])
		}
		slices.Sort(values)
		return values
	}
	third := len(samples) / 3
	for i, name := range sampleColumns[:4] {
		middle, last := column(samples[third:2*third], i)[third/2], column(samples[2*third:], i)[third/2]
		reportTarget(last <= 1.1*middle, "%s: median %.0f in the middle third and %.0f in the last; target at most 1.1×", name, middle, last)
	}
	maxLength := slices.Max(column(samples, len(sampleColumns)-1))
	reportTarget(maxLength <= maxHistoryLength, "the maximum history length was %.0f events; target at most %d", maxLength, maxHistoryLength)
}
