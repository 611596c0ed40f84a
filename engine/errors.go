package engine

import (
	"errors"
	"strings"

	"github.com/duckdb/duckdb-go/v2"

	"github.com/larder-cache/larder/internal/fault"
)

// SpillLimitMessage is the error message for work that exceeds both the memory limit and the spill
// limit.
const SpillLimitMessage = "the operation needs more disk space than storage.spill_limit allows, which defaults to half of the space that was free at startup"

// ClassifyError marks DuckDB's errors about a statement or its values as permanent, and truncates
// them to their first line, which omits the generated SQL.
func ClassifyError(err error) error {
	var cause *duckdb.Error
	if !errors.As(err, &cause) {
		return err
	}
	if strings.Contains(cause.Msg, "max_temp_directory_size") {
		return &duckdb.Error{Type: duckdb.ErrorTypeOutOfMemory, Msg: SpillLimitMessage}
	}
	// Running out of memory may be transient, since other queries share the limit. DuckDB's hint
	// names settings that are locked here.
	if message, _, found := strings.Cut(cause.Msg, "\n\nPossible solutions:"); found {
		return &duckdb.Error{Type: duckdb.ErrorTypeOutOfMemory, Msg: message + "; raise storage.memory_limit"}
	}
	switch cause.Type {
	case duckdb.ErrorTypeParser, duckdb.ErrorTypeSyntax, duckdb.ErrorTypeBinder, duckdb.ErrorTypeConversion,
		duckdb.ErrorTypeOutOfRange, duckdb.ErrorTypeDecimal, duckdb.ErrorTypeDivideByZero,
		duckdb.ErrorTypeInvalidInput, duckdb.ErrorTypeMismatchType, duckdb.ErrorTypeNotImplemented,
		duckdb.ErrorTypePermission:
		line, _, _ := strings.Cut(strings.TrimPrefix(cause.Msg, "Invalid Input Error: "), "\n")
		return fault.Permanent(&duckdb.Error{Type: cause.Type, Msg: line})
	case duckdb.ErrorTypeIO:
		line, _, _ := strings.Cut(cause.Msg, "\n")
		return &duckdb.Error{Type: cause.Type, Msg: line}
	default:
		return err
	}
}
