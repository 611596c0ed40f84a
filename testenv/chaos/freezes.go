package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"syscall"
	"time"

	sdk "go.temporal.io/sdk/client"

	"github.com/larder-cache/larder/testenv/fleet"
)

const (
	// linkDelay prolongs an activity or a transaction, so that a freeze can interrupt it.
	linkDelay = 300 * time.Millisecond
	// inFlightDelay lets the requests that a process sent before it was frozen arrive.
	inFlightDelay = time.Second
)

// A takeover is the transfer of some work from a frozen process to another, after a timeout.
type takeover struct {
	timeout string
	// findWork returns an error unless l holds such work. Otherwise it returns a check that
	// succeeds once the timeout has expired and another process has taken over.
	findWork func(ctx context.Context, l *fleet.Larder) (check func() error, err error)
}

// A targetedFreeze suspends a process that holds the work of every takeover, and lasts until they
// have all been observed.
type targetedFreeze struct {
	candidates []*fleet.Larder
	// delayedLink is the candidates' link that is slowed until one of them is frozen.
	delayedLink fleet.Link
	takeovers   []takeover
}

// injectTargetedFreezes makes every timeout expire, roundCount times.
func (t *chaosRun) injectTargetedFreezes(ctx context.Context, r *rand.Rand, roundCount int) error {
	temporal, err := fleet.DialTemporal(ctx, t.Temporal.Addr)
	if err != nil {
		return err
	}
	defer temporal.Close()
	if err := t.Catalog.Exec(leaseAuditSQL); err != nil {
		return fmt.Errorf("installing the lease audit trigger: %w", err)
	}
	for range roundCount {
		for _, f := range t.listTargetedFreezes(temporal, r) {
			if err := t.freezeUntilTakeover(ctx, f); err != nil {
				return err
			}
			if err := t.awaitProgress(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *chaosRun) listTargetedFreezes(temporal sdk.Client, r *rand.Rand) []targetedFreeze {
	histories := historyObserver{temporal, t.Catalog}
	return []targetedFreeze{
		{t.Workers, fleet.ToSource, []takeover{
			{"activity heartbeat", histories.findActivity},
			{"catalog lease", t.findSourceLease},
		}},
		{[]*fleet.Larder{pickRandom(r, t.Workers)}, fleet.ToCatalog, []takeover{{"idle transaction", t.findIdleTransaction}}},
		{t.Servers, fleet.ToTemporal, []takeover{
			{"background services' lock", t.findBackgroundLock},
			{"workflow task", histories.findWorkflowTask},
		}},
	}
}

func (t *chaosRun) freezeUntilTakeover(ctx context.Context, f targetedFreeze) (err error) {
	target, checks, err := f.freezeCandidate(ctx)
	if err != nil {
		return fmt.Errorf("no process could be frozen for the %s timeout: %w", f.takeovers[0].timeout, err)
	}
	defer func() { err = errors.Join(err, target.Process().Send(syscall.SIGCONT)) }()
	t.logf("freeze %s until its work is taken over", target.Name)
	for i, check := range checks {
		timeout := f.takeovers[i].timeout
		if err := waitUntil(ctx, recoveryTimeout, check); err != nil {
			return fmt.Errorf("no takeover from %s after the %s timeout: %w", target.Name, timeout, err)
		}
		t.takeovers.add(timeout)
		t.logf("observed the takeover from %s after the %s timeout", target.Name, timeout)
	}
	return nil
}

// freezeCandidate freezes the first candidate that holds the work, and returns one check per
// takeover. A process that completed the work before the signal arrived is resumed.
func (f targetedFreeze) freezeCandidate(ctx context.Context) (target *fleet.Larder, checks []func() error, err error) {
	f.setLinkDelay(linkDelay)
	defer f.setLinkDelay(0)
	err = waitUntil(ctx, recoveryTimeout, func() (err error) {
		for _, target = range f.candidates {
			if _, err = f.findWork(ctx, target); err != nil {
				continue
			}
			if err = target.Process().Send(syscall.SIGSTOP); err != nil {
				return err
			}
			sleepContext(ctx, inFlightDelay)
			if checks, err = f.findWork(ctx, target); err == nil {
				return nil
			}
			err = errors.Join(err, target.Process().Send(syscall.SIGCONT))
		}
		return err
	})
	return target, checks, err
}

func (f targetedFreeze) findWork(ctx context.Context, l *fleet.Larder) (checks []func() error, err error) {
	for _, takeover := range f.takeovers {
		check, err := takeover.findWork(ctx, l)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", l.Name, err)
		}
		checks = append(checks, check)
	}
	return checks, nil
}

func (f targetedFreeze) setLinkDelay(delay time.Duration) {
	for _, l := range f.candidates {
		l.Relays[f.delayedLink].SetDelay(delay)
	}
}
