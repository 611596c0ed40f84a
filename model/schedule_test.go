package model

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/larder-cache/larder/internal/seeded"
)

func listFirings(t *testing.T, schedule Schedule, zoneName, after string, count int) []string {
	t.Helper()
	zone, err := time.LoadLocation(zoneName)
	require.NoError(t, err)
	at, err := time.ParseInLocation(time.DateTime, after, zone)
	require.NoError(t, err)
	var times []string
	for range count {
		at = schedule.Next(at, zone)
		times = append(times, at.Format("Mon 2006-01-02 15:04 -0700"))
	}
	return times
}

func TestFixedTimeFiresOnceAcrossBothDSTTransitions(t *testing.T) {
	require.Equal(t, []string{"Sat 2026-03-28 02:30 +0100", "Sun 2026-03-29 03:00 +0200", "Mon 2026-03-30 02:30 +0200"},
		listFirings(t, "30 2 * * *", "Europe/Paris", "2026-03-28 00:00:00", 3))
	require.Equal(t, []string{"Sat 2026-10-24 02:30 +0200", "Sun 2026-10-25 02:30 +0200", "Mon 2026-10-26 02:30 +0100"},
		listFirings(t, "30 2 * * *", "Europe/Paris", "2026-10-24 00:00:00", 3))
	require.Equal(t, []string{"Sun 2026-09-06 01:00 -0300", "Mon 2026-09-07 00:00 -0300"},
		listFirings(t, "daily", "America/Santiago", "2026-09-05 12:00:00", 2), "this zone's DST transition skips midnight")
}

func TestHourlyIntervalIsConstantAcrossDSTTransition(t *testing.T) {
	require.Equal(t, []string{"Sun 2026-10-25 02:00 +0200", "Sun 2026-10-25 02:00 +0100", "Sun 2026-10-25 03:00 +0100"},
		listFirings(t, "hourly", "Europe/Paris", "2026-10-25 01:30:00", 3))
}

func TestDayOfMonthAndWeekdayEachFire(t *testing.T) {
	require.Equal(t, []string{"Mon 2026-03-30 00:00 +0000", "Wed 2026-04-01 00:00 +0000", "Mon 2026-04-06 00:00 +0000"},
		listFirings(t, "0 0 1 * 1", "UTC", "2026-03-25 00:00:00", 3))
	require.Equal(t, []string{"Mon 2026-04-13 00:00 +0000"},
		listFirings(t, "0 0 */2 * 1", "UTC", "2026-04-01 00:00:00", 1), "with a star, cron requires both day fields to match")
	require.Equal(t, []string{"Sat 2026-04-04 00:00 +0000", "Sun 2026-04-05 00:00 +0000"},
		listFirings(t, "0 0 * * 6-7", "UTC", "2026-04-01 00:00:00", 2))
}

func TestInvalidScheduleErrorNamesItsCause(t *testing.T) {
	for schedule, expected := range map[Schedule]string{
		"61 * * * *":       "the minute field",
		"0 24 * * *":       "the hour field",
		"0 0 0 * *":        "the day of month field",
		"0 0 * jam *":      "the month field",
		"0 0 * * 8":        "the day of week field",
		"*/0 * * * *":      "the minute field",
		", * * * *":        "the minute field",
		"TZ=UTC * * * *":   "the minute field",
		"0 0 * * * 2030":   "has 6 fields",
		"0 0 30 2 *":       "never fires",
		"every 500ms":      "whole seconds",
		"every other week": "whole seconds",
		"dayly":            "write hourly, daily",
	} {
		require.ErrorContains(t, schedule.Check(), expected, schedule)
		require.True(t, schedule.Next(time.Now(), nil).IsZero(), schedule)
	}
}

func TestIntervalIsTheMaximumGap(t *testing.T) {
	for schedule, expected := range map[Schedule]time.Duration{
		"every 10s": 10 * time.Second, "every 2d": 48 * time.Hour, "*/5 * * * *": 5 * time.Minute,
		"daily": 24 * time.Hour, "0 9-17 * * mon-fri": 64 * time.Hour, "monthly": 31 * 24 * time.Hour,
		"0 0 29 2 *": 1461 * 24 * time.Hour, Upstream: 0, Never: 0,
	} {
		require.Equal(t, expected, schedule.Interval(), schedule)
	}
}

func TestDailyTimeFiresOncePerDayInEveryKindOfZone(t *testing.T) {
	zones := []string{"Europe/Paris", "America/New_York", "Australia/Lord_Howe", "America/Havana", "Antarctica/Troll", "Asia/Kathmandu"}
	seeded.Check(t, func(t *rapid.T) {
		zone, err := time.LoadLocation(rapid.SampledFrom(zones).Draw(t, "zone"))
		require.NoError(t, err)
		schedule := Schedule(fmt.Sprintf("%d %d * * *", rapid.IntRange(0, 59).Draw(t, "minute"), rapid.IntRange(0, 4).Draw(t, "hour")))
		year := rapid.IntRange(2024, 2045).Draw(t, "year")
		at := time.Date(year, 1, 1, 0, 0, 0, 0, zone).Add(-time.Second)
		for day := range 366 {
			at = schedule.Next(at, zone)
			require.Equal(t, time.Date(year, 1, 1+day, 0, 0, 0, 0, time.UTC).Format(time.DateOnly), at.Format(time.DateOnly))
		}
	})
}
