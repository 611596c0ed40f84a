package main

import (
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
)

// A benchmarkCase is one implementation of a workload. Only run is timed.
type benchmarkCase struct {
	name    string
	prepare func()
	run     func()
	verify  func()
	server  *larder // process whose CPU time and memory are reported

	wall, cpu []time.Duration
}

// runBenchmark runs every case once per round, interleaved, and prints the medians.
func runBenchmark(cases ...*benchmarkCase) {
	for range *rounds {
		for _, c := range cases {
			c.runOnce()
		}
	}
	for _, c := range cases {
		fmt.Printf("  %-38s %9s  (%s to %s)", c.name, formatDuration(median(c.wall)), formatDuration(slices.Min(c.wall)), formatDuration(slices.Max(c.wall)))
		if c.server != nil {
			fmt.Printf("  CPU %s, peak %s", formatDuration(median(c.cpu)), humanize.Bytes(c.server.peakMemory()))
		}
		fmt.Println()
	}
}

func (c *benchmarkCase) runOnce() {
	if c.prepare != nil {
		c.prepare()
	}
	syscall.Sync() // Flush dirty pages, so no case is charged for the writes of another.
	cpu, start := c.server.cpuTime(), time.Now()
	c.run()
	c.wall, c.cpu = append(c.wall, time.Since(start)), append(c.cpu, c.server.cpuTime()-cpu)
	if c.verify != nil {
		c.verify()
	}
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

func formatDuration(d time.Duration) string {
	if d < time.Second {
		return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
	}
	return fmt.Sprintf("%.2f s", d.Seconds())
}

func (c *benchmarkCase) timeRatio(other *benchmarkCase) float64 {
	return median(c.wall).Seconds() / median(other.wall).Seconds()
}

// reportMaxRatio prints the ratio of c's time to baseline's, and whether it is at most limit.
func (c *benchmarkCase) reportMaxRatio(limit float64, baseline *benchmarkCase) {
	ratio := c.timeRatio(baseline)
	reportTarget(ratio <= limit, "%s takes %.2f× the time of %s; target at most %g×", c.name, ratio, baseline.name, limit)
}

// reportMinSpeedup prints the speedup of c over peer, and whether it is at least minSpeedup.
func (c *benchmarkCase) reportMinSpeedup(minSpeedup float64, peer *benchmarkCase) {
	ratio := peer.timeRatio(c)
	reportTarget(ratio >= minSpeedup, "%s is %.2f× as fast as %s; target at least %g×", c.name, ratio, peer.name, minSpeedup)
}

func reportTarget(met bool, format string, args ...any) {
	fmt.Printf("  %-7s%s\n", map[bool]string{true: "met", false: "MISSED"}[met], fmt.Sprintf(format, args...))
}
