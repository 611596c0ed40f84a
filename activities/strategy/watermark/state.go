package watermark

import (
	"slices"
	"time"

	"github.com/larder-cache/larder/sources"
)

// maxMarks bounds the size of a State. Omitting a mark only delays the safe watermark.
const maxMarks = 24

// minRemoteLookback stands in for the wait for open transactions where those cannot be seen.
const minRemoteLookback = time.Hour

// A State is the watermark state that one CDC refresh passes to the next.
type State struct {
	// Safe is the safe watermark: every row at or below it has been read. It is nil if there is
	// none yet.
	Safe  *int64 `json:"settled,omitempty"`
	Marks []Mark `json:"marks,omitempty"`
}

// A Mark is a candidate for the safe watermark. From Due on, no new transaction writes at or below
// Value; it becomes safe when the transactions open at that time have ended.
type Mark struct {
	Value int64     `json:"value"`
	Due   time.Time `json:"due"`

	// Open holds the transactions that were open at SeenAt, the first observation after Due.
	Open   sources.Transactions `json:"open,omitzero"`
	SeenAt time.Time            `json:"seen_at,omitzero"`
}

// IsRewound reports whether the source's maximum is below the safe watermark.
func (s State) IsRewound(maximum Maximum) bool {
	return s.Safe != nil && (maximum.Highest == nil || *maximum.Highest < *s.Safe)
}

// AddMarks returns the state with marks for maximum. position must have been read after maximum.
func (s State) AddMarks(c Column, maximum Maximum, position sources.Position, lookback time.Duration) State {
	s.Marks = slices.Clone(s.Marks)
	if position.HasRemoteWriters {
		lookback = max(lookback, minRemoteLookback)
	}
	// On a replica, time passes only as the origin's commits arrive.
	visibleThrough := position.Now
	if !position.VisibleThrough.IsZero() {
		visibleThrough = position.VisibleThrough
	}
	if maximum.Trusted != nil {
		// An integer carries no information about a writer's delay, so its mark only waits for
		// lookback to elapse, unless that would mean reading the whole table again.
		if !c.isInteger() || s.Safe == nil {
			s.addMark(Mark{Value: c.subtractLookback(*maximum.Trusted, lookback), Due: visibleThrough})
		}
		s.addMark(Mark{Value: *maximum.Trusted, Due: position.Now.Add(lookback)})
	}
	for i, mark := range s.Marks {
		if mark.SeenAt.IsZero() && !mark.Due.After(visibleThrough) {
			s.Marks[i].Open, s.Marks[i].SeenAt = position.Open, position.Now
		}
	}
	return s
}

// addMark appends mark unless another mark dominates it. At maxMarks it replaces the newest mark,
// so that the older ones still become safe and the latest value is not lost.
func (s *State) addMark(mark Mark) {
	dominates := func(other Mark) bool { return other.Value >= mark.Value && !other.Due.After(mark.Due) }
	if (s.Safe != nil && mark.Value <= *s.Safe) || slices.ContainsFunc(s.Marks, dominates) {
		return
	}
	s.Marks = append(s.Marks[:min(len(s.Marks), maxMarks-1)], mark)
}

// Advance moves the safe watermark past the marks whose transactions had ended at position. The
// rows must be read afterwards, starting from the previous safe watermark.
func (s State) Advance(position sources.Position) State {
	s.Marks = slices.Clone(s.Marks)
	for i, mark := range s.Marks {
		switch {
		case mark.SeenAt.IsZero() || mark.SeenAt.After(position.Now) || !mark.Open.EndedBy(position.Open):
		case len(mark.Open.Active) > 0 && position.Open.Prepared:
			// A transaction that had only begun may now be prepared, under a later id.
			s.Marks[i].Open = sources.Transactions{Next: position.Open.Next}
		case s.Safe == nil || mark.Value > *s.Safe:
			s.Safe = &mark.Value
		}
	}
	s.Marks = slices.DeleteFunc(s.Marks, func(mark Mark) bool {
		return s.Safe != nil && mark.Value <= *s.Safe
	})
	return s
}
