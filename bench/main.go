// Bench times larder and its peers in one run and prints the ratios. It uses the frontends of a
// real `larder serve` with default settings.
package main

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/larder-cache/larder/testenv"
)

var (
	rounds    = flag.Int("rounds", 3, "number of times each benchmark case runs")
	scale     = flag.Float64("scale", 1, "the TPC-H scale factor")
	withPeers = flag.Bool("peers", true, "run the peers that need Python or Spark")
	dataDir   = flag.String("data", os.TempDir()+"/larder-bench", "directory in which the source databases persist between runs")

	ctx = context.Background()
)

// workloads is populated by the init function of each workload's file.
var workloads = map[string]func(){}

type program func() int

func (p program) Run() int { return p() }

func main() {
	flag.Parse()
	names := flag.Args()
	available := slices.Sorted(maps.Keys(workloads))
	if len(names) == 0 {
		names = available
	}
	for _, name := range names {
		if workloads[name] == nil {
			fmt.Fprintf(os.Stderr, "no workload %q; choose from %s\n", name, strings.Join(available, ", "))
			os.Exit(2)
		}
	}
	os.Exit(testenv.Run(program(func() (status int) {
		for _, name := range names {
			if err := run(name); err != nil {
				fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
				status = 1
			}
		}
		return status
	})))
}

// A failure is the panic value that aborts a workload: no time is reported for a step that failed
// or returned a wrong result.
type failure struct{ error }

func run(name string) (err error) {
	defer func() {
		switch recovered := recover().(type) {
		case nil:
		case failure:
			err = recovered
		default:
			panic(recovered)
		}
	}()
	fmt.Printf("\n%s (scale %g, %d rounds, %s)\n", name, *scale, *rounds, time.Now().Format(time.DateTime))
	workloads[name]()
	return nil
}

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func checkEqual(label, actual, expected string) {
	if actual != expected {
		check(fmt.Errorf("%s: actual %s, expected %s", label, actual, expected))
	}
}

// createTempDir returns a new directory and the function that removes it.
func createTempDir() (string, func()) {
	dir := must(os.MkdirTemp("", "larder-bench-"))
	return dir, func() { _ = os.RemoveAll(dir) }
}
