package catalog

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/larder-cache/larder/internal/periodic"
	"github.com/larder-cache/larder/internal/pgurl"
	"github.com/larder-cache/larder/model"
)

const (
	defaultSchema = "larder_catalog"
	// maxConnections is the pool size of one process, excluding the LISTEN connection.
	maxConnections = 8
	// attemptTimeout limits one attempt on an unresponsive server.
	attemptTimeout = time.Minute
	// outageTimeout is how long a statement is retried while PostgreSQL is unavailable.
	outageTimeout = 30 * time.Second
)

// sessionSettings can each be overridden in the URL.
var sessionSettings = pgurl.Settings{
	"application_name": "larder-catalog",
	// A process that stalls or is disconnected during a transaction releases its locks.
	"idle_in_transaction_session_timeout": "10s",
	"tcp_user_timeout":                    "30s",
	"lock_timeout":                        "20s",
	// Each statement must see the writes of the previous owner of its transaction's advisory lock.
	"default_transaction_isolation": "read committed",
}

// A server holds the connection settings of a shared catalog.
type server struct {
	config *pgx.ConnConfig
	schema string
	// leaseDuration is how long a lease lasts without renewal.
	leaseDuration time.Duration
}

func (d *database) openServer(address string) (name string, err error) {
	name = model.Redact(address)
	if model.Scheme(address) != model.SchemePostgres {
		return "", fmt.Errorf("catalog %s: only PostgreSQL can hold it; write postgres://USER@HOST/DATABASE", name)
	}
	if address, err = (model.Secrets{}).Expand(address, os.LookupEnv); err != nil {
		return "", fmt.Errorf("catalog %s: %w", name, err)
	}
	config, err := pgx.ParseConfig(address)
	if err != nil {
		// The driver's message may quote the password.
		return "", fmt.Errorf("catalog %s: not a PostgreSQL URL, or a file that it names cannot be read", name)
	}
	urlSettings, err := pgurl.ApplyOptions(&config.Config)
	if err != nil {
		return "", fmt.Errorf("catalog %s: %w", name, err)
	}
	d.server = &server{config: config, schema: cmp.Or(urlSettings["schema"], defaultSchema)}
	d.server.leaseDuration, err = time.ParseDuration(cmp.Or(urlSettings["lease"], defaultLeaseDuration.String()))
	if err != nil || d.server.leaseDuration < time.Second {
		return "", fmt.Errorf("catalog %s: lease must be a duration of at least 1s", name)
	}
	settings := maps.Clone(sessionSettings)
	maps.Copy(settings, urlSettings)
	delete(settings, "schema")
	delete(settings, "lease")
	settings["search_path"] = pgx.Identifier{d.server.schema}.Sanitize()
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, 10*time.Second)
	// A pooler rejects or ignores settings in the startup packet.
	check := &poolerCheck{config: config.Config.Copy()}
	config.AfterConnect = func(ctx context.Context, conn *pgconn.PgConn) error {
		if err := check.requireSessionMode(ctx, conn); err != nil {
			return err
		}
		return settings.SetForSession(ctx, conn)
	}
	d.db = stdlib.OpenDB(*config)
	d.db.SetMaxOpenConns(maxConnections)
	d.db.SetMaxIdleConns(maxConnections)
	d.db.SetConnMaxIdleTime(time.Minute)
	return name, nil
}

// runWithRetries runs operation, and on a shared catalog retries it while PostgreSQL is
// unavailable. Cancelling ctx stops the retries but not operation: a cancellation during a commit
// would leave its outcome unknown, and statements are short.
func (d *database) runWithRetries(ctx context.Context, operation func(context.Context) error) error {
	if !d.Shared() {
		return operation(context.WithoutCancel(ctx))
	}
	deadline := time.Now().Add(outageTimeout)
	for backoff := 10 * time.Millisecond; ; backoff = min(2*backoff, time.Second) {
		attemptCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), attemptTimeout)
		err := operation(attemptCtx)
		cancel()
		if err == nil || !isTransient(err) || time.Now().After(deadline) || periodic.Sleep(ctx, backoff) != nil {
			return err
		}
	}
}

// isTransient reports whether err results from a lost connection, a restart, a failover or a lock
// timeout.
func isTransient(err error) bool {
	if errors.Is(err, errTransactionPooler) {
		return false
	}
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return slices.ContainsFunc([]string{"08", "57P", "53300", "55P03", "40", "25P03", "25006"},
			func(class string) bool { return strings.HasPrefix(pgErr.Code, class) })
	}
	_, network := errors.AsType[net.Error](err)
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	return network || connecting || pgconn.SafeToRetry(err) ||
		slices.ContainsFunc([]error{io.EOF, io.ErrUnexpectedEOF, driver.ErrBadConn, sql.ErrConnDone}, func(target error) bool { return errors.Is(err, target) })
}
