package mysql

import (
	"crypto/tls"
	"errors"
	"slices"

	"github.com/go-sql-driver/mysql"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/sources/mysql/wire"
)

const (
	errShuttingDown = 1053
	errLockWait     = 1205
)

var (
	// permanentClasses are the SQLSTATE classes of invalid SQL, invalid values and missing
	// privileges.
	permanentClasses = []string{"01", "0A", "21", "22", "23", "25", "28", "3D", "42"}
	// overloadCodes are the errors in those classes for too many connections or statements, which
	// are transient.
	overloadCodes = []uint16{1203, 1226, 1461}
	// permanentCodes are permanent errors without a class: a misplaced aggregate, a host that is
	// not allowed, mixed collations, a read-only server, an invalid view, statement-based binary
	// logging, and a server that requires TLS.
	permanentCodes = []uint16{1111, 1130, 1267, 1270, 1271, 1290, 1356, 1665, 3159}
)

// classifyError marks non-retryable errors as permanent.
func classifyError(err error) error {
	if serverErr, ok := errors.AsType[*mysql.MySQLError](err); ok {
		if slices.Contains(permanentCodes, serverErr.Number) ||
			slices.Contains(permanentClasses, string(serverErr.SQLState[:2])) && !slices.Contains(overloadCodes, serverErr.Number) {
			return fault.Permanent(err)
		}
		return err
	}
	if errors.Is(err, mysql.ErrCleartextPassword) {
		return fault.Permanentf("the server requires the password in clear text; add sslmode=verify-full to the URL")
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	if untrusted || errors.Is(err, mysql.ErrNoTLS) || errors.Is(err, mysql.ErrUnknownPlugin) || errors.Is(err, wire.ErrParameter) {
		return fault.Permanent(err)
	}
	return err
}

// isDown reports whether a connection error is an outage, and not a rejection by the server.
func isDown(err error) bool {
	serverErr, responded := errors.AsType[*mysql.MySQLError](err)
	return !fault.IsPermanent(err) && (!responded || serverErr.Number == errShuttingDown)
}

// hasErrorNumber reports whether err is a server error with that number.
func hasErrorNumber(err error, number uint16) bool {
	serverErr, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && serverErr.Number == number
}
