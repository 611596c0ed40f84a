package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"

	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/server/httpapi"
)

// The exit statuses.
const (
	exitSuccess     = 0
	exitFailed      = 1
	exitUsage       = 2
	exitInterrupted = 130
)

func usagef(format string, args ...any) error {
	return apierror.Usage{Err: fmt.Errorf(format, args...)}
}

// reportError prints err and returns the corresponding exit status.
func (a *app) reportError(ctx context.Context, err error) int {
	switch {
	case err == nil:
		return exitSuccess
	case ctx.Err() != nil && errors.Is(err, context.Canceled):
		a.notef("interrupted")
		return exitInterrupted
	}
	a.notef("%s", a.restoreFilePath(err.Error()))
	switch {
	case ctx.Err() != nil:
		return exitInterrupted
	case isUsageError(err):
		return exitUsage
	}
	return exitFailed
}

func isUsageError(err error) bool {
	if apiErr, ok := errors.AsType[*httpapi.Error](err); ok {
		return apiErr.Code == "" && apiErr.Status < http.StatusInternalServerError
	}
	return errors.As(err, &apierror.Usage{}) || errors.As(err, &apierror.NotFound{}) || errors.As(err, &model.Problems{})
}

// restoreFilePath replaces the file's absolute path, which the server uses, with the path that the
// user typed.
func (a *app) restoreFilePath(message string) string {
	path, err := filepath.Abs(a.file)
	if err != nil {
		return message
	}
	return strings.ReplaceAll(message, path+":", a.file+":")
}
