package model

import (
	"fmt"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// The schedules that are not time-based.
const (
	Never    Schedule = "none"
	Upstream Schedule = "upstream"
)

var namedSchedules = map[Schedule]string{
	"hourly":  "0 * * * *",
	"daily":   "0 0 * * *",
	"weekly":  "0 0 * * 0",
	"monthly": "0 0 1 * *",
	"yearly":  "0 0 1 1 *",
}

var cronFields = []struct{ name, validRange string }{
	{"minute", "0-59"},
	{"hour", "0-23"},
	{"day of month", "1-31"},
	{"month", "1-12 or jan-dec"},
	{"day of week", "0-7 or sun-sat"},
}

// Timed reports whether the schedule is time-based.
func (s Schedule) Timed() bool { return s != "" && s != Never && s != Upstream }

// Check returns an error if the schedule is invalid.
func (s Schedule) Check() error {
	if !s.Timed() {
		return nil
	}
	_, err := s.Parse()
	return err
}

// Next returns the first time after the given one at which the schedule fires,
// or the zero time if it never does. A nil zone is UTC.
func (s Schedule) Next(after time.Time, zone *time.Location) time.Time {
	parsed, err := s.Parse()
	if err != nil {
		return time.Time{}
	}
	return parsed.Next(after, zone)
}

// Interval returns the maximum time between two firings, or 0 if there are none.
func (s Schedule) Interval() time.Duration {
	parsed, err := s.Parse()
	if err != nil {
		return 0
	}
	return parsed.maxGap()
}

// Parse parses a timed schedule.
func (s Schedule) Parse() (ParsedSchedule, error) {
	line := string(s)
	if period, ok := strings.CutPrefix(line, "every "); ok {
		return parseEvery(strings.TrimSpace(period))
	}
	if named, ok := namedSchedules[s]; ok {
		line = named
	}
	fields := strings.Fields(line)
	switch {
	case len(fields) < 2:
		return ParsedSchedule{}, fmt.Errorf(`%q is not a schedule; write hourly, daily, weekly, monthly, yearly, "every 10s", a cron line or none`, line)
	case len(fields) != len(cronFields):
		return ParsedSchedule{}, fmt.Errorf("cron line %q has %d fields; it needs 5: minute, hour, day of month, month and day of week", line, len(fields))
	}
	var sets [5]uint64
	for i, field := range fields {
		set, ok := parseCronField(i, field)
		if !ok {
			return ParsedSchedule{}, fmt.Errorf("cron line %q: the %s field is %q; it takes %s", line, cronFields[i].name, field, cronFields[i].validRange)
		}
		sets[i] = set
	}
	starred := func(i int) bool { return strings.HasPrefix(fields[i], "*") || fields[i] == "?" }
	parsed := ParsedSchedule{
		Minutes: sets[0], Hours: sets[1], Days: sets[2], Months: sets[3], Weekdays: sets[4],
		EitherDay: !starred(2) && !starred(4),
		Fixed:     !starred(0) && !starred(1),
	}
	if parsed.nextWallTime(firstMonday).IsZero() {
		return ParsedSchedule{}, fmt.Errorf("cron line %q never fires: none of its months has that day of month", line)
	}
	return parsed, nil
}

func parseEvery(period string) (ParsedSchedule, error) {
	parsed, err := ParseDuration(period)
	every := time.Duration(parsed)
	if err != nil || every < time.Second || every%time.Second != 0 {
		return ParsedSchedule{}, fmt.Errorf(`"every %s" needs a duration in whole seconds, such as 10s, 5m or 2d`, period)
	}
	return ParsedSchedule{Every: every}, nil
}

// parseCronField parses one field separately, so that an error can name it.
func parseCronField(index int, field string) (uint64, bool) {
	if index == 4 {
		field = sundayAsZero(field)
	}
	line := []string{"*", "*", "*", "*", "*"}
	line[index] = field
	// The leading seconds prevent the parser from reading the field as a time zone.
	parser := cron.NewParser(cron.Second | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow)
	parsed, err := parser.Parse("0 " + strings.Join(line, " "))
	spec, ok := parsed.(*cron.SpecSchedule)
	if err != nil || !ok {
		return 0, false
	}
	const star = 1 << 63
	set := []uint64{spec.Minute, spec.Hour, spec.Dom, spec.Month, spec.Dow}[index] &^ star
	return set, set != 0
}

// sundayAsZero rewrites the 7 that cron allows for Sunday and the parser does not.
func sundayAsZero(field string) string {
	items := strings.Split(field, ",")
	for i, item := range items {
		if item == "7" {
			items[i] = "0"
		} else if from, ok := strings.CutSuffix(item, "-7"); ok {
			items[i] = from + "-6,0"
		}
	}
	return strings.Join(items, ",")
}
