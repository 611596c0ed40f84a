// Package iceberg stores lake tables in Apache Iceberg's format, version 2.
package iceberg

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/tiers/lake/format"
)

const (
	formatVersion     = 2
	metadataDirectory = "metadata"
	metadataSuffix    = ".metadata.json"
	hintName          = metadataDirectory + "/version-hint.text"

	recordProperty = "larder.record"
	// signatureProperty holds the table's snapshotSignature as of larder's last commit.
	signatureProperty = "larder.shape"
)

// A Format is Iceberg with one catalog.
type Format struct {
	// Namespace uniquely identifies the set of tables in an external catalog.
	Namespace string
	catalog   catalog
}

// A catalog tracks a table's current metadata, and replaces it atomically.
type catalog interface {
	// load returns nil if there is no table, and cached if that is still current.
	load(ctx context.Context, loc format.Location, cached *version) (*version, error)
	create(ctx context.Context, loc format.Location, first table.Metadata) (*version, error)
	update(ctx context.Context, loc format.Location, base *version, updates []table.Update) (*version, error)
	unregister(ctx context.Context, loc format.Location) error
	// comparesSnapshots reports whether update detects a conflict only by a new snapshot.
	comparesSnapshots() bool
}

// A version is one metadata file.
type version struct {
	table.Metadata
	location string
}

func (v *version) name() string { return relativeName(v.location) }

// relativeName returns a file's path relative to its table's directory, wherever that was when the
// file was written.
func relativeName(location string) string {
	return path.Base(path.Dir(location)) + "/" + path.Base(location)
}

// A log is a state's metadata, with the manifests of its current snapshot.
type log struct {
	*version
	manifests []manifest
}

func logOf(s *format.State) log {
	l, _ := s.Log.(log)
	return l
}

// New returns the format with the catalog at catalogURL, or with larder's own for "". It does no
// I/O.
func New(catalogURL string) (*Format, error) {
	if catalogURL == "" {
		return &Format{catalog: fileCatalog{}}, nil
	}
	external, err := newExternalCatalog(catalogURL)
	if err != nil {
		return nil, err
	}
	return &Format{Namespace: external.name + " " + external.properties["warehouse"] + " " + external.namespace, catalog: external}, nil
}

// Load implements format.Format.
func (f *Format) Load(ctx context.Context, loc format.Location, cached *format.State) (*format.State, error) {
	var last log
	if cached != nil {
		last = logOf(cached)
	}
	current, err := f.catalog.load(ctx, loc, last.version)
	if err != nil || current == nil {
		return nil, err
	}
	if current == last.version {
		return cached, nil
	}
	text, ok := current.Properties()[recordProperty]
	if !ok {
		return nil, format.NewForeignError(loc)
	}
	var record format.Record
	if err := json.Unmarshal([]byte(text), &record); err != nil {
		return nil, fault.Permanentf("%s: property %s: %w", current.location, recordProperty, err)
	}
	if record.Altered == "" && !record.Dropped {
		record.Altered = describeAlteration(ctx, loc, current)
	}
	l := log{version: current}
	if record.Altered == "" && !record.Dropped {
		if l.manifests, err = readManifests(ctx, loc, current, record.Schema()); err != nil {
			return nil, err
		}
	}
	return l.newState(record), nil
}

func (l log) newState(record format.Record) *format.State {
	s := &format.State{Record: record, Entry: l.name(), Log: l}
	if snapshot := l.CurrentSnapshot(); snapshot != nil {
		s.Manifests = []string{relativeName(snapshot.ManifestList)}
	}
	for _, m := range l.manifests {
		s.Manifests = append(s.Manifests, relativeName(m.FilePath()))
		for _, e := range m.entries {
			s.Files = append(s.Files, e.File)
		}
	}
	return s
}

// snapshotSignature encodes the snapshot id and field ids, which determine a table's rows.
func snapshotSignature(snapshot *table.Snapshot, fields []int) string {
	if snapshot == nil {
		return ""
	}
	return fmt.Sprint(snapshot.SnapshotID, fields)
}

// describeAlteration describes what another engine has done to a table since larder's last commit.
func describeAlteration(ctx context.Context, loc format.Location, v *version) string {
	if v.Version() != formatVersion {
		return fmt.Sprintf("changed it to Iceberg format version %d", v.Version())
	}
	for name := range v.Refs() {
		if name != table.MainBranch {
			return fmt.Sprintf("added the branch or tag %q", name)
		}
	}
	snapshot := v.CurrentSnapshot()
	if snapshotSignature(snapshot, fieldIDs(v.CurrentSchema())) == v.Properties()[signatureProperty] {
		return ""
	}
	if snapshot != nil && hasDeleteFiles(ctx, loc, snapshot) {
		return "added delete files"
	}
	return "changed its rows or columns"
}

// WriteHints writes version-hint.text.
func (f *Format) WriteHints(ctx context.Context, loc format.Location, s *format.State) error {
	hint := strings.TrimSuffix(path.Base(logOf(s).location), metadataSuffix)
	if number, ok := numberOf(logOf(s).name()); ok {
		hint = fmt.Sprint(number)
	}
	return objects.WriteUnsynced(ctx, objects.Join(loc.Dir, hintName), []byte(hint))
}

// ListObsolete implements format.Format.
func (f *Format) ListObsolete(s *format.State, listed []objects.Entry, expiry time.Time) []objects.Entry {
	l := logOf(s)
	required := map[string]bool{}
	if !s.Record.Dropped {
		required[hintName], required[l.name()] = true, true
		for _, name := range s.Manifests {
			required[name] = true
		}
		replaced := l.LastUpdatedMillis()
		for _, previous := range slices.Backward(slices.Collect(l.PreviousFiles())) {
			required[relativeName(previous.MetadataFile)] = replaced > expiry.UnixMilli()
			replaced = previous.TimestampMs
		}
	}
	return slices.DeleteFunc(slices.Clone(listed), func(entry objects.Entry) bool {
		_, isNumbered := numberOf(entry.Name)
		return required[entry.Name] || !isNumbered && !f.MayBeOrphan(entry.Name)
	})
}

var orphanPattern = regexp.MustCompile(`^metadata/(.*[0-9a-f-]{36}.*\.(avro|metadata\.json)|\.[A-Z0-9]+\.tmp|version-hint\.text)$`)

// MayBeOrphan implements format.Format.
func (f *Format) MayBeOrphan(name string) bool {
	return orphanPattern.MatchString(name)
}

// Unregister implements format.Format.
func (f *Format) Unregister(ctx context.Context, loc format.Location) error {
	return f.catalog.unregister(ctx, loc)
}
