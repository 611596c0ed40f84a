// Package fault distinguishes retryable errors from permanent ones. An error is transient unless it
// is marked as permanent.
package fault

import (
	"errors"
	"fmt"
)

type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

// Permanent marks err as non-retryable. It returns nil if err is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanent{err}
}

// Permanentf formats a permanent error.
func Permanentf(format string, args ...any) error {
	return permanent{fmt.Errorf(format, args...)}
}

// IsPermanent reports whether err, or an error that it wraps, is permanent.
func IsPermanent(err error) bool {
	return errors.As(err, &permanent{})
}
