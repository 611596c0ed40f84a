// Package apierror defines the error types that frontends map to HTTP statuses, SQLSTATEs and exit
// statuses.
package apierror

import (
	"errors"
	"fmt"

	"github.com/larder-cache/larder/model"
)

// Usage reports an invalid request or invalid definitions: exit status 2, HTTP 400. For invalid
// definitions, Err is a model.Problems.
type Usage struct{ Err error }

func (e Usage) Error() string { return e.Err.Error() }
func (e Usage) Unwrap() error { return e.Err }

// NotFound reports that a request names something unknown: HTTP 404.
type NotFound struct{ Err error }

func (e NotFound) Error() string { return e.Err.Error() }
func (e NotFound) Unwrap() error { return e.Err }

// Usagef returns a Usage error, formatted as by fmt.Errorf.
func Usagef(format string, args ...any) error { return Usage{fmt.Errorf(format, args...)} }

// NotFoundf returns a NotFound error, formatted as by fmt.Errorf.
func NotFoundf(format string, args ...any) error { return NotFound{fmt.Errorf(format, args...)} }

// FromModel wraps an error of the model as NotFound or Usage.
func FromModel(err error) error {
	if errors.As(err, &model.UnknownError{}) {
		return NotFound{err}
	}
	return Usage{err}
}
