// Command chaos injects seeded faults into a fleet while its source changes and readers run
// queries, and then checks for inconsistent reads, lost data and leaked resources.
package main

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/larder-cache/larder/testenv"
	"github.com/larder-cache/larder/testenv/fleet"
)

var (
	faultCount = flag.Int("faults", 200, "number of random faults to inject, after the targeted freezes")
	seed       = flag.Uint64("seed", 1, "random seed for the faults, their order and their durations")
	retainData = flag.Bool("keep", false, "retain the fleet's logs and data; a failed run always retains them")
)

const (
	// recoveryTimeout is the maximum time that the fleet may take to recover from any fault.
	recoveryTimeout = 3 * time.Minute
	pollInterval    = 200 * time.Millisecond
	// faultsPerFreezeRound scales the number of targeted freezes with -faults.
	faultsPerFreezeRound = 50
	// versionRetention is short, so that garbage collection runs during fault injection.
	versionRetention = 10 * time.Second
)

// A chaosRun holds the state of one execution of this command.
type chaosRun struct {
	*fleet.Fleet
	caches    []cache
	startedAt time.Time

	violations, faults, readErrors counter
	takeovers                      counter // by timeout
	reads                          counter // successful queries, by cache
	writes, requestSequence        atomic.Int64
	cancelsEnabled                 atomic.Bool
	accepted                       sync.Map // IDs of the jobs that a frontend accepted
}

func main() {
	flag.Parse()
	testenv.RunProgram(run)
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	t := &chaosRun{caches: allCaches(), startedAt: time.Now()}
	var err error
	t.Fleet, err = fleet.Start(fleet.Config{
		YAML: buildDefinitions(t.caches), Seed: schemaSQL, Storage: "keep_versions: " + versionRetention.String(),
		Workers: 2, Replicas: 1, Relayed: true, Env: []string{"LARDER_LOG_LEVEL=info"},
	})
	if err != nil {
		return err
	}
	t.logf("seed %d, %d caches, in %s", *seed, len(t.caches), t.Dir)
	if err := t.run(ctx); err != nil {
		t.violations.add(err.Error())
	}
	t.printReport()
	if t.violations.total() > 0 {
		t.Stop()
		return fmt.Errorf("FAILED with seed %d; the logs and the data are in %s", *seed, t.Dir)
	}
	if t.Stop(); !*retainData {
		t.Close()
	}
	t.logf("passed")
	return nil
}

func (t *chaosRun) run(ctx context.Context) error {
	if err := t.loadCaches(ctx); err != nil {
		return fmt.Errorf("before any fault: %w", err)
	}
	workloadCtx, stopWorkload := context.WithCancel(ctx)
	var clients sync.WaitGroup
	clients.Go(func() { t.runWriter(workloadCtx, newRandom(1)) })
	for i := range 4 {
		clients.Go(func() { t.runReader(workloadCtx, t.Servers[i%len(t.Servers)], newRandom(10+i)) })
		clients.Go(func() { t.submitRequests(workloadCtx, newRandom(20+i)) })
	}
	err := t.injectTargetedFreezes(ctx, newRandom(2), max(1, *faultCount/faultsPerFreezeRound))
	if err == nil {
		t.cancelsEnabled.Store(true) // Until now, every interrupted run had to succeed.
		err = t.injectFaults(ctx, newRandom(0))
	}
	stopWorkload()
	clients.Wait()
	if err != nil {
		return err
	}
	for _, check := range []struct {
		description string
		run         func(context.Context) error
	}{
		{"every request has ended", t.checkRequests},
		{"every cache equals its source", t.checkCaches},
		{"maintenance leaves only the files in use", t.checkFiles},
		{"dropping the caches leaves nothing", t.checkDrops},
		{"every run and job has its event", t.checkEvents},
		{"no lock, transaction or workflow is left", t.checkLocks},
		{"no process has crashed or logged a password", t.checkProcesses},
		{"no lease is left", t.checkLeases},
	} {
		if err := check.run(ctx); err != nil {
			t.violations.add(fmt.Sprintf("check %q failed: %v", check.description, err))
		} else {
			t.logf("%s", check.description)
		}
	}
	return nil
}

// newRandom returns an independent generator for each stream, so timing affects no random choice.
func newRandom(stream int) *rand.Rand { return rand.New(rand.NewPCG(*seed, uint64(stream))) }

func pickRandom[T any](r *rand.Rand, choices []T) T { return choices[r.IntN(len(choices))] }

func (t *chaosRun) logf(format string, args ...any) {
	fmt.Printf("%s %4.0fs  %s\n", time.Now().Format(time.TimeOnly), time.Since(t.startedAt).Seconds(), fmt.Sprintf(format, args...))
}

// sleepContext sleeps for duration or until ctx is done, and reports whether ctx is still active.
func sleepContext(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
	return ctx.Err() == nil
}

// waitUntil polls check until it returns nil. After timeout it returns the last error.
func waitUntil(ctx context.Context, timeout time.Duration, check func() error) error {
	for deadline := time.Now().Add(timeout); ; {
		if err := check(); err == nil || time.Now().After(deadline) || !sleepContext(ctx, pollInterval) {
			return err
		}
	}
}
