package sources

import (
	"encoding/json"
	"sync/atomic"
)

// A ProgressMark records the newest state of a source that a cache's queries have seen, as a number
// that increases as the source commits transactions. Its methods accept a nil receiver, and are safe
// for concurrent use.
type ProgressMark struct{ value atomic.Uint64 }

// NewProgressMark returns a mark at progress, which is 0 if nothing has been seen.
func NewProgressMark(progress uint64) *ProgressMark {
	mark := &ProgressMark{}
	mark.Store(progress)
	return mark
}

// Load returns the progress that a standby must have reached.
func (m *ProgressMark) Load() uint64 {
	if m == nil {
		return 0
	}
	return m.value.Load()
}

// Store records progress, which is lower than before if the primary has been restored.
func (m *ProgressMark) Store(progress uint64) {
	if m != nil {
		m.value.Store(progress)
	}
}

// MarshalJSON implements json.Marshaler.
func (m *ProgressMark) MarshalJSON() ([]byte, error) { return json.Marshal(m.Load()) }

// UnmarshalJSON implements json.Unmarshaler.
func (m *ProgressMark) UnmarshalJSON(text []byte) error {
	var progress uint64
	err := json.Unmarshal(text, &progress)
	m.Store(progress)
	return err
}
