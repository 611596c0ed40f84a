package stream

import (
	"context"
	"errors"
	"regexp"
	"strings"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/query/pg"
)

// errorMappings maps DuckDB's errors to SQLSTATEs, by the first pattern that matches. An entry with
// an empty message uses DuckDB's.
var errorMappings = []struct {
	pattern       *regexp.Regexp
	code, message string
}{
	{regexp.MustCompile(`Division by zero`), pg.DivisionByZero, "division by zero"},
	{regexp.MustCompile(`More than one row returned`), pg.Cardinality, "more than one row returned by a subquery used as an expression"},
	{regexp.MustCompile(`column "?c\d+"? must appear in the GROUP BY`), pg.Grouping, "a subquery's column must appear in the GROUP BY clause or be used in an aggregate function"},
	{regexp.MustCompile(`GROUP BY|GROUPING|aggregate`), pg.Grouping, ""},
	{regexp.MustCompile(`Like pattern must not end`), pg.InvalidEscape, ""},
	{regexp.MustCompile(`^Out of Memory.*failed to offload|storage\.spill_limit`), pg.DiskFull, engine.SpillLimitMessage},
	{regexp.MustCompile(`^Out of Memory`), pg.OutOfMemory, "the query needs more memory than storage.memory_limit leaves it"},
	{regexp.MustCompile(`(?i)(date|time|timestamp|interval)\b.* out of range|^Conversion Error: (date|time)`), pg.DatetimeOverflow, ""},
	{regexp.MustCompile(`^Out of Range|Overflow|out of range|to DECIMAL|Failed to cast decimal|undefined outside|can't be cast`), pg.OutOfRange, ""},
	{regexp.MustCompile(`^Conversion`), pg.InvalidText, ""},
	{regexp.MustCompile(`^Invalid Input.* not supported$`), pg.NotSupported, ""},
	{regexp.MustCompile(`^Invalid Input`), pg.InvalidParameter, ""},
	{regexp.MustCompile(`(?i)expression depth|memory exhausted|recursion`), pg.TooComplex, "the query is nested too deeply"},
	{regexp.MustCompile(`^(Binder|Not implemented|Parser|INTERNAL|Invalid type|Mismatch Type)`), pg.NotSupported, ""},
}

// ClassifyError converts a DuckDB error message to a *pg.Error, or returns the cause if ctx is
// done.
func ClassifyError(ctx context.Context, message string) *pg.Error {
	if ctx.Err() != nil {
		if cause, ok := errors.AsType[*pg.Error](context.Cause(ctx)); ok {
			return cause
		}
		return &pg.Error{Code: pg.Cancelled, Message: "the query was cancelled", Cause: ctx.Err()}
	}
	message, _, _ = strings.Cut(message, "\n") // the rest quotes the translated SQL
	if raised, ok := pg.DecodeError(message); ok {
		return raised
	}
	for _, mapping := range errorMappings {
		if !mapping.pattern.MatchString(message) {
			continue
		}
		if mapping.message != "" {
			message = mapping.message
		} else if _, plain, ok := strings.Cut(message, " Error: "); ok {
			message = plain
		}
		return &pg.Error{Code: mapping.code, Message: message}
	}
	return &pg.Error{Code: pg.Internal, Message: message}
}
