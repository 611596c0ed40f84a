// Package tiers defines how larder stores caches. Each subpackage implements one kind of storage,
// and all pass the suite in tiertest.
package tiers

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
)

// A Tier stores caches. It is independent of strategies, runs and Temporal.
type Tier interface {
	// Head returns the latest commit, or the zero Head if there is no such table.
	Head(ctx context.Context, t Table) (Head, error)
	// Claim is Head for a writer. It checks that the storage belongs to larder and is writable, and
	// creates an unloaded table if none exists.
	Claim(ctx context.Context, t Table) (Head, error)
	// Prepare returns the Target for writing the parts of a change. If its Dir is empty, the caller
	// chooses the directory, because the tier copies the rows.
	Prepare(ctx context.Context, t Table, s parts.Schema) (parts.Target, error)
	// Commit applies c atomically. It returns ErrConflict unless c.Base is still the head, or the
	// head is already c.Run's commit. The zero Head is never a valid base.
	Commit(ctx context.Context, t Table, c Change) (Head, error)
	// Scan makes s.Version readable in the engine until the snapshot is closed. It returns a
	// *StaleVersionError if the table is at another version.
	Scan(ctx context.Context, t Table, s Scan) (*Snapshot, error)
	// Maintain compacts the table and deletes unreferenced data, including the parts of failed
	// runs. It lists the data, then advances the head, then deletes only what it listed, so it is
	// safe even if a paused process resumes during a later run.
	Maintain(ctx context.Context, t Table) (Head, error)
	// Drop deletes all of the table's data once its open scans are closed, and nothing of a later
	// table with the same name. It returns ErrConflict unless base is still the head or there is no
	// table.
	Drop(ctx context.Context, t Table, base Head) error
}

// ErrConflict is returned by a commit whose base is no longer the head.
var ErrConflict = errors.New("the cache changed while this run was reading")

// ErrSelectUnsupported is returned by a commit that changed nothing, because Rows.Select also
// writes to other tables or might not store its values exactly. The caller must supply the rows as
// parts instead.
var ErrSelectUnsupported = errors.New("the dataset's SQL cannot fill the cache from inside the database")

// FullRefreshRemedy is the advice for an error that only a full refresh resolves.
const FullRefreshRemedy = "refresh the cache with --full, which discards any rows that the source no longer has"

// ErrNotLoaded is returned by a scan of a table that is missing or not yet loaded.
var ErrNotLoaded = errors.New("the cache is not loaded")

// ErrMissingFile is returned by an operation that needs a data file which something else has
// deleted.
var ErrMissingFile = errors.New("a data file of its cache is missing")

// An Inspector is a Tier whose data files can be deleted without a change to its heads.
type Inspector interface {
	// Inspect is Head with Head.MissingFile. It writes nothing.
	Inspect(ctx context.Context, t Table) (Head, error)
}

// A Table identifies a cache and describes its layout. Only Commit, Prepare and Maintain read
// fields other than Name; a new layout requires a change that removes all rows.
type Table struct {
	Name      string            `json:"name"` // the dataset name: any text
	Key       []string          `json:"key,omitempty"`
	Partition []model.Partition `json:"partition,omitempty"`
	Timezone  string            `json:"timezone,omitempty"` // of the partitions; empty means UTC
	PartCount int               `json:"part_count,omitempty"`
}

// A Head is a cache's latest commit.
type Head struct {
	Commit  string `json:"commit"` // never repeats, even after a drop
	Run     string `json:"run,omitempty"`
	Version int64  `json:"version"` // increases only when rows or their collations change; 0 until loaded

	Schema   parts.Schema `json:"schema,omitempty"`
	Key      []string     `json:"key,omitempty"`
	Progress Progress     `json:"progress,omitzero"`

	Rows     int64  `json:"rows"`
	Bytes    int64  `json:"bytes"`
	Location string `json:"location,omitempty"`

	// Written counts the rows that Run's commit added or changed, and Deleted those that it removed
	// without adding the same key again. A change that removes all rows compares no keys, so its
	// Deleted is only the decrease in the row count.
	Written int64 `json:"written,omitempty"`
	Deleted int64 `json:"deleted,omitempty"`

	// MaintenanceAt is when Maintain is next due, or zero.
	MaintenanceAt time.Time `json:"upkeep_at,omitzero"`

	// MissingFile names a data file of this commit that no longer exists. Only Claim and Inspect
	// set it. A change that removes all rows repairs the table.
	MissingFile string `json:"missing_file,omitempty"`
}

