package e2e

import (
	"context"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/testenv"
	"github.com/larder-cache/larder/testenv/manual"
)

// bash runs the manual's commands, with the test's own servers substituted for the documented
// addresses. A command that would connect elsewhere or run indefinitely is covered only by the flag
// test in cmd/larder.
var (
	documentedDatabase = regexp.MustCompile(`postgres://[^\s"']+`)
	documentedServer   = regexp.MustCompile(`(http://)?(localhost|127\.0\.0\.1):8470`)

	setsVariables   = regexp.MustCompile(`^(export .*|\w+=("?\$\((jq|larder) .*\)"?|\S*))$`)
	startsServer    = regexp.MustCompile(`^larder serve\s*(&\s*)?(#.*)?$`)
	usesTestServers = regexp.MustCompile(`^larder |^psql "\$(SHOP_URL|\(jq -r \.postgres )|^curl .*` + documentedServer.String())
	longRunning     = regexp.MustCompile(`^events\b|(^| )(serve|worker|demo|--server)([ =]|$)`)
)

// exampleChecks holds queries whose results on the caches and on the source must be equal at the
// end of each example.
var exampleChecks = map[string]struct{ cached, shop string }{
	"examples/offload-database/README.md": {"select count(*), sum(total) from shop.orders", "select count(*), sum(total) from orders"},
	"examples/cdc-dashboard/README.md":    {"select sum(orders), sum(revenue) from sales", "select count(*), sum(total) from orders"},
	"examples/etl-signal/README.md":       {"select sum(events), count(distinct kind) from daily", "select count(*), count(distinct kind) from events"},
}

func TestCommandsOfTheManualWork(t *testing.T) {
	t.Parallel()
	var sharedPages []manual.Page
	for _, page := range manual.Pages(t, "..") {
		switch {
		case strings.HasPrefix(page.Name, "deploy/"): // The fleet tests cover these pages.
		case strings.HasPrefix(page.Name, "docs/") && !strings.Contains(page.Text, "\nlarder init "):
			sharedPages = append(sharedPages, page)
		case len(page.BlocksIn("sh")) > 0:
			t.Run(page.Name, func(t *testing.T) {
				t.Parallel()
				runStandalonePage(t, page)
			})
		}
	}
	t.Run("docs", func(t *testing.T) {
		t.Parallel()
		r := newManualRunner(t, "testdata/manual")
		r.seedShop(t)
		r.startServer(t)
		r.mustRun(t, "refresh", "--all")
		for _, page := range sharedPages {
			t.Run(filepath.Base(page.Name), func(t *testing.T) { r.runPage(t, page) })
		}
		require.Positive(t, r.commandCount)
	})
}

// runStandalonePage runs a page that starts from an empty directory, or from the files next to it.
func runStandalonePage(t *testing.T, page manual.Page) {
	r := newManualRunner(t, page.Dir)
	if !strings.Contains(page.Text, "../shop.sql") {
		r.seedShop(t)
	}
	r.runPage(t, page)
	if check, ok := exampleChecks[page.Name]; ok {
		expected := r.shop.Rows(t, check.shop)
		r.shop.Exec(t, "drop table orders, events")
		require.Equal(t, expected, r.queryRows(t, check.cached))
	}
}

// A manualRunner executes the commands of pages in a project whose source is the examples' shop.
type manualRunner struct {
	*project
	shop         *testenv.Database
	shopURL      string
	server       string
	commandCount int
}

