package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/larder-cache/larder/client"
	"github.com/larder-cache/larder/coordinator/definitions"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/server/httpapi"
	"github.com/larder-cache/larder/testenv/fleet"
)

// consistencyQuery returns a cache's group count, torn group count, total amount and change count.
const consistencyQuery = `select count(*), count(*) filter (where members <> 4 or oldest <> newest), sum(amount), sum(newest) from (
	select count(*) as members, min(generation) as oldest, max(generation) as newest, sum(amount) as amount
	from %s where grp >= 0 group by grp) as groups`

// runReader queries server until ctx is done. A query may fail, but must never return a wrong
// result.
func (t *chaosRun) runReader(ctx context.Context, server *fleet.Larder, r *rand.Rand) {
	var s session
	defer s.close()
	latest := map[string]int{}
	for sleepContext(ctx, 150*time.Millisecond) {
		c := pickRandom(r, t.caches)
		timeoutCtx, cancel := context.WithTimeout(ctx, 5*time.Second)
		rows, err := s.query(timeoutCtx, server.Server().Postgres, fmt.Sprintf(consistencyQuery, c.name))
		if cancel(); err != nil {
			t.readErrors.add(normalizeError(err.Error()))
			continue
		}
		t.reads.add(c.name)
		found, torn, total := rows[0][0], rows[0][1], rows[0][2]
		changes, _ := strconv.Atoi(rows[0][3]) // An empty cache fails the group count check below.
		switch {
		case found != strconv.Itoa(groupCount) || !c.resumable && torn != "0" || c.snapshot && total != "0":
			t.recordViolation("%s returned a mixed version of %s: %s groups, %s of them torn, a total of %s", server.Name, c.name, found, torn, total)
		case changes < latest[c.name]:
			t.recordViolation("%s returned an older version of %s than before: %d changes after %d", server.Name, c.name, changes, latest[c.name])
		}
		latest[c.name] = changes
	}
}

func (t *chaosRun) recordViolation(format string, args ...any) {
	violation := fmt.Sprintf(format, args...)
	if t.violations.add(violation); t.violations.count(violation) == 1 {
		t.logf("VIOLATION: %s", violation)
	}
}

// callAPI calls the HTTP API of server with a new client.
func callAPI[T any](server *fleet.Larder, call func(*client.Client) (T, error)) (result T, err error) {
	api, err := client.New(server.Server().HTTP, server.Server().Token)
	if err != nil {
		return result, err
	}
	result, err = call(api)
	return result, errors.Join(err, api.Close(context.Background()))
}

// submitRequests starts runs continuously until ctx is done. It stops waiting for a run that a
// fault delays.
func (t *chaosRun) submitRequests(ctx context.Context, r *rand.Rand) {
	for sleepContext(ctx, 100*time.Millisecond) {
		c, server, percentile := pickRandom(r, t.caches), pickRandom(r, t.Servers), r.IntN(100)
		if r.IntN(6) == 0 {
			c = t.caches[0] // A move has the most steps that a fault can interrupt.
		}
		timeoutCtx, cancel := context.WithTimeout(ctx, 20*time.Second)
		_, _ = callAPI(server, func(api *client.Client) (model.JobRun, error) { // Any request may fail.
			job, err := t.submitRequest(timeoutCtx, api, c, percentile)
			if err != nil {
				return job, err
			}
			t.accepted.Store(job.ID, true)
			if percentile%25 == 0 && t.cancelsEnabled.Load() {
				_, _ = api.Cancel(timeoutCtx, job.ID) // If this fails, the job continues.
			}
			return api.Wait(timeoutCtx, job.ID, 15*time.Second)
		})
		cancel()
	}
}

func (t *chaosRun) submitRequest(ctx context.Context, api *client.Client, c cache, percentile int) (model.JobRun, error) {
	refresh := httpapi.RefreshRequest{Selection: httpapi.Selection{Names: []string{c.name}}}
	switch {
	case c.settings == "" && percentile < 70:
		tiers := []model.Tier{model.Memory, model.SSD, model.Lake, model.Database}
		return api.Cache(ctx, definitions.CacheRequest{Name: c.name, Tier: tiers[percentile%len(tiers)]})
	case c.validated && percentile < 50:
		return api.Validate(ctx, httpapi.ValidateRequest{Selection: refresh.Selection, ValidateOptions: httpapi.ValidateOptions{Deep: percentile < 20}})
	case c.backfilled && percentile < 20:
		refresh.From, refresh.To = time.Now().AddDate(0, 0, -40).Format(time.DateOnly), time.Now().AddDate(0, 0, -20).Format(time.DateOnly)
	case percentile >= 95 || c.resumable && percentile < 60:
		refresh.Full = true
	case percentile >= 80:
		return t.requestByNATS(ctx, c)
	}
	return api.Refresh(ctx, refresh)
}

// requestByNATS treats a request as accepted once larder or the stream has acknowledged it.
func (t *chaosRun) requestByNATS(ctx context.Context, c cache) (job model.JobRun, err error) {
	conn, err := nats.Connect(t.NATS.Addr, nats.NoReconnect())
	if err != nil {
		return job, err
	}
	defer conn.Close()
	stream, err := jetstream.New(conn)
	if err != nil {
		return job, err
	}
	job.ID = fmt.Sprintf("by-nats-%d", t.requestSequence.Add(1))
	_, err = stream.Publish(ctx, "larder.requests.refresh", fmt.Appendf(nil, `{"dataset": %q, "id": %q}`, c.name, job.ID))
	return job, err
}

// runJob starts a job on the primary and returns an error unless it succeeds.
func (t *chaosRun) runJob(ctx context.Context, start func(*client.Client) (model.JobRun, error)) error {
	job, err := callAPI(t.Servers[0], func(api *client.Client) (model.JobRun, error) {
		job, err := start(api)
		for deadline := time.Now().Add(recoveryTimeout); err == nil && !job.Status.Ended() && time.Now().Before(deadline); {
			job, err = api.Wait(ctx, job.ID, 10*time.Second)
		}
		return job, err
	})
	switch {
	case err != nil || job.Status == model.Succeeded:
		return err
	case job.Error != nil:
		return fmt.Errorf("job %s: %s", job.ID, *job.Error)
	}
	return fmt.Errorf("job %s is still %s", job.ID, job.Status)
}

func (t *chaosRun) refreshAll(ctx context.Context) error {
	return t.runJob(ctx, func(api *client.Client) (model.JobRun, error) {
		return api.Refresh(ctx, httpapi.RefreshRequest{Selection: httpapi.Selection{All: true}})
	})
}

// loadCaches loads every cache on every server.
func (t *chaosRun) loadCaches(ctx context.Context) error {
	err := t.runJob(ctx, func(api *client.Client) (model.JobRun, error) {
		return api.Cache(ctx, definitions.CacheRequest{Name: t.caches[0].name, Tier: model.Memory})
	})
	if err == nil {
		err = t.refreshAll(ctx)
	}
	if err == nil {
		err = t.compareAll(ctx, true)
	}
	return err
}