// Loaded reports whether the cache has a version to read.
func (h Head) Loaded() bool { return h.Version > 0 }

// ContentID returns h's VersionID as text.
func (h Head) ContentID() string { return h.VersionID().String() }

// Progress is stored with the rows, in the same commit. Tiers do not interpret it.
type Progress struct {
	Fingerprint string    `json:"fingerprint,omitempty"` // of the dataset that was read
	Origin      string    `json:"origin,omitempty"`      // identifies the first load: versions restart after a drop
	FreshAsOf   time.Time `json:"fresh_as_of,omitzero"`
	Watermark   string    `json:"watermark,omitempty"` // the highest seen, for display

	// ValidatedAt is when the last run that read or compared every row began.
	ValidatedAt time.Time `json:"validated_at,omitzero"`
	// Divergence describes a known difference from the source that no run has repaired.
	Divergence string `json:"divergence,omitempty"`

	// PlacedAt is when the cache was first loaded into, or moved to, its current location.
	PlacedAt time.Time `json:"placed_at,omitzero"`
	// Layout identifies the cache's layout settings at its last refresh.
	Layout string `json:"layout,omitempty"`
	// Inputs holds the ContentID of each cache that a computed dataset was computed from.
	Inputs map[string]string `json:"inputs,omitempty"`

	// Collations are those of the rows' text, as the source last described them.
	Collations parts.Collations `json:"collations,omitzero"`

	// Strategy is the state that the refresh strategy saves for the next refresh.
	Strategy json.RawMessage `json:"strategy,omitempty"`
}

// A Change is what one run does to a cache. An empty one only commits progress.
type Change struct {
	Run      string       `json:"Run"`
	Base     Head         `json:"Base"`
	Schema   parts.Schema `json:"Schema"` // Base.Schema or wider, unless all rows are removed
	Remove   Selection    `json:"Remove"`
	Add      Rows         `json:"Add"`
	Progress Progress     `json:"Progress"`

	// Version, if not zero, is the version number to commit: a move preserves its cache's.
	Version int64 `json:"Version"`
}

// A Selection is the rows that a change removes. In a table with a key, a change also replaces the
// rows whose keys it adds; unless it removes all rows, an added row that equals the stored one is
// not counted as written.
type Selection struct {
	All   bool          `json:"All"`
	Where *parts.Filter `json:"Where"`
	Keys  []parts.Part  `json:"Keys"` // contain only the key columns
}

// Rows is what a change adds.
type Rows struct {
	// Parts are written to the Target from Prepare. They may have narrower types than the change's
	// schema, or be in another directory; the tier then copies their rows.
	Parts []parts.Part `json:"Parts"`
	// Select is a query in the tier's own database, used instead of Parts.
	Select string `json:"Select"`
	// Unique is true if the source guarantees the key. Otherwise a NULL or duplicate key fails the
	// commit, with an error that shows the key.
	Unique bool `json:"Unique"`
	// RejectDeleteOnly makes the commit return ErrSelectUnsupported if, with Select, it would delete
	// rows and write none.
	RejectDeleteOnly bool `json:"RejectDeleteOnly,omitempty"`
}

// A Scan specifies the version, columns and rows that a reader needs. The snapshot may have more
// columns and rows, so the reader still applies its own filter.
type Scan struct {
	Version VersionID    `json:"Version,omitzero"` // zero means the latest
	Columns []string     `json:"Columns"`          // empty means all
	Filter  parts.Filter `json:"Filter"`
}
