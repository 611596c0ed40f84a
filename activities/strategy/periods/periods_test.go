package periods

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
)

var schema = parts.Schema{
	{Name: "at", Type: parts.Type{Kind: parts.TimestampTZ}},
	{Name: "wall", Type: parts.Type{Kind: parts.Timestamp}},
	{Name: "day", Type: parts.Type{Kind: parts.Date}},
	{Name: "region", Type: parts.Type{Kind: parts.Text}},
}

func loadZone(t *testing.T, name string) *time.Location {
	zone, err := time.LoadLocation(name)
	require.NoError(t, err)
	return zone
}

func TestPeriodsTileTimeInEveryZone(t *testing.T) {
	names := map[model.Grain]string{model.ByHour: "2006-01-02 15", model.ByDay: "2006-01-02", model.ByMonth: "2006-01", model.ByYear: "2006"}
	random := rand.New(rand.NewPCG(1, 2))
	// These zones skip midnight, repeat it, or have a fractional-hour offset.
	for _, name := range []string{"UTC", "Europe/Paris", "America/Sao_Paulo", "America/Havana", "Asia/Beirut", "Asia/Kathmandu"} {
		zone := loadZone(t, name)
		for by, layout := range names {
			calendar, err := NewCalendar(schema[0], by, zone)
			require.NoError(t, err)
			for range 500 {
				at := time.Unix(1_400_000_000+random.Int64N(150_000_000), 0).In(zone)
				if _, change := at.ZoneBounds(); !change.IsZero() && change.Year() < 2030 {
					at = change.Add(time.Duration(random.Int64N(int64(50*time.Hour))) - 25*time.Hour)
				}
				start, next := calendar.Floor(at), calendar.Next(at)
				require.True(t, !start.After(at) && next.After(at), "%s by %s: %s to %s", at, by, start, next)
				require.Equal(t, at.Format(layout), start.Format(layout))
				require.Equal(t, at.Format(layout), next.Add(-time.Microsecond).Format(layout))
				require.True(t, calendar.Floor(next).Equal(next), "%s by %s", at, by)
			}
		}
	}
}

func TestBackfillWidensToWholePartitions(t *testing.T) {
	for _, c := range []struct {
		column   string
		by       model.Grain
		work     model.Work
		expected string
	}{
		{"at", model.ByMonth, model.Work{From: "2026-03-15", To: "2026-04-02"}, `(("at" >= '2026-02-28 23:00:00+00') and ("at" < '2026-04-30 22:00:00+00'))`},
		{"day", model.ByMonth, model.Work{From: "2026-03", To: "2026-04"}, `(("day" >= '2026-03-01') and ("day" < '2026-04-01'))`},
		{"day", model.ByDay, model.Work{To: "2026/3/5"}, `"day" < '2026-03-05'`},
		{"wall", model.ByHour, model.Work{From: "2026-03-29 02:30"}, `"wall" >= '2026-03-29 02:00:00'`},
		{"wall", model.ByHour, model.Work{From: "2026-07-01T10:30:00Z"}, `"wall" >= '2026-07-01 12:00:00'`},
		{"day", model.ByYear, model.Work{Partition: map[string]string{"day": "NULL"}}, `"day" is null`},
		{"day", model.ByYear, model.Work{Partition: map[string]string{"region": "d'Or", "day": "2025"}},
			`(((("day" >= '2025-01-01') and ("day" < '2026-01-01'))) and ("region" in ('d''Or')))`},
	} {
		layout, err := NewLayout([]model.Partition{{Column: c.column, By: c.by}, {Column: "region", By: model.ByValue}}, schema, loadZone(t, "Europe/Paris"))
		require.NoError(t, err)
		filter, err := layout.Backfill(c.work)
		require.NoError(t, err)
		require.Equal(t, c.expected, filter.SQL())
	}
}

func TestBadPartitionsAndWindowsAreNamed(t *testing.T) {
	for expected, partition := range map[string]model.Partition{
		`did you mean "region"?`:   {Column: "regoin", By: model.ByDay},
		`"region" is text`:         {Column: "region", By: model.ByMonth},
		`date, which has no hour;`: {Column: "day", By: model.ByHour},
	} {
		_, err := NewLayout([]model.Partition{partition}, schema, time.UTC)
		require.ErrorContains(t, err, expected)
	}
	layout, err := NewLayout([]model.Partition{{Column: "day", By: model.ByMonth}}, schema, time.UTC)
	require.NoError(t, err)
	for expected, work := range map[string]model.Work{
		"must be later than":            {From: "2026-03-20", To: "2026-03-10"},
		`"01/02/2026" is not a date`:    {From: "01/02/2026"},
		`partitioned by day, not by "r`: {Partition: map[string]string{"region": "EMEA"}},
	} {
		_, err := layout.Backfill(work)
		require.ErrorContains(t, err, expected)
	}
}

func TestSplitRejectsTooManyChunks(t *testing.T) {
	calendar, err := NewCalendar(schema[0], model.ByHour, time.UTC)
	require.NoError(t, err)
	_, err = calendar.Starts(time.Unix(0, 0), time.Unix(1_700_000_000, 0))
	require.ErrorIs(t, err, ErrTooManyChunks)
}
