package tiers

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/larder-cache/larder/parts"
)

const (
	// ProjectionIdleTimeout is how long a projection is retained after its last use. It is over a
	// week, so that the projections of a weekly report are retained.
	ProjectionIdleTimeout = 8 * 24 * time.Hour
	// ValueBytes is the approximate size of one value in a small table.
	ValueBytes = 8
)

// A Projector is a Tier that maintains projections of its caches. Each cache parameter is a
// Table.Name.
type Projector interface {
	// View returns the View of a cache's version without querying the engine, or the error that Scan
	// would return. Its projections' usage may be stale.
	View(cache string, version VersionID) (View, error)
	// OpenProjection makes the projection p of v readable, unless it has been dropped. A sorted
	// copy has the dataset's column names.
	OpenProjection(v View, p Projection) (*Snapshot, bool)
	// RecordHit counts a query that the projection called name has served.
	RecordHit(cache, name string)

	// Projections lists a cache's projections, with their current usage.
	Projections(cache string) []Projection
	// ProjectionBytes returns the total size of all caches' projections.
	ProjectionBytes() int64
	// CountGroups estimates how many rows the rollup d would have.
	CountGroups(ctx context.Context, cache string, d ProjectionDesign) (int64, error)
	// CountScanned estimates how many rows a scan reads for filters on column: in the cache's base
	// table, and in a copy that is sorted by column.
	CountScanned(ctx context.Context, cache string, column parts.Column, filters []parts.Filter) (baseRows, sortedRows int64, err error)

	// Build adds the projection d, replacing any with the same name. It returns ErrConflict unless
	// the cache's columns are schema.
	Build(ctx context.Context, cache string, schema parts.Schema, d ProjectionDesign) error
	// DropProjection drops the projection called name, if it exists.
	DropProjection(ctx context.Context, cache, name string) error
	// DropUnusedProjections drops the projections of all caches that were last used before since.
	DropUnusedProjections(ctx context.Context, since time.Time) error
	// IdleCutoff returns the time before which a last use makes a projection unused.
	IdleCutoff() time.Time
	// RunInBackground runs work in a goroutine, whose context is cancelled when the tier is closed.
	RunInBackground(work func(context.Context))
}

// A View is a cache's head and its projections at one commit.
type View struct {
	Cache       string
	Head        Head
	Projections []Projection
}

// A ProjectionDesign defines a projection: a sorted copy of a cache's rows, or a rollup. Its SQL refers to
// the cache as s1, and to columns by the dataset's names.
type ProjectionDesign struct {
	Name string `json:"name"` // a projection replaces any with the same name
	// Reads lists its input columns.
	Reads []string `json:"reads"`

	// SortBy, if set, makes it a sorted copy, which has the columns in Reads and the key.
	SortBy string `json:"sort_by,omitempty"`

	// A rollup has a column for each group and then each aggregate, called c1, c2 and so
	// on. It has at least one group, and is sorted by them.
	Groups []string `json:"groups,omitempty"`
	// Aggregates start with CountRows, and each sum comes with the count of its values.
	Aggregates []Aggregate `json:"aggregates,omitempty"`

	// Note is metadata for the caller. The tier stores it without reading it.
	Note json.RawMessage `json:"note,omitempty"`
}

// An Aggregate is a count, a sum of exact numbers, a minimum or a maximum.
type Aggregate struct {
	Function string `json:"function"`
	Argument string `json:"argument"`
	Filter   string `json:"filter,omitempty"`
}

// CountRows is used to detect that a group has become empty.
var CountRows = Aggregate{Function: "count", Argument: "*"}

// SupportsAggregate reports whether a rollup can maintain the aggregate function.
func SupportsAggregate(function string) bool {
	return slices.Contains([]string{"count", "sum", "min", "max", "bool_and", "bool_or"}, function)
}

// SQL returns the aggregate call.
func (a Aggregate) SQL() string {
	if a.Filter == "" {
		return a.Function + "(" + a.Argument + ")"
	}
	return a.Function + "(" + a.Argument + ") filter (where " + a.Filter + ")"
}

// Count is the aggregate that counts a's values.
func (a Aggregate) Count() Aggregate {
	a.Function = "count"
	return a
}

// A Projection is a table derived from a cache's table, and updated in the same transactions.
type Projection struct {
	ProjectionDesign
	Table string `json:"table"`
	Rows  int64  `json:"rows"`
	Bytes int64  `json:"bytes"`
	// Unsorted counts the rows that were inserted since it was sorted.
	Unsorted int64 `json:"unsorted,omitempty"`

	BuiltAt time.Time `json:"built_at"`
	ProjectionUsage
}

// ProjectionUsage records how often a projection has served queries, and when it last did.
type ProjectionUsage struct {
	Hits   int64     `json:"hits"`
	UsedAt time.Time `json:"used_at"` // the build time, if never used
}

// IsRollup reports whether d is a rollup rather than a sorted copy.
func (d ProjectionDesign) IsRollup() bool { return d.SortBy == "" }
