package console

import (
	"fmt"
	"time"

	"github.com/larder-cache/larder/coordinator/status"
	"github.com/larder-cache/larder/model"
)

// A tone is a semantic colour. Its value is a CSS class.
type tone string

const (
	good    tone = "good"
	warning tone = "warning"
	bad     tone = "bad"
	busy    tone = "busy"
	quiet   tone = "quiet"
)

// A state is a label and its colour: a colour is never shown without its label.
type state struct {
	Label string
	Tone  tone
}

// statuses is ordered by display priority.
var statuses = []model.Status{model.Failed, model.Running, model.Skipped, model.Cancelled, model.Queued, model.Succeeded}

var tones = map[model.Status]tone{
	model.Failed: bad, model.Running: busy, model.Skipped: warning, model.Cancelled: warning, model.Queued: quiet, model.Succeeded: good,
}

func stateOf(status model.Status) state { return state{string(status), tones[status]} }

// The states of a cache.
var (
	failing    = state{"failed", bad}
	stale      = state{"stale", warning}
	running    = state{"running", busy}
	unloaded   = state{"not loaded", quiet}
	undeclared = state{"undeclared", quiet}
	fresh      = state{"fresh", good}

	cacheStates = []state{failing, stale, running, unloaded, undeclared, fresh}
)

func cacheState(cache status.CacheStatus, run *model.Run) state {
	switch {
	case run != nil && run.Error == nil:
		return running
	case cache.LastError != nil:
		return failing
	case cache.Refresh == "":
		return undeclared
	case cache.Version == 0:
		return unloaded
	case cache.Stale:
		return stale
	}
	return fresh
}

// progress describes the completion of a run.
type progress struct {
	Percent int // 0 if there is no estimate
	Text    string
}

func progressOf(run model.Run) progress {
	if run.RetryAt != nil && run.RetryAt.After(time.Now()) {
		return progress{Text: fmt.Sprintf("attempt %d failed; the next starts %s", run.Attempt, formatRelativeTime(*run.RetryAt))}
	}
	p := progress{Text: pluralize(run.RowsRead, "row")}
	if run.RowsExpected > 0 {
		// The estimate may be too low, and the commit is still pending.
		p.Percent = int(min(99, 100*run.RowsRead/run.RowsExpected))
		p.Text = fmt.Sprintf("%d%%, %s", p.Percent, p.Text)
	}
	return p
}
