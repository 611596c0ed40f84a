package tiers

import (
	"context"
	"reflect"
	"slices"
	"uuid"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/parts"
)

// An Adopter is a Tier whose storage is marked with the id of the installation that created it.
type Adopter interface {
	// Adopt transfers storage that another installation created to this installation.
	Adopt(ctx context.Context) error
}

// WithNewCommitID returns h with a commit id that has never been used. Applied to the zero Head, it
// gives the head of a table that is claimed and not yet loaded.
func (h Head) WithNewCommitID() Head {
	h.Commit = uuid.New().String()
	return h
}

// Check is the compare-and-swap of a commit against the table's head. It reports done if head is
// already c.Run's commit, and rejects a change that is invalid for t.
func (c Change) Check(t Table, head Head) (done bool, err error) {
	switch {
	case c.Run != "" && head.Run == c.Run:
		return true, nil
	case head.Commit == "" || head.Commit != c.Base.Commit:
		return false, ErrConflict
	case c.IsEmpty() && len(c.Schema) == 0:
		return false, nil
	case len(c.Schema) == 0:
		return false, fault.Permanentf("the dataset has no columns")
	}
	for _, name := range t.Key {
		if _, ok := c.Schema.Find(name); !ok {
			return false, fault.Permanentf("key column %q is not among the dataset's columns", name)
		}
	}
	if len(c.Remove.Keys) > 0 && len(t.Key) == 0 {
		return false, fault.Permanentf("rows cannot be removed by key from a cache that has none")
	}
	if !c.Replaces(head) {
		if err := c.checkRetainedRows(t, head); err != nil {
			return false, err
		}
	}
	return false, parts.CheckNames(c.Schema.Names())
}

// checkRetainedRows rejects a change whose key or column types are incompatible with the rows that
// it retains.
func (c Change) checkRetainedRows(t Table, head Head) error {
	if !slices.Equal(t.Key, head.Key) {
		return fault.Permanentf("the cache's key has changed; %s", FullRefreshRemedy)
	}
	widened, err := head.Schema.Widen(c.Schema)
	if err != nil {
		return fault.Permanentf("%w; %s", err, FullRefreshRemedy)
	}
	for i, column := range c.Schema {
		if column.Type.Precision > 0 && column.Type.SQL() != widened[i].Type.SQL() {
			return fault.Permanentf("column %q narrowed to %s; %s", column.Name, column.Type, FullRefreshRemedy)
		}
	}
	return nil
}

// IsEmpty reports whether c neither removes nor adds rows.
func (c Change) IsEmpty() bool {
	return !c.Remove.All && c.Remove.Where == nil && len(c.Remove.Keys) == 0 && len(c.Add.Parts) == 0 && c.Add.Select == ""
}

// Replaces reports whether c rebuilds the table: it removes all rows, or is the first load.
func (c Change) Replaces(head Head) bool {
	return c.Remove.All || !head.Loaded() && len(c.Schema) > 0
}

// Widens reports whether c retains rows and changes their column types.
func (c Change) Widens(head Head) bool {
	return !c.Replaces(head) && len(c.Schema) > 0 && !slices.Equal(c.Schema, head.Schema)
}

// An Outcome holds the row counts of an applied change.
type Outcome struct {
	Rows    int64 // in the table after the change
	Written int64
	Deleted int64
}

// ReplacementOutcome returns the outcome of replacing all of head's rows with rowCount rows. Keys
// are not compared, so Deleted is only the decrease in the table's row count.
func ReplacementOutcome(head Head, rowCount int64) Outcome {
	return Outcome{Rows: rowCount, Written: rowCount, Deleted: max(0, head.Rows-rowCount)}
}

// NextHead returns the head that follows head once c is applied. Bytes, Location and MaintenanceAt
// are copied from head for the tier to update.
func (c Change) NextHead(t Table, head Head, o Outcome) Head {
	next := head.WithNewCommitID()
	next.Run, next.Progress = c.Run, c.Progress
	next.Rows, next.Written, next.Deleted = o.Rows, o.Written, o.Deleted
	if len(c.Schema) > 0 {
		next.Schema, next.Key = c.Schema, t.Key
	}
	switch {
	case c.Version != 0:
		next.Version = c.Version
	case o.Written > 0 || o.Deleted > 0 || !slices.Equal(next.Schema, head.Schema):
		next.Version++
	case head.Loaded() && !reflect.DeepEqual(next.Progress.Collations, head.Progress.Collations):
		next.Version++ // results that were computed from the rows are stale
	}
	return next
}
