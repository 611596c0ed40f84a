package console

import (
	"fmt"
	"html/template"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// templateFunctions return text and never markup, so the templates escape all of their results.
var templateFunctions = template.FuncMap{
	"link": pageURL, "static": staticLink, "number": humanize.Comma, "size": formatSize, "pluralize": pluralize[int], "join": strings.Join,
	"formatRelativeTime": formatRelativeTime, "formatTimestamp": formatTimestamp, "formatDuration": formatDuration, "formatElapsed": formatElapsed,
	"stateOf": stateOf, "progressOf": progressOf, "count": formatCount, "summarizeNames": summarizeNames, "truncateMiddle": truncateMiddle,
	"button": buttonFor, "memberState": memberState, "queueState": queueState, "formatLag": formatLag,
}

// A button sends one value to an action.
type button struct {
	Action, Key, Value, Label string
	SuccessMessage            string // displayed before Value when the action has succeeded
}

var buttons = map[string]button{
	"refresh": {Key: "name", Label: "Refresh", SuccessMessage: "Refreshing"},
	"run-job": {Key: "name", Label: "Run", SuccessMessage: "Started"},
	"pause":   {Key: "name", Label: "Pause", SuccessMessage: "Paused"},
	"resume":  {Key: "name", Label: "Resume", SuccessMessage: "Resumed"},
	"cancel":  {Key: "id", Label: "Cancel", SuccessMessage: "Cancelling"},
	"retry":   {Key: "id", Label: "Retry", SuccessMessage: "Retrying"},
}

func buttonFor(action, value string) button {
	b := buttons[action]
	b.Action, b.Value = pageURL(action), value
	return b
}

func formatCount(n int) string { return humanize.Comma(int64(n)) }

// summarizeNames lists the first names and counts the rest.
func summarizeNames(names []string) string {
	const listed = 8
	if len(names) <= listed {
		return strings.Join(names, ", ")
	}
	return strings.Join(names[:listed], ", ") + " and " + formatCount(len(names)-listed) + " more"
}

func formatSize(bytes int64) string { return humanize.IBytes(uint64(max(0, bytes))) }

func pluralize[N int | int64](n N, noun string) string {
	switch {
	case n == 1:
	case noun == "query":
		noun = "queries"
	default:
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

func formatTimestamp(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05Z") }

// formatRelativeTime formats t relative to the current time, in one unit.
func formatRelativeTime(t time.Time) string {
	remaining := time.Until(t)
	switch {
	case remaining.Abs() < time.Second:
		return "now"
	case remaining > 0:
		return "in " + formatCoarseDuration(remaining)
	}
	return formatCoarseDuration(-remaining) + " ago"
}

func formatCoarseDuration(d time.Duration) string {
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%d h", d/time.Hour)
	}
	return fmt.Sprintf("%d d", d/(24*time.Hour))
}

// formatDuration formats d with two or three significant digits.
func formatDuration(d time.Duration) string {
	switch {
	case d < 10*time.Millisecond:
		return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
	case d < time.Second:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	case d < time.Minute:
		return fmt.Sprintf("%.1f s", d.Seconds())
	case d < time.Hour:
		return fmt.Sprintf("%d min %d s", d/time.Minute, d%time.Minute/time.Second)
	}
	return fmt.Sprintf("%d h %d min", d/time.Hour, d%time.Hour/time.Minute)
}

// durationBetween returns the time from start to end, or to the current time if end is nil.
func durationBetween(start, end *time.Time) time.Duration {
	switch {
	case start == nil:
		return 0
	case end == nil:
		return time.Since(*start)
	}
	return end.Sub(*start)
}

func formatElapsed(start, end *time.Time) string {
	if start == nil {
		return "–"
	}
	return formatDuration(durationBetween(start, end))
}

// truncateMiddle removes the middle of a long name, since names often differ only at their ends.
func truncateMiddle(name string, maxLength int) string {
	runes := []rune(name)
	if len(runes) <= maxLength {
		return name
	}
	return string(runes[:maxLength/2]) + "…" + string(runes[len(runes)-(maxLength-1)/2:])
}

func containsFold(text, part string) bool {
	return strings.Contains(strings.ToLower(text), strings.ToLower(strings.TrimSpace(part)))
}
