package watermark

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
)

const lookback = 5 * time.Minute

// A simulation models a table with a clock and open transactions, and a cache of it.
type simulation struct {
	column Column
	now    time.Time
	next   uint64
	open   map[uint64]int64 // the watermark value that each transaction wrote
	rows   map[uint64]int64

	state  State
	cached map[uint64]bool
}

func newSimulation(t *testing.T, kind parts.Kind, zone *time.Location, now time.Time) *simulation {
	column, err := NewColumn(parts.Column{Name: "at", Type: parts.Type{Kind: kind}}, zone)
	require.NoError(t, err)
	return &simulation{column: column, now: now, next: 1, open: map[uint64]int64{}, rows: map[uint64]int64{}, cached: map[uint64]bool{}}
}

func (sim *simulation) begin(stamp int64) uint64 {
	sim.open[sim.next] = stamp
	sim.next++
	return sim.next - 1
}

func (sim *simulation) commit(id uint64) {
	sim.rows[id] = sim.open[id]
	delete(sim.open, id)
}

func (sim *simulation) refresh(t *testing.T) (read int) {
	maximum, err := sim.column.FindMaximum(sim.now, func(filter parts.Filter) (string, error) {
		var stamps []int64
		for _, stamp := range sim.rows {
			if filter.IsZero() {
				stamps = append(stamps, stamp)
			} else if limit, _ := sim.column.parse(filter.Values[0]); stamp < limit {
				stamps = append(stamps, stamp)
			}
		}
		if len(stamps) == 0 {
			return "", nil
		}
		return sim.column.Format(slices.Max(stamps)), nil
	})
	require.NoError(t, err)
	require.False(t, sim.state.IsRewound(maximum))
	at := sources.Position{Now: sim.now, Open: sources.Transactions{Oldest: sim.next, Next: sim.next}}
	for id := range sim.open {
		at.Open.Oldest = min(at.Open.Oldest, id)
	}
	for id, stamp := range sim.rows {
		if sim.state.Safe == nil || stamp > *sim.state.Safe {
			sim.cached[id] = true
			read++
		}
	}
	sim.state = sim.state.AddMarks(sim.column, maximum, at, lookback).Advance(at)
	require.LessOrEqual(t, len(sim.state.Marks), maxMarks)
	return read
}

func TestNoCommittedRowIsEverSkipped(t *testing.T) {
	newYork, err := time.LoadLocation("America/New_York")
	require.NoError(t, err)
	wall := func(at time.Time) int64 {
		local := at.In(newYork)
		return time.Date(local.Year(), local.Month(), local.Day(), local.Hour(), local.Minute(), local.Second(), 0, time.UTC).UnixMicro()
	}
	day := func(at time.Time) int64 { return wall(at) / 86_400_000_000 }
	for name, c := range map[string]struct {
		kind  parts.Kind
		zone  *time.Location
		stamp func(time.Time) int64
	}{
		"with a zone":             {parts.TimestampTZ, nil, time.Time.UnixMicro},
		"New York time, declared": {parts.Timestamp, newYork, wall},
		"New York time, unknown":  {parts.Timestamp, nil, wall},
		"dates, declared":         {parts.Date, newYork, day},
		"dates, unknown":          {parts.Date, nil, day},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(40) {
				random := rand.New(rand.NewPCG(seed, 1))
				// The simulation starts before both midnight and the backward DST transition.
				sim := newSimulation(t, c.kind, c.zone, time.Date(2026, 11, 1, 3, 0, 0, 0, time.UTC))
				for range 400 {
					switch step := random.IntN(10); {
					case step < 3:
						sim.begin(c.stamp(sim.now.Add(-time.Duration(random.Int64N(int64(lookback - time.Second))))))
					case step == 3 && random.IntN(8) == 0:
						sim.begin(c.stamp(sim.now.Add(time.Duration(random.Int64N(int64(72 * time.Hour))))))
					case step < 7:
						for id := uint64(1); id < sim.next; id++ {
							if _, open := sim.open[id]; open && random.IntN(3) == 0 {
								sim.commit(id)
							}
						}
					default:
						sim.refresh(t)
						require.Len(t, sim.cached, len(sim.rows), "seed %d", seed)
					}
					sim.now = sim.now.Add(time.Duration(random.Int64N(int64(time.Minute) * int64(1+seed%8))))
				}
				for id := range sim.open {
					sim.commit(id)
				}
				for range 2 {
					sim.now = sim.now.Add(5 * 24 * time.Hour)
					sim.refresh(t)
				}
				require.Len(t, sim.cached, len(sim.rows), "seed %d", seed)
				require.Zero(t, sim.refresh(t), "seed %d: the safe watermark covers every row", seed)
			}
		})
	}
}

