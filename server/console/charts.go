package console

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/larder-cache/larder/model"
)

// A chart is bars over time, the newest on the right.
type chart struct {
	Title    string
	Headline string // the headline value
	MaxLabel string // the value of a bar of full height
	From, To string
	Bars     []bar
}

// A bar has coordinates in percent of its chart, so that the chart can have any size.
type bar struct {
	X, Y, Width, Height float64
	Class, Label, Link  string
}

// paths renders the bars as one SVG path per class, which is compact enough for every table row.
func (c chart) paths() map[string]string {
	paths := map[string]string{}
	for _, b := range c.Bars {
		paths[b.Class] += fmt.Sprintf("M%g 100V%gh%gV100z", b.X, b.Y, b.Width)
	}
	return paths
}

// minBarHeight ensures that a small value is visible.
const minBarHeight = 4

func percentOf(part, total float64) float64 {
	if total <= 0 {
		return 0
	}
	return math.Round(10000*part/total) / 100
}

// newBar returns the bar for slot, which is counted from the right.
func newBar(slot, slots int, value, maxValue float64) bar {
	height := max(minBarHeight, percentOf(value, maxValue))
	return bar{
		X: percentOf(float64(slots-slot)-0.875, float64(slots)), Width: percentOf(0.75, float64(slots)),
		Y: percentOf(100-height, 100), Height: height,
	}
}

// runChart returns a chart with a bar for each started run. runs are ordered newest first.
func runChart(title string, runs []model.Run, slots int, value func(model.Run) int64, format func(int64) string) chart {
	c := chart{Title: title}
	runs = slices.DeleteFunc(slices.Clone(runs), func(run model.Run) bool { return run.StartedAt == nil })
	if len(runs) == 0 {
		return c
	}
	var maxValue int64
	for _, run := range runs {
		maxValue = max(maxValue, value(run))
	}
	for i, run := range runs {
		b := newBar(i, slots, float64(value(run)), float64(maxValue))
		b.Label = string(run.Operation) + " " + string(run.Status) + " " + formatRelativeTime(*run.StartedAt) + ": " + format(value(run))
		if b.Class, b.Link = string(tones[run.Status]), pageURL("run", "id", run.ID); run.Status == model.Succeeded {
			b.Class = "plain"
		}
		c.Bars = append(c.Bars, b)
	}
	c.Headline, c.MaxLabel, c.From, c.To = format(value(runs[0])), format(maxValue), pluralize(len(runs), "run"), "latest"
	return c
}

func runTimes(runs []model.Run, slots int) chart {
	return runChart("Run time", runs, slots,
		func(run model.Run) int64 { return int64(durationBetween(run.StartedAt, run.FinishedAt)) },
		func(d int64) string { return formatDuration(time.Duration(d)) })
}

func rowsRead(runs []model.Run, slots int) chart {
	return runChart("Rows read", runs, slots, func(run model.Run) int64 { return run.RowsRead }, humanize.Comma)
}

// A segment is one part of a stacked bar.
type segment struct {
	Class, Label string
	Amount       int64
	X, Width     float64
}

// layOutSegments positions segments side by side and drops the empty ones.
func layOutSegments(segments []segment) []segment {
	segments = slices.DeleteFunc(segments, func(s segment) bool { return s.Amount == 0 })
	var total, before float64
	for _, s := range segments {
		total += float64(s.Amount)
	}
	// One failure in a thousand must still be visible.
	weight := func(s segment) float64 { return max(float64(s.Amount), total/30) }
	var padded float64
	for _, s := range segments {
		padded += weight(s)
	}
	for i, s := range segments {
		segments[i].X, segments[i].Width = percentOf(before, padded), percentOf(weight(s), padded)
		before += weight(s)
	}
	return segments
}

func statusSegments(counts map[model.Status]int) []segment {
	var segments []segment
	for _, status := range []model.Status{model.Succeeded, model.Failed, model.Skipped, model.Cancelled, model.Running, model.Queued} {
		segments = append(segments, segment{Class: string(tones[status]), Label: string(status), Amount: int64(counts[status])})
	}
	return layOutSegments(segments)
}
