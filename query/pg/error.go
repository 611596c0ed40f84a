package pg

import (
	"errors"
	"fmt"
	"regexp"
)

// An Error is a query's failure, with the SQLSTATE that PostgreSQL would report.
type Error struct {
	Code    string
	Message string
	// Position is a 1-based character offset in the query. Zero means unknown.
	Position int
	// Cause is the wrapped error of a source or a tier, if any.
	Cause error
}

func (e *Error) Error() string { return e.Message }

func (e *Error) Unwrap() error { return e.Cause }

// SQLState returns the error's code.
func (e *Error) SQLState() string { return e.Code }

// Errorf formats an error with a SQLSTATE.
func Errorf(code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Code returns the SQLSTATE of err, which is Internal for one that has none.
func Code(err error) string {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return Internal
}

// The SQLSTATEs that larder raises.
const (
	ConnectionFailure  = "08006"
	ProtocolViolation  = "08P01"
	NotSupported       = "0A000"
	Cardinality        = "21000"
	DataException      = "22000"
	OutOfRange         = "22003"
	InvalidDatetime    = "22007"
	DatetimeOverflow   = "22008"
	SubstringError     = "22011"
	DivisionByZero     = "22012"
	InvalidRegex       = "2201B"
	InvalidLogarithm   = "2201E"
	InvalidPower       = "2201F"
	InvalidLimit       = "2201W"
	InvalidCharacter   = "22021"
	InvalidParameter   = "22023"
	InvalidEscape      = "22025"
	InvalidText        = "22P02"
	ReadOnly           = "25006"
	RunFailed          = "38000"
	Denied             = "42501"
	Syntax             = "42601"
	AmbiguousColumn    = "42702"
	UndefinedColumn    = "42703"
	UndefinedObject    = "42704"
	DuplicateAlias     = "42712"
	AmbiguousFunction  = "42725"
	Grouping           = "42803"
	TypeMismatch       = "42804"
	WrongObject        = "42809"
	CannotCast         = "42846"
	UndefinedFunction  = "42883"
	UndefinedTable     = "42P01"
	UndefinedParameter = "42P02"
	InvalidReference   = "42P10"
	Windowing          = "42P20"
	DiskFull           = "53100"
	OutOfMemory        = "53200"
	TooLarge           = "54000"
	TooComplex         = "54001"
	NotAvailable       = "55000"
	Cancelled          = "57014"
	Internal           = "XX000"
)

var encodedErrorSyntax = regexp.MustCompile(`(?s)larder\[(\w{5})\] (.*)`)

// EncodeError formats an error so that its SQLSTATE can be recovered from a DuckDB error message.
func EncodeError(code, message string) string { return "larder[" + code + "] " + message }

// DecodeError extracts the error that EncodeError embedded in a DuckDB error message.
func DecodeError(message string) (*Error, bool) {
	match := encodedErrorSyntax.FindStringSubmatch(message)
	if match == nil {
		return nil, false
	}
	return &Error{Code: match[1], Message: match[2]}, true
}
