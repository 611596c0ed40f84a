package tiers

import (
	"fmt"
	"strconv"
	"uuid"

	"github.com/larder-cache/larder/engine"
)

// A VersionID identifies one set of a cache's rows. It is preserved by a move, and never repeats.
type VersionID struct {
	Origin string `json:"origin"`
	Number int64  `json:"number"`
}

// VersionID returns the id of h's rows.
func (h Head) VersionID() VersionID { return VersionID{h.Progress.Origin, h.Version} }

// String returns the id in the form that Progress.Inputs and cached results store.
func (v VersionID) String() string { return v.Origin + "/" + strconv.FormatInt(v.Number, 10) }

// Check reports whether a table whose head is current can serve a read of v. The zero VersionID
// accepts any loaded version.
func (v VersionID) Check(current Head) error {
	switch {
	case v != VersionID{} && v != current.VersionID():
		return &StaleVersionError{Requested: v, Current: current}
	case !current.Loaded():
		return ErrNotLoaded
	}
	return nil
}

// A StaleVersionError reports that a table does not hold the version that a reader requested,
// because of a commit, a move, a drop or a restore.
type StaleVersionError struct {
	Requested VersionID
	// Current is the table's head. It may be older than Requested, or not loaded.
	Current Head
}

func (e *StaleVersionError) Error() string {
	if !e.Current.Loaded() {
		return fmt.Sprintf("version %s was requested, but %v", e.Requested, ErrNotLoaded)
	}
	return fmt.Sprintf("version %s was requested, but the cache is at version %s", e.Requested, e.Current.VersionID())
}

// Is matches ErrNotLoaded if the table has no version at all.
func (e *StaleVersionError) Is(target error) bool {
	return target == ErrNotLoaded && !e.Current.Loaded()
}

// A Snapshot is an open read of a cache. Each statement on it reads one complete version with the
// relation's schema: Head's, unless a concurrent commit has updated the rows in place. A reader that
// needs exactly Head's rows calls Verify after its statement has started.
type Snapshot struct {
	engine.Relation
	// Head is the commit that was opened.
	Head Head
	// LatestHead returns the newest commit that a statement started so far may have read. It is nil
	// if the rows cannot change.
	LatestHead func() Head
}

func (s *Snapshot) latestHead() Head {
	if s.LatestHead == nil {
		return s.Head
	}
	return s.LatestHead()
}

// Verify returns a *StaleVersionError unless every statement started so far read s.Head's version.
func (s *Snapshot) Verify() error { return s.Head.VersionID().Check(s.latestHead()) }

// VerifySameVersion returns a *StaleVersionError unless each statement started so far read the same
// version from s and other, which are snapshots of one cache. A table and its projections pass after
// commits that updated both.
func (s *Snapshot) VerifySameVersion(other *Snapshot) error {
	if err := s.Head.VersionID().Check(other.Head); err != nil {
		return err
	}
	return s.latestHead().VersionID().Check(other.latestHead())
}

// IsBehind reports whether a tier whose head is h has lost commits that the catalog recorded in
// mirror, as after a restore. A head may be ahead of its mirror, which is updated last.
func (h Head) IsBehind(mirror Head) bool {
	if h.Progress.Origin == mirror.Progress.Origin {
		return h.Version < mirror.Version
	}
	return mirror.Loaded() && !h.Progress.PlacedAt.After(mirror.Progress.PlacedAt)
}

// NewOriginChange returns the change that gives the rows of head a VersionID that was never used,
// with a number above mirror's. Otherwise later commits would repeat the ids of lost ones.
func NewOriginChange(head, mirror Head) Change {
	change := Change{Run: "origin/" + uuid.New().String(), Base: head, Progress: head.Progress, Version: max(head.Version, mirror.Version+1)}
	change.Progress.Origin = change.Run
	return change
}
