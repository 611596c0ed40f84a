package model

import (
	"fmt"
	"strings"
	"time"
)

var (
	// isoLayouts are the ISO 8601 forms that programs emit, most common first.
	isoLayouts = []string{
		time.DateTime, "2006-01-02 15:04:05Z07:00", "2006-01-02 15:04:05Z07",
		"2006-01-02 15:04:05Z0700", "2006-01-02 15:04", "2006-01-02 15:04Z07:00",
		"2006-01-02 15:04:05 Z07:00", "2006-01-02 15:04:05 -0700 MST",
	}
	dateLayouts = []string{time.DateOnly}
	// userInputLayouts are also accepted from users. In data they would be ambiguous.
	userInputLayouts = []string{"2006-1-2 15:04:05", "2006-1-2 15:04", "2006-1-2 15", "2006-1-2", "2006/1/2", "20060102", "2006-1", "2006"}
)

// ParseISOTimestamp parses a finite ISO 8601 date or timestamp emitted by a program. Text with no
// offset is in UTC, as is the result.
func ParseISOTimestamp(text string) (time.Time, bool) {
	timestamp, ok := parseISOTimestamp(text, time.UTC)
	return timestamp.UTC(), ok
}

// ParseTimestamp parses a year, a month, a date or a timestamp. Text with no offset is in zone.
func ParseTimestamp(text string, zone *time.Location) (time.Time, error) {
	trimmed := strings.TrimSpace(text)
	if timestamp, ok := parseISOTimestamp(trimmed, zone); ok {
		return timestamp, nil
	}
	if timestamp, ok := parseAny(userInputLayouts, strings.Replace(trimmed, "T", " ", 1), zone); ok {
		return timestamp, nil
	}
	return time.Time{}, fmt.Errorf("%q is not a date or a time; write one such as 2026-01-31 or 2026-01-31 14:00", text)
}

func parseISOTimestamp(text string, zone *time.Location) (time.Time, bool) {
	const dateLength = len(time.DateOnly)
	if len(text) <= dateLength {
		return parseAny(dateLayouts, text, zone)
	}
	if text[dateLength] == 'T' {
		text = text[:dateLength] + " " + text[dateLength+1:]
	}
	return parseAny(isoLayouts, text, zone)
}

func parseAny(layouts []string, text string, zone *time.Location) (time.Time, bool) {
	for _, layout := range layouts {
		if timestamp, err := time.ParseInLocation(layout, text, zone); err == nil {
			return timestamp, true
		}
	}
	return time.Time{}, false
}
