package e2e

import (
	"net/url"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/testenv"
)

func TestNoPasswordIsPrintedOrStoredOutsideItsOwnFile(t *testing.T) {
	t.Parallel()
	const typed, variable, wrong = "typed-Zq81x", "variable-Hv27k", "wrong-Bn55w"
	shop := testenv.Postgres(t)
	shop.Exec(t, `create table orders (id int primary key); insert into orders values (1);
		drop role if exists secrets_typed, secrets_variable;
		create role secrets_typed superuser login password '`+typed+`';
		create role secrets_variable superuser login password '`+variable+`'`)
	urlFor := func(user, password string) string {
		address, err := url.Parse(shop.URL)
		require.NoError(t, err)
		address.User = url.UserPassword(user, password)
		return address.String()
	}
	p := newProject(t, `
sources:
  typed: {url: "`+urlFor("secrets_typed", typed)+`"}
  variable: {url: "${SHOP_URL}"}
  wrong: {url: "`+urlFor("secrets_typed", wrong)+`"}
  unreadable: {url: "${BAD_URL}"}
mappings:
  a: {source: typed, table: orders, cache: {tier: memory}}
  b: {source: variable, table: orders, cache: {tier: lake}}
  c: {source: wrong, table: orders, cache: {tier: memory}}
  d: {source: unreadable, table: orders, cache: {tier: memory}}
`, "SHOP_URL="+urlFor("secrets_variable", variable), "BAD_URL=postgres://me:"+variable+"@127.0.0.1:port/shop", "LARDER_DEBUG=1")

	var printed strings.Builder
	runAndCapture := func(status int, args ...string) {
		result := p.run(t, args...)
		require.Equal(t, status, result.Status, "%v: %s", args, result.Stderr)
		printed.WriteString(result.Stdout + result.Stderr)
	}
	runAndCapture(0, "check")
	runAndCapture(0, "plan", "--json")
	server, _ := p.serve(t)
	runAndCapture(0, "refresh", "a", "b")
	runAndCapture(1, "refresh", "c", "d", "--json")
	runAndCapture(1, "sql", "select * from c")
	runAndCapture(1, "sql", "select * from d")
	runAndCapture(0, "explain", "select * from a, b")
	runAndCapture(0, "cache", "orders", "--source", urlFor("secrets_typed", typed))
	runAndCapture(2, "cache", "other", "--source", "postgers://me:"+wrong+"@127.0.0.1/shop")
	runAndCapture(0, "status", "--json")
	runAndCapture(0, "runs", "--json")
	result := server.stop(t, syscall.SIGTERM)
	printed.WriteString(result.Stdout + result.Stderr)

	for _, password := range []string{typed, variable, wrong} {
		require.NotContains(t, printed.String(), password)
	}
	for _, path := range findFiles(t, string(p.dataDir()), "*") {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		contains := func(password string) bool { return strings.Contains(string(content), password) }
		require.False(t, contains(variable), path)
		if contains(typed) || contains(wrong) {
			require.True(t, strings.HasPrefix(path, p.dataDir().Path("secrets")), path)
			info, err := os.Stat(path)
			require.NoError(t, err)
			require.Equal(t, os.FileMode(0o600), info.Mode().Perm())
		}
	}
}