func TestIntegerOutliersDoNotAdvanceWatermark(t *testing.T) {
	for _, outliers := range [][]int64{{999_999}, {1 << 62}, {1<<63 - 1, 1<<63 - 2, 5_000_000}} {
		t.Run(fmt.Sprint(outliers), func(t *testing.T) {
			sim := newSimulation(t, parts.Int64, nil, time.Now())
			for _, stamp := range append([]int64{1, 2, 3, 4, 5}, outliers...) {
				sim.commit(sim.begin(stamp))
			}
			for stamp := int64(6); stamp < 10; stamp++ {
				sim.now = sim.now.Add(time.Hour)
				sim.refresh(t)
				sim.commit(sim.begin(stamp))
			}
			require.LessOrEqual(t, sim.refresh(t), len(outliers)+2)
			require.Len(t, sim.cached, len(sim.rows))
		})
	}
}

func TestFrequentRefreshesReadNoMoreThanTwiceTheLookback(t *testing.T) {
	for _, kind := range []parts.Kind{parts.Int64, parts.TimestampTZ} {
		sim := newSimulation(t, kind, nil, time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))
		for second := range int64(1500) {
			stamp := second
			if kind == parts.TimestampTZ {
				stamp = sim.now.UnixMicro()
			}
			sim.commit(sim.begin(stamp))
			sim.now = sim.now.Add(time.Second)
			if second%5 == 0 {
				require.LessOrEqual(t, sim.refresh(t), 2*int(lookback.Seconds()))
			}
		}
	}
}

func TestBegunTransactionBlocksSafeWatermark(t *testing.T) {
	sim := newSimulation(t, parts.Int64, nil, time.Now())
	at := sources.Position{Now: sim.now, Open: sources.Transactions{Oldest: 7, Next: 7, Active: []string{"3/41"}}}
	state := State{}.AddMarks(sim.column, Maximum{Trusted: new(int64(9))}, at, 0)
	require.Nil(t, state.Advance(at).Safe)
	at.Open.Active = []string{"3/42"}
	require.Equal(t, int64(9), *state.Advance(at).Safe)

	at.Open = sources.Transactions{Oldest: 7, Next: 8, Prepared: true}
	state = state.Advance(at).Advance(at)
	require.Nil(t, state.Safe, "it may be the one that is prepared")
	at.Open = sources.Transactions{Oldest: 8, Next: 9, Prepared: true}
	require.Equal(t, int64(9), *state.Advance(at).Safe)
}

func TestNewestRowStampedAgainIsNoRestore(t *testing.T) {
	sim := newSimulation(t, parts.Timestamp, nil, time.Date(2026, 1, 9, 0, 0, 0, 0, time.UTC))
	id := sim.begin(sim.now.AddDate(0, 0, -3).UnixMicro())
	sim.commit(id)
	sim.refresh(t)
	sim.rows[id] = sim.now.UnixMicro() // too recent to be trusted in every zone
	require.Equal(t, 1, sim.refresh(t))
}

func TestOtherTypesAreRejected(t *testing.T) {
	_, err := NewColumn(parts.Column{Name: "note", Type: parts.Type{Kind: parts.Text}}, nil)
	require.EqualError(t, err, `column "note" is text; use a timestamp, a date or an integer`)
}
