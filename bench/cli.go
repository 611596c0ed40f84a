package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/larder-cache/larder/server/httpapi"
	"github.com/larder-cache/larder/testenv"
)

func init() { workloads["cli"] = benchmarkCLI }

// cliRoundMultiplier multiplies -rounds for this workload, since each command is very short.
const cliRoundMultiplier = 7

// benchmarkCLI times whole commands against a running server, from process start to exit.
func benchmarkCLI() {
	defer func(before int) { *rounds = before }(*rounds)
	*rounds *= cliRoundMultiplier

	// Debian's psql is a Perl script that picks a version and starts it.
	server := must(testenv.PostgresProgram.Find())
	psql := newCommandCase("psql", "1\n", "", must(exec.LookPath("psql")), "-XAt", postgres().url, "-c", "select 1")
	bare := newCommandCase("psql with no wrapper", "1\n", "", filepath.Join(filepath.Dir(server), "psql"), "-XAt", postgres().url, "-c", "select 1")
	for _, count := range []int{1, max(2, int(1000*min(*scale, 1)))} {
		fmt.Printf("  with %d cached\n", count)
		l := newSmallTablesCase(count).server
		l.refresh(httpapi.RefreshOptions{})
		start := l.newCommandCase("larder ", "--version")
		status, sql := l.newCommandCase("small_1 ", "status"), l.newCommandCase("6312.50", "sql", "select sum(amount) from small_1")
		runBenchmark(psql.resetTimings(), bare.resetTimings(), start, status, sql,
			l.newCommandCase("succeeded", "runs"), l.newCommandCase("no changes", "plan"), l.newCommandCase("no changes", "apply"))
		l.stop()
		for _, c := range []*benchmarkCase{status, sql} {
			c.reportMaxRatio(3, psql)
			fmt.Printf("         %.1f× that of %s; %s more than the binary's start\n",
				c.timeRatio(bare), bare.name, formatDuration(max(0, median(c.wall)-median(start.wall))))
		}
	}
}

// newCommandCase returns a case that runs program, whose output must contain expected.
func newCommandCase(name, expected, dir, program string, args ...string) *benchmarkCase {
	var output []byte
	return &benchmarkCase{name: name,
		run: func() {
			process := exec.Command(program, args...)
			process.Dir, process.Stderr = dir, os.Stderr
			output = must(process.Output())
		},
		verify: func() {
			if !strings.Contains(string(output), expected) {
				check(fmt.Errorf("output of %s does not contain %q: %.200s", name, expected, output))
			}
		},
	}
}

func (l *larder) newCommandCase(expected string, args ...string) *benchmarkCase {
	c := newCommandCase("larder "+args[0], expected, l.dir, must(testenv.LarderBinary()), args...)
	c.server = l
	return c
}

// resetTimings discards the measurements of an earlier runBenchmark call.
func (c *benchmarkCase) resetTimings() *benchmarkCase {
	c.wall, c.cpu = nil, nil
	return c
}
