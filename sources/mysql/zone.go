package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources/mysql/wire"
)

// A session is in UTC, except while it reads a view, `sql` or `where`: those must mean what they do
// to the source's own users. The server then sends and compares a TIMESTAMP as a local time, which
// is ambiguous when clocks are set back, so larder converts it through its Unix time.

// sourceZoneSQL is the server's default time zone, or "" if that is UTC.
const sourceZoneSQL = "if(if(@@global.time_zone = 'SYSTEM', @@system_time_zone, @@global.time_zone) in ('UTC', 'Etc/UTC', '+00:00'), '', @@global.time_zone)"

const (
	utcZone  = "+00:00"
	epochSQL = "timestamp '1970-01-01 00:00:00'"
	// maxClockChangeHours bounds how far a zone's clocks are set back.
	maxClockChangeHours = 2
)

// setZone sets the session's time zone. "" means UTC.
func (s *session) setZone(ctx context.Context, zone string) error {
	if zone == s.zone {
		return nil
	}
	name := zone
	if name == "" {
		name = utcZone
	}
	err := s.exec(ctx, "set time_zone = "+textLiteral(name))
	if err == nil {
		s.zone = zone
	}
	return err
}

// useSourceZone switches c to the server's default time zone until it is acquired again.
func (r *relation) useSourceZone(ctx context.Context, c *session) error {
	if r.zone = c.sourceZone; r.losesTimestampsInZone() {
		r.zone = ""
	}
	for i := range r.columns {
		r.columns[i].isLocalTime = r.zone != "" && r.columns[i].field.Type == wire.Timestamp
	}
	return c.setZone(ctx, r.zone)
}

// losesTimestampsInZone reports whether r must be read in UTC for its TIMESTAMP values to be exact.
// Through a view or a subquery MySQL, unlike MariaDB, passes them to unix_timestamp as local times,
// so those in the hour that repeats would arrive an hour early.
func (r *relation) losesTimestampsInZone() bool {
	isOffset := strings.HasPrefix(r.zone, "+") || strings.HasPrefix(r.zone, "-")
	return !r.mariadb && !isOffset && (r.table == nil || r.table.View) &&
		slices.ContainsFunc(r.columns, func(c column) bool { return c.field.Type == wire.Timestamp })
}

// utcExpr converts a column with isLocalTime to a DATETIME in UTC. A zero date stays one.
func (c column) utcExpr() string {
	return fmt.Sprintf("if(month(%s) = 0, %[1]s, timestampadd(microsecond, unix_timestamp(%[1]s) * 1000000, %s))", quoteName(c.Name), epochSQL)
}

// localRangeSQL returns a condition, which can use an index, that holds wherever the comparison f on
// a column with isLocalTime does.
func (c column) localRangeSQL(f parts.Filter, l literal) string {
	utc, _ := model.ParseISOTimestamp(f.Values[0]) // the zero time is handled below
	bound, marginHours := "convert_tz("+l.sql+", '"+utcZone+"', @@time_zone)", maxClockChangeHours
	switch {
	case utc.Year() >= 9999 || utc.Before(time.Time{}.AddDate(0, 0, 1)):
		return "true"
	case utc.Year() <= 1970 || utc.Year() >= 2038: // outside the range of convert_tz
		bound, marginHours = l.sql, 24
	}
	switch {
	case slices.Contains([]parts.Op{parts.OpLess, parts.OpLessOrEqual}, f.Op):
		return fmt.Sprintf("%s <= timestampadd(hour, %d, %s)", quoteName(c.Name), marginHours, bound)
	case slices.Contains([]parts.Op{parts.OpGreater, parts.OpGreaterOrEqual}, f.Op):
		return fmt.Sprintf("%s >= timestampadd(hour, -%d, %s)", quoteName(c.Name), marginHours, bound)
	}
	return "true"
}
