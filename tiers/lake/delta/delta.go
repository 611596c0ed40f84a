// Package delta stores lake tables in the format of the Delta transaction log protocol.
package delta

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers/lake/format"
)

const (
	logDirectory       = "_delta_log"
	commitSuffix       = ".json"
	checkpointSuffix   = ".checkpoint.parquet"
	lastCheckpointName = logDirectory + "/_last_checkpoint"
	appID              = "larder"
)

// Format is Delta.
type Format struct{}

func entryName(version int64, suffix string) string {
	return fmt.Sprintf("%s/%020d%s", logDirectory, version, suffix)
}

var (
	entryPattern  = regexp.MustCompile(`^` + logDirectory + `/([0-9]{20})(\..+)$`)
	orphanPattern = regexp.MustCompile(`^` + logDirectory + `/(\.[A-Z0-9]+\.tmp|_last_checkpoint)$`)
)

// parseEntry returns a negative version if name is not a log entry.
func parseEntry(name string) (version int64, suffix string) {
	match := entryPattern.FindStringSubmatch(name)
	if match == nil {
		return -1, ""
	}
	version, err := strconv.ParseInt(match[1], 10, 64)
	if err != nil {
		return -1, ""
	}
	return version, match[2]
}

// Target implements format.Format. Delta matches columns by name, and has no UUIDs.
func (Format) Target(_ *format.State, schema parts.Schema) parts.Target {
	return parts.Target{Schema: schema, TextUUIDs: true}
}

// ListObsolete retains the log from the checkpoint that the oldest retained version needs.
func (f Format) ListObsolete(s *format.State, listed []objects.Entry, expiry time.Time) []objects.Entry {
	latest := logOf(s).version
	oldest := latest - format.MaxRetainedCommits
	for _, entry := range listed {
		if version, suffix := parseEntry(entry.Name); suffix == commitSuffix && !entry.Modified.After(expiry) {
			oldest = max(oldest, version)
		}
	}
	var start int64
	for _, entry := range listed {
		if version, suffix := parseEntry(entry.Name); suffix == checkpointSuffix && version <= oldest {
			start = max(start, version)
		}
	}
	return slices.DeleteFunc(slices.Clone(listed), func(entry objects.Entry) bool {
		if version, _ := parseEntry(entry.Name); version >= 0 {
			return version >= start && !s.Record.Dropped
		}
		return !f.MayBeOrphan(entry.Name) || entry.Name == lastCheckpointName && !s.Record.Dropped
	})
}

// MayBeOrphan implements format.Format.
func (Format) MayBeOrphan(name string) bool { return orphanPattern.MatchString(name) }

// Unregister implements format.Format. No catalog lists a Delta table.
func (Format) Unregister(context.Context, format.Location) error { return nil }
