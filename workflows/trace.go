package workflows

// MetadataTrace is the payload metadata key that carries the span of a signal's sender.
const MetadataTrace = "traceparent"

// BaseAttempt returns the Attempt of any activity input that embeds one.
func (a Attempt) BaseAttempt() Attempt { return a }
