package main

import (
	"bufio"
	"embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

//go:embed peers/*.py
var scripts embed.FS

// A peer is a Python program that runs its workload once per input line and responds with one line.
// Its startup and imports are not timed.
type peer struct {
	version string
	dir     string
	work    func(argument string)
	stop    func()
}

func startPeer(bin, script string, args ...string) peer {
	dir, remove := createTempDir()
	check(os.CopyFS(dir, scripts))
	cmd := exec.Command(filepath.Join(bin, "python"), append([]string{filepath.Join(dir, "peers", script)}, args...)...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "PATH="+bin+":"+os.Getenv("PATH"))
	log := must(os.Create(filepath.Join(dir, "log")))
	cmd.Stderr = log
	input, output := must(cmd.StdinPipe()), bufio.NewScanner(must(cmd.StdoutPipe()))
	check(cmd.Start())
	readResponse := func() string {
		for output.Scan() {
			if text, ok := strings.CutPrefix(output.Text(), "peer: "); ok {
				return text
			}
		}
		check(fmt.Errorf("%s exited: %s", script, must(os.ReadFile(log.Name()))))
		return ""
	}
	return peer{
		version: readResponse(), dir: dir,
		work: func(argument string) { must(fmt.Fprintln(input, argument)); readResponse() },
		stop: func() { _, _, _ = input.Close(), cmd.Wait(), log.Close(); remove() },
	}
}

// newParquetCase returns a case in which p writes lineitem to Parquet files in a directory.
func (p peer) newParquetCase(expected func() string) *benchmarkCase {
	out := filepath.Join(p.dir, "out")
	return &benchmarkCase{name: p.version,
		prepare: func() { check(os.RemoveAll(out)); check(os.Mkdir(out, 0o755)) },
		run:     func() { p.work(out) },
		verify: func() {
			duck := openDuckDB()
			defer func() { _ = duck.Close() }()
			actual := duck.queryText("select count(*), sum(l_orderkey), sum(l_extendedprice::decimal(15,2))::text from '" + out + "/*.parquet'")
			checkEqual(p.version, actual, strings.Join(strings.Fields(expected())[:3], " "))
		},
	}
}
