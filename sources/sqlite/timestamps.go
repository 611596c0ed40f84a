package sqlite

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"modernc.org/sqlite"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/model"
)

// sortableLayout formats timestamps so that their text order is their chronological order.
const sortableLayout = "2006-01-02 15:04:05.999999"

// The range of the years 1 to 9999, in seconds since 1970.
const minUnixSeconds, maxUnixSeconds = -62_135_596_800, 253_402_300_799

// larder_time(value, column, truncates, unit, origin) normalizes timestamps to sortableLayout.
// SQLite's own functions would round them to milliseconds. A value that is not a timestamp is an
// error, since a filter would otherwise silently omit its row. The last three arguments are the
// fields of a model.ColumnType.
func init() {
	sqlite.MustRegisterDeterministicScalarFunction("larder_time", 5, func(_ *sqlite.FunctionContext, args []driver.Value) (driver.Value, error) {
		if args[0] == nil {
			return nil, nil
		}
		column, _ := args[1].(string)
		unit, _ := args[3].(int64)
		origin, _ := args[4].(int64)
		timestamp, err := parseTimestamp(formatValue(args[0]), column, model.ColumnType{Truncates: args[2] == int64(1), Unit: time.Duration(unit), Origin: origin})
		return timestamp.Format(sortableLayout), err
	})
}

// timestampSQL returns the call of larder_time for the column called name.
func timestampSQL(name string, declared model.ColumnType) string {
	return fmt.Sprintf("larder_time(%s, %s, %t, %d, %d)", sqltext.Name(name), sqltext.String(name), declared.Truncates, declared.Unit, declared.Origin)
}

// parseTimestamp converts text, a value of column, to a timestamp in whole microseconds.
func parseTimestamp(text, column string, declared model.ColumnType) (time.Time, error) {
	wallClock, _, _ := strings.Cut(text, " m=") // Go's time.Time.String appends a monotonic clock reading
	timestamp, isISO := model.ParseISOTimestamp(wallClock)
	var problem error
	switch {
	case !isISO:
		timestamp, problem = parseNumericTimestamp(text, declared)
	case timestamp.Nanosecond()%1000 != 0 && !declared.Truncates:
		problem = errors.New("has digits beyond microseconds; declare the column as timestamp(6) or timestamptz(6) in `columns:` to discard them, or as text")
	}
	if problem != nil {
		return time.Time{}, fault.Permanentf("column %q: %.64q %w", column, text, problem)
	}
	return timestamp.Truncate(time.Microsecond).UTC(), nil
}

func parseNumericTimestamp(text string, declared model.ColumnType) (time.Time, error) {
	const numericTypes = "epoch_seconds, epoch_milliseconds, epoch_microseconds, epoch_nanoseconds or julian_day"
	number, err := strconv.ParseFloat(text, 64)
	seconds := float64(declared.Origin) + number*declared.Unit.Seconds()
	switch {
	case err != nil:
		return time.Time{}, errors.New("is not an ISO 8601 date or timestamp; declare the column as text in `columns:`")
	case declared.Unit == 0:
		return time.Time{}, errors.New("is a number with no unit; declare the column in `columns:` as " + numericTypes)
	case math.IsNaN(seconds) || seconds < minUnixSeconds || seconds > maxUnixSeconds:
		return time.Time{}, errors.New("is outside the years 1 to 9999 in its declared unit; choose another of " + numericTypes)
	case declared.Unit > time.Second:
		// A Julian day in a double is precise to 40 microseconds, so SQLite rounds it to milliseconds.
		return time.UnixMilli(declared.Origin*1000 + int64(math.Round(number*float64(declared.Unit.Milliseconds())))), nil
	}
	whole, fraction := math.Modf(number)
	count, err := strconv.ParseInt(text, 10, 64) // unlike number, it is exact above 2^53
	if err != nil {
		count = int64(whole)
	}
	perSecond := int64(time.Second / declared.Unit)
	remainder := time.Duration(fraction * float64(declared.Unit)).Round(time.Microsecond)
	return time.Unix(count/perSecond, count%perSecond*int64(declared.Unit)).Add(remainder), nil
}
