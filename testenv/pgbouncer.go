package testenv

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// pgBouncerProgram is unpacked with its libraries, since installing the package starts a service.
var pgBouncerProgram = Program{Name: "pgbouncer", SearchDirs: []string{"/usr/sbin"}, Apt: []string{"pgbouncer", "libc-ares2", "libevent-2.1-7"}}

// PgBouncer starts a pooler in front of d's server, and returns d as reached through it. settings
// are name=value pairs of pgbouncer.ini, such as pool_mode=transaction.
func (d *Database) PgBouncer(t testing.TB, settings ...string) *Database {
	t.Helper()
	program, err := pgBouncerProgram.Unpack()
	require.NoError(t, err)
	port, err := FreePort()
	require.NoError(t, err)
	dir := createServerDir(t)
	// An unprivileged server cannot read the cache directory.
	cmd := exec.Command(program, "pgbouncer.ini")
	if cacheDir, err := CacheDir("debian", pgBouncerProgram.Name); err == nil && strings.HasPrefix(program, cacheDir) {
		require.NoError(t, os.CopyFS(filepath.Join(dir, "usr"), os.DirFS(filepath.Join(cacheDir, "usr"))))
		libraryDirs, _ := filepath.Glob(filepath.Join(dir, "usr", "lib", "*-linux-*")) // the pattern is valid
		cmd.Path, cmd.Env = dir+strings.TrimPrefix(program, cacheDir), append(os.Environ(), "LD_LIBRARY_PATH="+strings.Join(libraryDirs, ":"))
	}
	config := fmt.Sprintf("[databases]\n* = host=127.0.0.1 port=%d\n[pgbouncer]\nlisten_addr=127.0.0.1\nlisten_port=%d\n"+
		"unix_socket_dir=\nauth_type=md5\nauth_file=users.txt\n%s\n", d.Server.port, port, strings.Join(settings, "\n"))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "pgbouncer.ini"), []byte(config), 0o644))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "users.txt"), fmt.Appendf(nil, "%q %q\n", "postgres", PostgresPassword), 0o644))
	require.NoError(t, DropPrivileges(cmd, dir))
	process, err := StartProcess(cmd, filepath.Join(dir, "log"), syscall.SIGKILL)
	require.NoError(t, err)
	t.Cleanup(process.Stop)

	address := fmt.Sprint("127.0.0.1:", port)
	require.NoError(t, process.Await(func() error {
		conn, err := new(net.Dialer).DialContext(context.Background(), "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	}))
	return &Database{Name: d.Name, URL: strings.Replace(d.URL, d.Server.Addr(), address, 1), Server: d.Server}
}
