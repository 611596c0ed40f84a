package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/larder-cache/larder/client"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/scheduler/events"
	"github.com/larder-cache/larder/server/httpapi"
	"github.com/larder-cache/larder/testenv"
)

// checkEmpty returns an error that lists the first five items, or nil if there are none.
func checkEmpty(description string, items []string) error {
	if len(items) == 0 {
		return nil
	}
	return fmt.Errorf("%d %s: %s", len(items), description, strings.Join(items[:min(len(items), 5)], "; "))
}

// checkNoRows applies checkEmpty to the rows that sql returns.
func checkNoRows(ctx context.Context, server *testenv.Server, description, sql string) error {
	rows, err := queryServer(ctx, server, sql)
	var found []string
	for _, row := range rows {
		found = append(found, strings.Join(row, " "))
	}
	return errors.Join(err, checkEmpty(description, found))
}

func (t *chaosRun) awaitIdle(ctx context.Context) error {
	return waitUntil(ctx, recoveryTimeout, func() error {
		return checkNoRows(ctx, t.Catalog, "runs and jobs are open", `
			select id, status, error from larder_catalog.runs where finished_at is null
			union all select id, status, error from larder_catalog.job_runs where finished_at is null order by 2 desc`)
	})
}

func (t *chaosRun) checkRequests(ctx context.Context) error {
	// After a restart, Temporal runs workflows well before it serves schedule requests.
	err := waitUntil(ctx, recoveryTimeout, func() error {
		_, err := callAPI(t.Servers[0], func(api *client.Client) (httpapi.ScheduleState, error) { return api.Pause(ctx, "memory_timed") })
		return err
	})
	if err != nil {
		return err
	}
	return errors.Join(waitUntil(ctx, recoveryTimeout, func() error {
		jobs, err := queryServer(ctx, t.Catalog, `select id from larder_catalog.job_runs`)
		var lost []string
		for id := range t.accepted.Range {
			if !slices.ContainsFunc(jobs, func(job []string) bool { return job[0] == id }) {
				lost = append(lost, id.(string))
			}
		}
		return errors.Join(err, checkEmpty("accepted requests have no job", lost))
	}), t.awaitIdle(ctx))
}

// checkCaches first runs only a refresh, since a validate would repair rows lost to a fault.
func (t *chaosRun) checkCaches(ctx context.Context) error {
	if err := errors.Join(t.refreshAll(ctx), t.compareAll(ctx, false)); err != nil {
		return err
	}
	var names []string
	for _, c := range t.caches {
		if t.reads.count(c.name) == 0 {
			return fmt.Errorf("no query of %s succeeded during fault injection", c.name)
		}
		if c.retainsDeleted {
			names = append(names, c.name)
		}
	}
	return errors.Join(t.runJob(ctx, func(api *client.Client) (model.JobRun, error) {
		return api.Validate(ctx, httpapi.ValidateRequest{Selection: httpapi.Selection{Names: names}})
	}), t.compareAll(ctx, true))
}

// compareAll compares every row of every cache on every server with the source. Only replicas may
// lag, by up to recoveryTimeout.
func (t *chaosRun) compareAll(ctx context.Context, validated bool) error {
	var errs []error
	for i, server := range t.Servers {
		timeout := recoveryTimeout * time.Duration(min(i, 1))
		for _, c := range t.caches {
			all := "select id, grp, region, day, generation, amount, updated_at, md5(padding) from %s where %t or grp >= 0 order by id"
			expected, err := queryServer(ctx, t.Source, fmt.Sprintf(all, c.table, validated || !c.retainsDeleted))
			if err != nil {
				return err
			}
			err = waitUntil(ctx, timeout, func() error {
				actual, err := queryURL(ctx, server.Server().Postgres, fmt.Sprintf(all, c.name, validated || !c.retainsDeleted))
				return cmp.Or(err, firstDifference(actual, expected))
			})
			if err != nil {
				errs, timeout = append(errs, fmt.Errorf("%s on %s: %w", c.name, server.Name, err)), 0
			}
		}
		errs = append(errs, server.AwaitReady())
	}
	return errors.Join(errs...)
}

func firstDifference(actual, expected [][]string) error {
	for i := range min(len(actual), len(expected)) {
		if !slices.Equal(actual[i], expected[i]) {
			return fmt.Errorf("cached row is %v, expected source row %v", actual[i], expected[i])
		}
	}
	if len(actual) != len(expected) {
		return fmt.Errorf("cache has %d rows, source has %d", len(actual), len(expected))
	}
	return nil
}

func (t *chaosRun) checkEvents(ctx context.Context) error {
	if err := errors.Join(t.awaitIdle(ctx), waitUntil(ctx, recoveryTimeout, func() error {
		return checkNoRows(ctx, t.Catalog, "events are unsent", `select id from larder_catalog.outbox`)
	})); err != nil {
		return err
	}
	ended, err := queryServer(ctx, t.Catalog, `select 'run.' || status || ' ' || id from larder_catalog.runs
		union all select 'job.' || status || ' ' || id from larder_catalog.job_runs`)
	if err != nil {
		return err
	}
	eventCounts, err := t.countEvents(ctx)
	if err != nil {
		return err
	}
	var mismatches []string
	for _, row := range ended {
		if count := eventCounts.count(row[0]); count != 1 {
			mismatches = append(mismatches, fmt.Sprintf("%s has %d", row[0], count))
		}
	}
	return checkEmpty(fmt.Sprintf("of %d do not have exactly one event", len(ended)), mismatches)
}

func (t *chaosRun) countEvents(ctx context.Context) (*counter, error) {
	conn, err := nats.Connect(t.NATS.Addr)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return nil, err
	}
	stream, err := js.Stream(ctx, events.StreamName)
	if err != nil {
		return nil, err
	}
	eventCounts, state := &counter{}, stream.CachedInfo().State
	for sequence := state.FirstSeq; sequence <= state.LastSeq; sequence++ {
		message, err := stream.GetMsg(ctx, sequence)
		if err != nil {
			return nil, err
		}
		var body struct {
			ID string `json:"id"`
		}
		if err := json.Unmarshal(message.Data, &body); err != nil {
			return nil, err
		}
		eventCounts.add(strings.Join(strings.Split(message.Subject, ".")[2:4], ".") + " " + body.ID)
	}
	return eventCounts, nil
}

var forbiddenLogPattern = regexp.MustCompile(`(?m)^(panic: |fatal error: |SIGSEGV).*|.*(internal error|` + testenv.PostgresPassword + `).*`)

// checkProcesses reports processes that crashed, or logged a panic or a password.
func (t *chaosRun) checkProcesses(context.Context) error {
	var errs []error
	for _, l := range t.Larders() {
		log, err := os.ReadFile(l.LogPath())
		errs = append(errs, err, checkEmpty("forbidden lines in the log of "+l.Name, forbiddenLogPattern.FindAllString(string(log), -1)))
		if l.Process().Exited() {
			errs = append(errs, fmt.Errorf("%s exited unexpectedly", l.Name))
		}
	}
	return errors.Join(errs...)
}
