package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/larder-cache/larder/internal/fault"
)

// permanentClasses are the non-retryable SQLSTATE classes: unsupported features, invalid data,
// authentication, missing databases and schemas, invalid SQL or privileges, and functions.
var permanentClasses = []string{"0A", "21", "22", "23", "25", "28", "2B", "2F", "38", "39", "3D", "3F", "42", "54", "P0"}

const (
	idleInTransactionTimeout = "25P03"
	lockUnavailable          = "55P03"
)

// A formattedError is a driver error with a single-line message.
type formattedError struct {
	text  string
	cause error
}

func (d formattedError) Error() string { return d.text }
func (d formattedError) Unwrap() error { return d.cause }

// Classify formats a driver error as one line, and marks it as permanent if it is not retryable.
func Classify(err error) error {
	if _, done := errors.AsType[formattedError](err); done || err == nil {
		return err
	}
	if serverErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		text := serverErr.Message
		if serverErr.Code == lockUnavailable {
			text = "another transaction, such as a migration, holds or awaits a lock on the table"
		} else if isRowSecurityError(serverErr) {
			text = "row security applies to the role that reads a table: " + text + "; give that role BYPASSRLS, or set `row_security: true` in the mapping to read only the visible rows"
		} else if serverErr.Hint != "" {
			text += "; " + serverErr.Hint
		}
		err = formattedError{strings.ReplaceAll(text, "\n", " "), serverErr}
		if slices.Contains(permanentClasses, serverErr.Code[:2]) && serverErr.Code != idleInTransactionTimeout {
			return fault.Permanent(err)
		}
		return err
	}
	if connectErr, ok := errors.AsType[*pgconn.ConnectError](err); ok {
		cause, _, _ := strings.Cut(connectErr.Unwrap().Error(), "\n")
		if i := strings.LastIndex(cause, ": "); i >= 0 {
			cause = cause[i+2:]
		}
		return formattedError{fmt.Sprintf("cannot reach PostgreSQL at %s:%d: %s", connectErr.Config.Host, connectErr.Config.Port, cause), err}
	}
	return err
}

// isDown reports whether a connection error is an outage. A server that responds is down only while
// it starts, recovers or shuts down.
func isDown(err error) bool {
	if errors.Is(err, errBeginTimeout) || errors.Is(err, errStandbyLagging) || errors.Is(err, errOtherServer) {
		return false
	}
	serverErr, responded := errors.AsType[*pgconn.PgError](err)
	return !responded || strings.HasPrefix(serverErr.Code, "57P")
}
