package model

import (
	"math/bits"
	"time"
)

const (
	oneDay = 24 * time.Hour
	// calendarDays is how long the calendar takes to repeat its dates and weekdays.
	calendarDays = 28 * 366
)

var firstMonday = time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC)

// A ParsedSchedule is a period, or the bit sets of a cron line, in which bit n represents the value
// n.
type ParsedSchedule struct {
	Every time.Duration // aligned to the Unix epoch

	Minutes, Hours, Days, Months, Weekdays uint64

	// EitherDay is cron's rule that a line with both a day of month and a day of
	// week fires on each of them.
	EitherDay bool
	// Fixed is true if the line specifies its times of day. Such a time fires once when a DST
	// transition repeats it, and at the transition when that skips it.
	Fixed bool
}

// Next returns the first firing after the given time. A nil zone is UTC.
func (t ParsedSchedule) Next(after time.Time, zone *time.Location) time.Time {
	if zone == nil {
		zone = time.UTC
	}
	if t.Every > 0 {
		period := int64(t.Every / time.Second)
		return time.Unix((after.Unix()/period+1)*period, 0).In(zone)
	}
	// Each iteration examines one interval with a constant UTC offset.
	for from := after.Truncate(time.Minute).Add(time.Minute).In(zone); ; {
		if t.firesAtTransition(from) {
			return from
		}
		wall := t.nextWallTime(wallClock(from))
		if wall.IsZero() {
			return time.Time{}
		}
		next := from.Add(wall.Sub(wallClock(from)))
		switch end := findOffsetEnd(from); {
		case !end.IsZero() && !next.Before(end):
			from = end
		case t.Repeats(next):
			from = next.Add(time.Minute)
		default:
			return next
		}
	}
}

// findOffsetEnd returns a time after from until which the UTC offset is constant, or zero if the
// offset never changes.
func findOffsetEnd(from time.Time) time.Time {
	_, end := from.ZoneBounds()
	if !end.IsZero() && !end.After(from) {
		// Where a zone follows a rule, the time package ends a leap year a day early.
		return from.Add(time.Hour)
	}
	return end
}

// Skipped returns the DST transitions between from and to, in from's zone, at which the schedule
// fires only because the transition skips one of its times.
func (t ParsedSchedule) Skipped(from, to time.Time) []time.Time {
	var transitions []time.Time
	for at := findOffsetEnd(from); !at.IsZero() && at.Before(to); at = findOffsetEnd(at) {
		if t.firesAtTransition(at) {
			transitions = append(transitions, at)
		}
	}
	return transitions
}

// firesAtTransition reports whether a DST transition at that instant, in its own zone, skips a
// fixed time of the schedule.
func (t ParsedSchedule) firesAtTransition(transition time.Time) bool {
	skipped := offsetChange(transition)
	if !t.Fixed || skipped <= 0 {
		return false
	}
	return t.nextWallTime(wallClock(transition).Add(-skipped)).Before(wallClock(transition))
}

// Repeats reports whether at is the second occurrence of a wall-clock time in its zone, at which
// the schedule does not fire again.
func (t ParsedSchedule) Repeats(at time.Time) bool {
	start, _ := at.ZoneBounds()
	return t.Fixed && !start.IsZero() && at.Sub(start) < -offsetChange(start)
}

// offsetChange returns how much the UTC offset increases at the given instant.
func offsetChange(at time.Time) time.Duration {
	_, before := at.Add(-time.Second).Zone()
	_, after := at.Zone()
	return time.Duration(after-before) * time.Second
}

// wallClock returns the wall-clock time of at, as a time in UTC.
func wallClock(at time.Time) time.Time {
	_, offset := at.Zone()
	return at.UTC().Add(time.Duration(offset) * time.Second)
}

// nextWallTime returns the first minute at or after wall that the cron line matches.
func (t ParsedSchedule) nextWallTime(wall time.Time) time.Time {
	for day, n := wall.Truncate(oneDay), 0; n < calendarDays; day, n = day.Add(oneDay), n+1 {
		if !t.firesOn(day) {
			continue
		}
		for _, offset := range t.timesOfDay() {
			if at := day.Add(offset); !at.Before(wall) {
				return at
			}
		}
	}
	return time.Time{}
}

func (t ParsedSchedule) firesOn(day time.Time) bool {
	_, month, date := day.Date()
	onDate, onWeekday := t.Days>>date&1 == 1, t.Weekdays>>day.Weekday()&1 == 1
	if t.Months>>month&1 == 0 {
		return false
	}
	return onDate && onWeekday || t.EitherDay && (onDate || onWeekday)
}

func (t ParsedSchedule) timesOfDay() []time.Duration {
	var times []time.Duration
	minutes := ListSetBits(t.Minutes)
	for _, hour := range ListSetBits(t.Hours) {
		for _, minute := range minutes {
			times = append(times, time.Duration(hour*60+minute)*time.Minute)
		}
	}
	return times
}

// ListSetBits lists the values in one of a ParsedSchedule's bit sets.
func ListSetBits(set uint64) []int {
	var values []int
	for ; set != 0; set &= set - 1 {
		values = append(values, bits.TrailingZeros64(set))
	}
	return values
}

func (t ParsedSchedule) maxGap() time.Duration {
	if t.Every > 0 {
		return t.Every
	}
	times := t.timesOfDay()
	largestGap := time.Duration(t.maxGapInDays())*oneDay - times[len(times)-1] + times[0]
	for i := 1; i < len(times); i++ {
		largestGap = max(largestGap, times[i]-times[i-1])
	}
	return largestGap
}

func (t ParsedSchedule) maxGapInDays() int {
	days := calendarDays
	if bits.OnesCount64(t.Days) == 31 && bits.OnesCount64(t.Months) == 12 {
		days = 14
	}
	largestGap, last := 1, -1
	for n := range days {
		if !t.firesOn(firstMonday.Add(time.Duration(n) * oneDay)) {
			continue
		}
		if last >= 0 {
			largestGap = max(largestGap, n-last)
		}
		last = n
	}
	return largestGap
}
