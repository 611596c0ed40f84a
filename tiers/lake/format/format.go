// Package format defines what the lake requires of a table format: to commit a list of files and
// larder's Record atomically. All other logic is shared.
package format

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"time"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/tiers/lake/bounds"
)

// A Format reads and writes table logs.
type Format interface {
	// Load returns a table's latest state, or nil if there is no table. It returns cached, which
	// may be nil, if that is still the latest.
	Load(ctx context.Context, loc Location, cached *State) (*State, error)
	// Target returns how the files of a commit after base must store schema. It leaves Dir empty.
	Target(base *State, schema parts.Schema) parts.Target
	// Commit writes the state that follows base, or the first if base is nil. It
	// returns tiers.ErrConflict if another has been written.
	Commit(ctx context.Context, loc Location, base *State, e Edit) (*State, error)
	// WriteHints writes the auxiliary files that help readers find s. It is idempotent.
	WriteHints(ctx context.Context, loc Location, s *State) error
	// ListObsolete returns the format's metadata files in listed that are needed neither by s nor
	// by a reader of a version replaced after expiry. For a dropped table it returns all of them.
	ListObsolete(s *State, listed []objects.Entry, expiry time.Time) []objects.Entry
	// MayBeOrphan reports whether a file may be one that a commit wrote before it failed.
	MayBeOrphan(name string) bool
	// Unregister removes a dropped table from any catalog that lists it.
	Unregister(ctx context.Context, loc Location) error
}

// MaxRetainedCommits is the maximum number of commits retained in a table's log.
const MaxRetainedCommits = 50

// DataDirectory holds a table's parts.
const DataDirectory = "data"

// A Location is where a table is stored.
type Location struct {
	Name       string // of its directory: lower-case letters, digits and underscores
	Dir        string // for package objects
	PublicPath string // in the form that other engines use
}

// A State is one commit of a table. It is immutable.
type State struct {
	Record Record
	Files  []File
	// Entry is the log file that holds the commit.
	Entry string
	// Manifests are the format's files, apart from its log, that a reader of this state opens.
	Manifests []string
	// Log is the format-specific state of the commit.
	Log any
}

// A File is a part that belongs to a table.
type File struct {
	Name  string // relative to the table's directory
	Bytes int64
	bounds.File
}

// A Record is what larder stores in each commit.
type Record struct {
	Table        string `json:"table"` // a unique id that is never reused
	Dataset      string `json:"dataset"`
	Installation string `json:"installation"`
	Sequence     int64  `json:"sequence"` // of larder's commits to the table

	Head tiers.Head `json:"head"`

	Partition []model.Partition `json:"partition,omitempty"`
	Timezone  string            `json:"timezone,omitempty"`
	PartCount int               `json:"part_count,omitempty"`

	MaintenanceSequence int64 `json:"maintained,omitempty"` // the sequence of the last maintenance
	Dropped             bool  `json:"dropped,omitempty"`
	// Altered describes what another engine has done to the table, such as "added delete files".
	// The state of such a table lists no files, and a commit changes only its record.
	Altered string `json:"altered,omitempty"`
}

// Schema returns the table's columns as its files store them.
func (r Record) Schema() parts.Schema {
	if len(r.Head.Schema) == 0 {
		// Neither format allows a table without columns.
		return parts.Schema{{Name: "not_loaded", Type: parts.Type{Kind: parts.Bool}}}
	}
	return r.Head.Schema
}

// Partitioning returns how the table's files are partitioned.
func (r Record) Partitioning() (bounds.Partitioning, error) {
	return bounds.NewPartitioning(r.Partition, r.Timezone, r.Schema())
}

// An Edit is the state that a commit produces.
type Edit struct {
	Record Record
	Files  []File // all of them, retained and new
	// Compacts is true if the new files hold the same rows as those that they replace.
	Compacts  bool
	Timestamp time.Time
	Retention time.Duration // how long replaced versions stay readable
}

// SubtractFiles returns the files in list that are not in other.
func SubtractFiles(list, other []File) []File {
	excluded := make(map[string]bool, len(other))
	for _, file := range other {
		excluded[file.Name] = true
	}
	var remaining []File
	for _, file := range list {
		if !excluded[file.Name] {
			remaining = append(remaining, file)
		}
	}
	return remaining
}

// SumSizes returns the total row count and byte size of files.
func SumSizes(files []File) (rows, bytes int64) {
	for _, file := range files {
		rows, bytes = rows+file.Rows, bytes+file.Bytes
	}
	return rows, bytes
}

// ErrForeign is the error that NewForeignError wraps.
var ErrForeign = errors.New("holds a table that larder did not create")

// NewForeignError returns the error for a location that contains a table that larder did not
// create.
func NewForeignError(loc Location) error {
	return fault.Permanentf("%s %w; move it, or store the lake elsewhere", loc.PublicPath, ErrForeign)
}

// entryPrefixSize is the length of the start of a log entry that contains its table's id.
const entryPrefixSize = 512

// IsLogUnchanged reports whether the log entry last still exists and belongs to the table tableID,
// and the entry next does not exist. A table that is dropped and created again reuses both names.
func IsLogUnchanged(ctx context.Context, tableID, last, next string) (bool, error) {
	if found, err := objects.Exists(ctx, next); found || err != nil {
		return false, err
	}
	entry, err := objects.OpenRange(ctx, last, 0, entryPrefixSize)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	prefix, err := io.ReadAll(entry)
	return bytes.Contains(prefix, []byte(tableID)), errors.Join(err, entry.Close())
}
