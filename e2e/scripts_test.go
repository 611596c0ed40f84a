package e2e

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/server/datadir"
	"github.com/larder-cache/larder/testenv"
)

// TestScripts runs scripts/*.txtar. Each has an empty PostgreSQL database at
// $SHOP_URL, and these commands beside testscript's own:
//
//	larder ARGS          runs larder, which must succeed
//	exits N larder ARGS  runs larder, which must exit with N
//	shop SQL             runs SQL in the database
//	ready                waits for `exec larder serve &`, and sets $HTTP and $TOKEN
//	capture NAME REGEXP  sets $NAME to what the first group matches in stdout
func TestScripts(t *testing.T) {
	t.Parallel()
	bin := t.TempDir()
	require.NoError(t, os.Symlink(testenv.Larder(t), filepath.Join(bin, "larder")))
	testscript.Run(t, testscript.Params{
		Dir: "scripts",
		Setup: func(env *testscript.Env) error {
			t := env.T().(testing.TB)
			shop := testenv.Postgres(t)
			env.Values["test"], env.Values["shop"] = t, shop
			env.Setenv("SHOP_URL", shop.URL)
			env.Setenv("PATH", bin+string(os.PathListSeparator)+env.Getenv("PATH"))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"larder": func(script *testscript.TestScript, _ bool, args []string) {
				scriptExits(script, false, append([]string{"0", "larder"}, args...))
			},
			"exits": scriptExits,
			"shop": func(script *testscript.TestScript, _ bool, args []string) {
				script.Value("shop").(*testenv.Database).Exec(script.Value("test").(testing.TB), args[0])
			},
			"ready": scriptReady,
			"capture": func(script *testscript.TestScript, _ bool, args []string) {
				match := regexp.MustCompile(args[1]).FindStringSubmatch(script.ReadFile("stdout"))
				if match == nil {
					script.Fatalf("no match for %s in stdout", args[1])
				}
				script.Setenv(args[0], match[1])
			},
		},
	})
}

func scriptExits(script *testscript.TestScript, _ bool, args []string) {
	status, err := 0, script.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status, err = exit.ExitCode(), nil
	}
	script.Check(err)
	if strconv.Itoa(status) != args[0] {
		script.Fatalf("exit status %d, expected %s", status, args[0])
	}
}

func scriptReady(script *testscript.TestScript, _ bool, _ []string) {
	var server *datadir.ServerInfo
	require.Eventually(script.Value("test").(testing.TB), func() bool {
		server, _ = datadir.Dir(script.MkAbs(".larder")).ReadServerInfo()
		return server != nil && !server.Temporary
	}, waitTimeout, pollInterval)
	script.Setenv("HTTP", server.HTTP)
	script.Setenv("TOKEN", server.Token)
}
