package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// Upgrade runs pg_upgrade into a new cluster of the same version, and starts that on the same port.
func (s *Server) Upgrade(t testing.TB) {
	t.Helper()
	s.Close()
	require.NoError(t, os.Rename(filepath.Join(s.config.Dir, "data"), filepath.Join(s.config.Dir, "old")))
	require.NoError(t, s.initialize())
	cmd := exec.Command(s.Program("pg_upgrade"), "--old-bindir", s.bin, "--old-datadir", "old", "--new-datadir", "data",
		"--username", "postgres", "--link", "--no-sync")
	cmd.Env = append(os.Environ(), "PGPASSWORD="+PostgresPassword)
	require.NoError(t, DropPrivileges(cmd, s.config.Dir))
	require.NoError(t, runQuietly(cmd))
	s.Start(t)
}
