package sources

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/larder-cache/larder/model"
)

// A Tracker is a Source that supports the queries of incremental refresh. Values are formatted as
// in a parts.Filter.
type Tracker interface {
	// Position returns the current state of the database that q reads.
	Position(ctx context.Context, q Query) (Position, error)
	// Max returns the largest value of a column in q, or "" if there is none.
	Max(ctx context.Context, q Query, column string) (string, error)
	// Distinct lists, sorted and without NULL, the values of p.Column in q or the starts of its
	// periods. Periods of a column with a time zone are computed in zone.
	Distinct(ctx context.Context, q Query, p model.Partition, zone string, limit int) ([]string, error)
}

// A Clock is a Tracker for which listing the open transactions is slow.
type Clock interface {
	// BasicPosition is Position without Open.Active.
	BasicPosition(ctx context.Context, q Query) (Position, error)
}

// A SnapshotSharer is a Source that can read several tables in one snapshot.
type SnapshotSharer interface {
	Tracker
	// OpenSharedSnapshot opens a snapshot, without chunks, in which all of queries can be read.
	OpenSharedSnapshot(ctx context.Context, queries []Query) (*Snapshot, error)
}

// A ChunkDetacher is a Source whose snapshots are local to one process, although other processes
// can read its rows.
type ChunkDetacher interface {
	// DetachChunk returns a copy of c that any process can read, in a new snapshot if it does not
	// own the original. That is correct only for immutable rows.
	DetachChunk(c Chunk) Chunk
}

// A PartitionProber is a Tracker to whose tables a partition that already has rows can be added.
type PartitionProber interface {
	// HasRowsInPartitions reports whether q has a row in one of ids, from Position.Partitions.
	HasRowsInPartitions(ctx context.Context, q Query, ids []string) (bool, error)
}

// UnknownIdentity stands for a component of Position.Database or Generation that the server does not
// disclose.
const UnknownIdentity = "?"

// IsSameIdentity compares two values of Position.Database or Generation by their components,
// which slashes separate.
func IsSameIdentity(a, b string) bool {
	return slices.EqualFunc(strings.Split(a, "/"), strings.Split(b, "/"), func(a, b string) bool {
		return a == b || a == UnknownIdentity || b == UnknownIdentity
	})
}

// A Position is the state of a database at one point in time.
type Position struct {
	Now time.Time `json:"now"` // by the source's clock

	// Database differs between any two databases.
	Database string `json:"database,omitempty"`
	// Generation changes when rows may have changed with no new watermark: a table was recreated,
	// truncated or rewritten, or the server was restored.
	Generation string `json:"generation,omitempty"`

	// Partitions identifies the storage of the table and of each of its partitions. An id is removed
	// when its partition is dropped, detached, truncated or rewritten.
	Partitions []string `json:"-"`

	Open Transactions `json:"open,omitzero"`

	// IsStandby is set if the server replays another's log, so Open.Next may lag an earlier one.
	IsStandby bool `json:"-"`
	// VisibleThrough is set on a replica. Commits after it, by the origin's clock, may not be visible.
	VisibleThrough time.Time `json:"-"`
	// HasRemoteWriters is set if rows are written on another server, by transactions that Open lacks.
	HasRemoteWriters bool `json:"-"`
}

// Transactions identifies the transactions that were open at one point in time.
type Transactions struct {
	Oldest uint64 `json:"oldest,omitempty"` // every writer with a lower id has ended
	Next   uint64 `json:"next,omitempty"`   // no writer has this id yet, not even a running one

	// Active lists other clients' transactions, which may not have written yet.
	Active []string `json:"begun,omitempty"`
	// Prepared is set while any transaction awaits its two-phase commit. Such a transaction is no
	// longer in Active.
	Prepared bool `json:"prepared,omitempty"`
}

// EndedBy reports whether all transactions in t had ended when later was recorded.
func (t Transactions) EndedBy(later Transactions) bool {
	stillOpen := func(id string) bool { return slices.Contains(later.Active, id) }
	return later.Oldest >= t.Next && !slices.ContainsFunc(t.Active, stillOpen)
}
