package testenv

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

// PostgresWithIdentity starts a dedicated server with the given system identifier, whose first
// object gets the OID firstOID. Two such servers on which the same table is created are the same
// source to larder, so a stored cache can continue from a server that was restored from a dump.
func PostgresWithIdentity(t testing.TB, systemIdentifier uint64, firstOID int) *Server {
	t.Helper()
	server := DedicatedPostgres(t)
	server.Close()
	// The identifier is the first field of pg_control in every version. pg_resetwal then
	// writes the file's checksum, and a WAL segment with the same identifier.
	control, err := os.OpenFile(filepath.Join(server.config.Dir, "data", "global", "pg_control"), os.O_WRONLY, 0)
	require.NoError(t, err)
	require.NoError(t, binary.Write(control, binary.NativeEndian, systemIdentifier))
	require.NoError(t, control.Close())
	require.NoError(t, server.run("pg_resetwal", "--force", "--next-oid", strconv.Itoa(firstOID), "-D", "data"))
	server.Start(t)
	return server
}