// newManualRunner starts with the larder.yaml in dir, if there is one.
func newManualRunner(t *testing.T, dir string) *manualRunner {
	t.Helper()
	root, shop := t.TempDir(), testenv.Postgres(t)
	// With the password in the URL, init would ask for a variable that no page can name.
	address, err := url.Parse(shop.URL)
	require.NoError(t, err)
	password, _ := address.User.Password()
	address.User = url.User(address.User.Username())
	r := &manualRunner{shop: shop, shopURL: address.String(), project: &project{Dir: filepath.Join(root, "project")}}
	r.Env = []string{"SHOP_URL=" + r.shopURL, "PGPASSWORD=" + password}
	require.NoError(t, os.Mkdir(r.Dir, 0o700))
	require.NoError(t, os.Symlink(testenv.Larder(t), filepath.Join(root, "larder")))
	shopSQL, err := filepath.Abs("../examples/shop.sql")
	require.NoError(t, err)
	require.NoError(t, os.Symlink(shopSQL, filepath.Join(root, "shop.sql")))
	path := []string{root, os.Getenv("PATH")}
	for _, program := range testenv.ShellPrograms {
		found, err := program.Find()
		require.NoError(t, err)
		path = append(path, filepath.Dir(found))
	}
	r.Env = append(r.Env, "PATH="+strings.Join(path, string(os.PathListSeparator)))
	if file, err := os.ReadFile(filepath.Join(dir, "larder.yaml")); err == nil {
		r.writeConfig(t, string(file))
	}
	return r
}

func (r *manualRunner) seedShop(t *testing.T) {
	r.runShell(t, `psql "$SHOP_URL" -q -f ../shop.sql`)
	r.shop.Exec(t, "create table users as select id, name from customers; create table invoices as select id, total from orders")
}

func (r *manualRunner) startServer(t *testing.T) {
	_, server := r.serve(t)
	r.server, r.Env = server.HTTP, append(r.Env, "TOKEN="+server.Token)
}

func (r *manualRunner) runPage(t *testing.T, page manual.Page) {
	for _, block := range page.Blocks {
		if block.NotRun {
			continue
		}
		if block.Language == "yaml" && page.Name == "README.md" {
			r.writeConfig(t, block.Text)
		}
		if block.Language == "sh" {
			for _, command := range manual.Commands(block.Text) {
				r.runCommand(t, block.Position, command)
			}
		}
	}
}

func (r *manualRunner) runCommand(t *testing.T, position, documented string) {
	command := documentedServer.ReplaceAllLiteralString(documentedDatabase.ReplaceAllLiteralString(documented, r.shopURL), r.server)
	switch {
	case startsServer.MatchString(documented) && r.server == "":
		r.startServer(t)
	case isExternalOrLongRunning(documented):
	case setsVariables.MatchString(documented):
		t.Logf("%s: %s", position, documented)
		r.Env = strings.Split(strings.TrimSuffix(r.runShell(t, "set -a\n"+command+"\nenv -0"), "\x00"), "\x00")
	case usesTestServers.MatchString(documented):
		t.Logf("%s: %s", position, documented)
		r.runShell(t, command)
		r.commandCount++
	}
}

// isExternalOrLongRunning reports whether command uses an address that the test does not provide,
// or does not exit.
func isExternalOrLongRunning(command string) bool {
	remainder := documentedServer.ReplaceAllString(documentedDatabase.ReplaceAllString(command, ""), "")
	return strings.Contains(remainder, "://") || strings.Contains(command, "LARDER_") ||
		slices.ContainsFunc(manual.LarderArgs(command), func(args []string) bool { return longRunning.MatchString(strings.Join(args, " ")) })
}

// runShell runs command, every part of which must succeed, and returns its stdout.
func (r *manualRunner) runShell(t *testing.T, command string) string {
	t.Helper()
	const strictPrelude = `set -eo pipefail
curl() { command curl --fail --no-progress-meter --noproxy '*' "$@"; }
psql() { command psql -X -v ON_ERROR_STOP=1 "$@"; }
`
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	var stderr strings.Builder
	bash := exec.CommandContext(ctx, "bash", "-c", strictPrelude+command)
	bash.Dir, bash.Env, bash.Stderr = r.Dir, r.environment(), &stderr
	stdout, err := bash.Output()
	require.NoError(t, err, "%s\n%s%s", command, stdout, stderr.String())
	return string(stdout)
}
