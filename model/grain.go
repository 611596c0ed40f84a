package model

import "time"

// Floor returns the start of the period that contains t, in t's zone.
func (g Grain) Floor(t time.Time) time.Time {
	year, month, day := t.Date()
	switch g {
	case ByYear:
		return startOfDay(year, time.January, 1, t.Location())
	case ByMonth:
		return startOfDay(year, month, 1, t.Location())
	case ByHour:
		// Subtracting distinguishes the two hours that share a wall-clock time at a DST transition.
		return t.Add(-time.Duration(t.Minute()*60+t.Second())*time.Second - time.Duration(t.Nanosecond()))
	default:
		return startOfDay(year, month, day, t.Location())
	}
}

// Next returns the start of the period after the one that contains t.
func (g Grain) Next(t time.Time) time.Time {
	year, month, day := t.Date()
	switch g {
	case ByYear:
		return startOfDay(year+1, time.January, 1, t.Location())
	case ByMonth:
		return startOfDay(year, month+1, 1, t.Location())
	case ByHour:
		return g.Floor(t).Add(time.Hour)
	default:
		return startOfDay(year, month, day+1, t.Location())
	}
}

// startOfDay returns midnight, or the end of the DST transition that skips it.
func startOfDay(year int, month time.Month, day int, zone *time.Location) time.Time {
	start := time.Date(year, month, day, 0, 0, 0, 0, zone)
	if start.Hour() > 12 {
		_, start = start.ZoneBounds()
	}
	return start
}
