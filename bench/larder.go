package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/larder-cache/larder/client"
	"github.com/larder-cache/larder/coordinator/definitions"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/server/datadir"
	"github.com/larder-cache/larder/server/httpapi"
	"github.com/larder-cache/larder/testenv"
)

// A larder is a running `larder serve`, with one source called db.
type larder struct {
	*client.Client
	*datadir.ServerInfo
	dir, url string
	stop     func()
}

// startServer starts a server. Its source is never read live, so all results come from caches.
func startServer(url, yaml string) *larder {
	dir, remove := createTempDir()
	l := &larder{dir: dir, url: url}
	file := l.file(yaml)
	check(os.WriteFile(file.Path, []byte(file.Text), 0o600))
	cmd := exec.Command(must(testenv.LarderBinary()), "serve", "--ports", "auto", "-f", file.Path)
	process := must(testenv.StartProcess(cmd, filepath.Join(dir, "log"), syscall.SIGTERM))
	l.stop = func() { process.Stop(); remove() }
	check(process.Await(func() (err error) {
		if l.ServerInfo, err = datadir.Dir(filepath.Join(dir, ".larder")).ReadServerInfo(); err == nil && l.ServerInfo == nil {
			err = errors.New("not ready")
		}
		return err
	}))
	l.Client = must(client.New(l.HTTP, l.Token))
	return l
}

func (l *larder) file(yaml string) definitions.File {
	return definitions.File{Path: filepath.Join(l.dir, "larder.yaml"), Text: fmt.Sprintf("sources: {db: {url: %q, live: false}}\n%s", l.url, yaml)}
}

// mappingYAML returns the definition of one dataset, named t.
func mappingYAML(table, cache string) string {
	return fmt.Sprintf("mappings: {t: {source: db, table: %s, cache: {%s}}}\n", table, cache)
}

// awaitSuccess waits for job, which must succeed.
func (l *larder) awaitSuccess(job model.JobRun, err error) model.JobRun {
	check(err)
	for !job.Status.Ended() {
		job = must(l.Wait(ctx, job.ID, time.Minute))
	}
	if job.Status != model.Succeeded {
		check(fmt.Errorf("the job %s: %.2000s", job.Status, must(json.Marshal(job))))
	}
	return job
}

func (l *larder) refresh(options httpapi.RefreshOptions) model.JobRun {
	return l.awaitSuccess(l.Refresh(ctx, httpapi.RefreshRequest{Selection: httpapi.Selection{All: true, Pool: 8}, RefreshOptions: options}))
}

// newLoadCase returns a case that reloads t and verifies that totals evaluates to expected().
func (l *larder) newLoadCase(name, totals string, expected func() string) *benchmarkCase {
	return &benchmarkCase{name: name, server: l,
		run:    func() { l.refresh(httpapi.RefreshOptions{Full: true}) },
		verify: func() { checkEqual(name, l.queryText("select "+totals+" from t"), expected()) },
	}
}

// queryText runs sql without the result cache and projections, and joins its values with spaces.
func (l *larder) queryText(sql string) string {
	var result values
	check(client.SQL(ctx, l.Client, httpapi.SQLRequest{SQL: sql, Text: true, NoResultCache: true, NoProjections: true}, &result))
	return strings.Join(result, " ")
}

type values []string

func (*values) Begin(_, _ []string) error { return nil }

func (v *values) Row(row []string) error {
	*v = append(*v, row...)
	return nil
}

func (l *larder) cpuTime() time.Duration {
	if l == nil {
		return 0
	}
	const user, system, tick = 13, 14, 10 * time.Millisecond
	fields := strings.Fields(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", l.PID)))))
	return time.Duration(must(strconv.Atoi(fields[user]))+must(strconv.Atoi(fields[system]))) * tick
}

var peakLine = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)

func (l *larder) peakMemory() uint64 {
	status := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", l.PID)))
	return must(strconv.ParseUint(string(peakLine.FindSubmatch(status)[1]), 10, 64)) << 10
}
