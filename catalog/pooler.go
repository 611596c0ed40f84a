package catalog

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgconn"
)

var errTransactionPooler = errors.New("a pooler in transaction mode shares its server sessions between clients; connect directly, or through one in session mode")

// poolerProbeRounds allows for a busy pooler, which may return the same session by chance.
const poolerProbeRounds = 3

// A poolerCheck rejects a pooler in transaction mode, where LISTEN does not work and the catalog's
// settings would stay on other clients' sessions.
type poolerCheck struct {
	config *pgconn.Config // without AfterConnect
	passed atomic.Bool
}

// requireSessionMode fails unless conn retains its server session between transactions. A pooler in
// transaction mode gives that session to a second client, or gives conn another one meanwhile.
func (p *poolerCheck) requireSessionMode(ctx context.Context, conn *pgconn.PgConn) error {
	if p.passed.Load() {
		return nil
	}
	pid, err := queryBackendPID(ctx, conn)
	if isDirect := pid == strconv.FormatUint(uint64(conn.PID()), 10); err != nil || isDirect {
		return err
	}
	other, err := pgconn.ConnectConfig(ctx, p.config)
	if err != nil {
		return err
	}
	defer func() { _ = other.Close(ctx) }()
	for range poolerProbeRounds {
		for _, client := range []*pgconn.PgConn{other, conn} {
			currentPID, err := queryBackendPID(ctx, client)
			if err != nil {
				return err
			}
			if (currentPID == pid) != (client == conn) {
				return errTransactionPooler
			}
		}
	}
	p.passed.Store(true)
	return nil
}

func queryBackendPID(ctx context.Context, conn *pgconn.PgConn) (string, error) {
	results, err := conn.Exec(ctx, "select pg_backend_pid()").ReadAll()
	if err != nil {
		return "", err
	}
	return string(results[0].Rows[0][0]), nil
}
