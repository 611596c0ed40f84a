package postgres

import "time"

// SetPinnedIdleTimeout must be called before the source is used.
func (s *Source) SetPinnedIdleTimeout(limit time.Duration) { s.pinnedIdleTimeout = limit }
