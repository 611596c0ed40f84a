package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/larder-cache/larder/testenv"
	"github.com/larder-cache/larder/testenv/fleet"
)

// A fault is a temporary failure that can be injected into the fleet.
type fault struct {
	kind string
	// target names the affected component. Faults overlap only on different targets.
	target      string
	maxDuration time.Duration
	begin       func()
	end         func() error
}

// maxFreezeDuration limits a random freeze. Most are shorter than every timeout; a targetedFreeze
// is not.
const maxFreezeDuration = 16 * time.Second

// listFaultsByKind returns one slice per kind of fault, with one fault per possible target.
func (t *chaosRun) listFaultsByKind() [][]fault {
	var kinds [][]fault
	for _, role := range []struct {
		name    string
		members []*fleet.Larder
	}{{"a worker", t.Workers}, {"the primary and coordinator", t.Servers[:1]}, {"a replica", t.Servers[1:]}} {
		var kills, freezes []fault
		for _, l := range role.members {
			kills = append(kills, fault{"kill -9 " + role.name, l.Name, 3 * time.Second, func() { t.kill(l) }, func() error { return t.restart(l) }})
			freezes = append(freezes, fault{"freeze " + role.name, l.Name, maxFreezeDuration,
				func() { _ = l.Process().Send(syscall.SIGSTOP) }, // SIGCONT reports the error if the process has exited.
				func() error { return l.Process().Send(syscall.SIGCONT) }})
		}
		kinds = append(kinds, kills, freezes)
	}
	for _, restartFault := range []fault{
		{"restart Temporal", "Temporal", 2 * time.Second, t.Temporal.Kill, t.Temporal.Start},
		{"restart NATS", "NATS", 4 * time.Second, t.NATS.Kill, t.NATS.Start},
		{"restart the catalog", "the catalog", 4 * time.Second, t.Catalog.Crash, t.Catalog.Reopen},
		{"restart the source", "the source", 4 * time.Second, t.Source.Crash, t.Source.Reopen},
	} {
		kinds = append(kinds, []fault{restartFault})
	}
	for _, link := range []fleet.Link{fleet.ToTemporal, fleet.ToNATS, fleet.ToCatalog, fleet.ToSource} {
		var cuts, delays []fault
		for _, l := range t.Larders() {
			relay, target := l.Relays[link], l.Name+" to "+string(link)
			cuts = append(cuts, fault{"cut connections to " + string(link), target, maxFreezeDuration / 2, func() { relay.SetOutage(true) }, resetRelayFunc(relay)})
			delays = append(delays, fault{"slow connections to " + string(link), target, maxFreezeDuration / 2, func() { relay.SetDelay(linkDelay) }, resetRelayFunc(relay)})
		}
		kinds = append(kinds, cuts, delays)
	}
	storage := func(kind string, faults fleet.BucketFaults) []fault {
		return []fault{{kind, "the bucket", maxFreezeDuration / 2, func() { t.Bucket.SetFaults(faults) }, func() error {
			t.Bucket.SetFaults(fleet.BucketFaults{})
			return nil
		}}}
	}
	return append(kinds, storage("storage returns 503", fleet.BucketFaults{RejectRate: 0.7}), storage("storage drops responses", fleet.BucketFaults{DropRate: 0.3}),
		storage("storage is slow", fleet.BucketFaults{Delay: 500 * time.Millisecond}))
}

func resetRelayFunc(relay *testenv.Relay) func() error {
	return func() error {
		relay.SetOutage(false)
		relay.SetDelay(0)
		return nil
	}
}

func (t *chaosRun) kill(l *fleet.Larder) {
	if l.Process().Exited() {
		t.recordViolation("%s exited unexpectedly", l.Name)
	}
	l.Kill()
}

// restart retries like a process supervisor, since startup may fail while a service is down.
func (t *chaosRun) restart(l *fleet.Larder) error {
	return waitUntil(context.Background(), recoveryTimeout, l.Start)
}

// injectFaults injects bursts of overlapping faults. After each burst it waits until runs succeed
// again, so the next burst interrupts active runs. Kinds are drawn from a shuffled list without
// replacement, so all are equally frequent.
func (t *chaosRun) injectFaults(ctx context.Context, r *rand.Rand) error {
	const maxBurstSize = 7
	var pendingKinds [][]fault
	for remaining := *faultCount; remaining > 0 && ctx.Err() == nil; {
		var burst errgroup.Group
		activeTargets := map[string]bool{}
		var deferredKinds [][]fault
		for size := min(remaining, 2+r.IntN(maxBurstSize-1)); len(activeTargets) < size; {
			if len(pendingKinds) == 0 {
				pendingKinds = t.listFaultsByKind()
				r.Shuffle(len(pendingKinds), func(i, j int) { pendingKinds[i], pendingKinds[j] = pendingKinds[j], pendingKinds[i] })
			}
			kind, f := pendingKinds[0], pickRandom(r, pendingKinds[0])
			if pendingKinds = pendingKinds[1:]; activeTargets[f.target] {
				deferredKinds = append(deferredKinds, kind)
				continue
			}
			activeTargets[f.target] = true
			remaining--
			// Squaring fraction favors short durations.
			fraction := r.Float64()
			delay, duration := time.Duration(r.Int64N(int64(2*time.Second))), time.Duration(fraction*fraction*float64(f.maxDuration))
			burst.Go(func() error { return t.injectFault(ctx, f, delay, duration) })
		}
		pendingKinds = append(deferredKinds, pendingKinds...)
		if err := errors.Join(burst.Wait(), t.awaitProgress(ctx)); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (t *chaosRun) injectFault(ctx context.Context, f fault, delay, duration time.Duration) error {
	sleepContext(ctx, delay)
	t.faults.add(f.kind)
	t.logf("%s (%s) for %.1fs", f.kind, f.target, duration.Seconds())
	f.begin()
	sleepContext(ctx, duration)
	if err := f.end(); err != nil {
		return fmt.Errorf("%s did not recover: %w", f.target, err)
	}
	return nil
}

// awaitProgress waits for two runs that start after this call and succeed.
func (t *chaosRun) awaitProgress(ctx context.Context) error {
	recent := fmt.Sprintf(`select from larder_catalog.runs where status = 'succeeded' and operation <> 'maintain' and started_at > %d`, time.Now().UnixMicro())
	return waitUntil(ctx, recoveryTimeout, func() error {
		runs, err := queryServer(ctx, t.Catalog, recent)
		if err == nil && len(runs) < 2 {
			err = fmt.Errorf("%s after the faults had ended, runs still did not succeed", recoveryTimeout)
		}
		return err
	})
}
