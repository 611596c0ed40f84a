package delta

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/tiers/lake/format"
)

// A Snapshot is the latest version of a table that any engine wrote.
type Snapshot struct {
	SchemaJSON string     // in the protocol's schema serialization format
	Files      []DataFile // sorted by name
}

// A DataFile is a Parquet file of a Snapshot. Its name is relative to the table's directory.
type DataFile struct {
	objects.Entry
	PartitionValues map[string]*string
}

// supportedReaderFeatures do not change how a data file is read. Column mapping has its own check.
var supportedReaderFeatures = []string{"timestampNtz", "vacuumProtocolCheck", "columnMapping"}

// checkpointPattern matches the suffix of a checkpoint, and captures its part count if it has one.
var checkpointPattern = regexp.MustCompile(`^\.checkpoint(?:\.\d{10}\.(\d{10}))?\.parquet$`)

// An UnsupportedError names the reader features that a table requires and ReadSnapshot lacks.
type UnsupportedError struct{ Features []string }

func (e *UnsupportedError) Error() string {
	return "larder does not implement its reader features: " + strings.Join(e.Features, ", ")
}

// ReadSnapshot replays the log of the table in dir.
func ReadSnapshot(ctx context.Context, dir string) (*Snapshot, error) {
	loc := format.Location{Dir: dir, PublicPath: objects.StripOptions(dir)}
	names, err := listReplayEntries(ctx, loc)
	if err != nil {
		return nil, err
	}
	actions, err := readEntries(ctx, loc, names)
	if err != nil {
		return nil, err
	}
	l := log{}.withActions(actions)
	if features := l.listUnsupportedFeatures(); len(features) > 0 {
		return nil, fault.Permanent(&UnsupportedError{features})
	}
	snapshot := &Snapshot{SchemaJSON: l.metaData.SchemaString}
	for _, path := range slices.Sorted(maps.Keys(l.adds)) {
		a := l.adds[path]
		name, err := url.PathUnescape(path)
		if err != nil || !filepath.IsLocal(name) || strings.Contains(path, ":/") {
			return nil, fault.Permanent(&UnsupportedError{[]string{"data files outside the table's directory, as in a shallow clone"}})
		}
		entry := objects.Entry{Location: objects.Join(dir, name), Name: name, Size: a.Size, Modified: time.UnixMilli(a.ModificationTime)}
		snapshot.Files = append(snapshot.Files, DataFile{entry, a.PartitionValues})
	}
	return snapshot, nil
}

// listReplayEntries returns the names of the last complete checkpoint's parts and of all later
// commits.
func listReplayEntries(ctx context.Context, loc format.Location) ([]string, error) {
	listed, err := objects.List(ctx, objects.Join(loc.Dir, logDirectory))
	if err != nil {
		return nil, err
	}
	var names []string
	latest, checkpointed, latestV2 := int64(0), int64(-1), int64(-1)
	commits, checkpointParts := map[int64]bool{}, map[string][]string{}
	for _, entry := range listed {
		name := logDirectory + "/" + entry.Name
		version, suffix := parseEntry(name)
		if match := checkpointPattern.FindStringSubmatch(suffix); match != nil && entry.Size > 0 {
			partCount, _ := strconv.Atoi(match[1]) // 0 for a checkpoint in one file
			id := fmt.Sprint(version, "/", partCount)
			if checkpointParts[id] = append(checkpointParts[id], name); len(checkpointParts[id]) >= partCount && version > checkpointed {
				checkpointed, names = version, checkpointParts[id]
			}
		} else if suffix == commitSuffix {
			commits[version], latest = true, max(latest, version)
		} else if strings.HasPrefix(suffix, ".checkpoint.") && strings.Contains(suffix, "-") { // it is named by a UUID
			latestV2 = max(latestV2, version)
		}
	}
	for version := checkpointed + 1; version <= latest; version++ {
		switch name := entryName(version, commitSuffix); {
		case commits[version]:
			names = append(names, name)
		case latestV2 >= version:
			return nil, fault.Permanent(&UnsupportedError{[]string{"v2Checkpoint"}})
		default:
			return nil, fault.Permanentf("%s is missing, and no checkpoint replaces it; copy the table with its whole %s", name, logDirectory)
		}
	}
	return names, nil
}

func (l log) listUnsupportedFeatures() []string {
	const maxReaderVersion = 3
	features := slices.DeleteFunc(slices.Clone(l.protocol.ReaderFeatures), func(name string) bool { return slices.Contains(supportedReaderFeatures, name) })
	if mode := l.metaData.Configuration["delta.columnMapping.mode"]; mode != nil && !strings.EqualFold(*mode, "none") {
		features = append(features, "columnMapping")
	}
	if l.protocol.MinReaderVersion > maxReaderVersion {
		features = append(features, fmt.Sprint("reader version ", l.protocol.MinReaderVersion))
	}
	slices.Sort(features)
	return features
}
