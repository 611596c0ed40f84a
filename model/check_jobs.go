package model

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/larder-cache/larder/internal/suggest"
)

func (c *checker) checkJobs() {
	names := slices.Sorted(maps.Keys(c.Jobs))
	states := map[string]visitState{}
	for _, name := range names {
		path, job := "jobs."+name, c.Jobs[name]
		c.checkName(path, name)
		c.checkJob(path, job)
		for i, other := range job.After {
			if _, exists := c.Jobs[other]; !exists {
				c.report(fmt.Sprintf("%s.after[%d]", path, i), "no job %q%s", other, suggest.DidYouMean(other, names))
			}
		}
		c.checkAfterCycles(name, nil, states)
	}
}

func (c *checker) checkJob(path string, job Job) {
	c.checkZone(JoinPath(path, "timezone"), job.Timezone)
	c.checkRange(JoinPath(path, "pool"), job.Pool, MaxPool)
	c.checkRetry(JoinPath(path, "retry"), job.Retry)
	if job.Schedule == Upstream {
		c.report(JoinPath(path, "schedule"), "upstream is for a view's cache; a job follows others with after")
	}
	if job.Snapshot != "" {
		c.reportErr(JoinPath(path, "snapshot"), checkOneOf(job.Snapshot, keyChoices["Job.snapshot"]))
	}
	if len(job.Refresh)+len(job.Validate) == 0 {
		c.report(JoinPath(path, "refresh"), "is missing; a job needs caches to refresh or to validate")
	}
	c.checkPatterns(JoinPath(path, "refresh"), job.Refresh)
	c.checkPatterns(JoinPath(path, "validate"), job.Validate)
}

func (c *checker) checkAfterCycles(name string, stack []string, states map[string]visitState) {
	if states[name] == visiting {
		cycle := append(slices.Clone(stack[slices.Index(stack, name):]), name)
		c.report("jobs."+name+".after", "waits for itself: %s", strings.Join(cycle, " → "))
	}
	if states[name] != unvisited {
		return
	}
	states[name] = visiting
	for _, other := range c.Jobs[name].After {
		c.checkAfterCycles(other, append(stack, name), states)
	}
	states[name] = visited
}

func (c *checker) checkPatterns(path string, patterns []string) {
	for i, pattern := range patterns {
		if len(c.problems) > MaxProblems || c.awaitsDiscovery(strings.Trim(pattern, "+")) {
			continue
		}
		if _, err := c.matchPattern(pattern); !errors.Is(err, errNoLongerCached) {
			c.reportErr(fmt.Sprintf("%s[%d]", path, i), err)
		}
	}
}

// awaitsDiscovery reports whether pattern may match tables of a whole-database cache, which only
// the source can list.
func (c *checker) awaitsDiscovery(pattern string) bool {
	wildcard := strings.IndexAny(pattern, "*?")
	for name, source := range c.Sources {
		if source.CachesAll() && wildcard >= 0 && Match(pattern[:wildcard]+"*", name+".") {
			return true
		}
		if source.CachesAll() && (Match(name+".*", pattern) || Match(name+"_*.*", pattern) || wildcard >= 0 && Match(name+"_*", pattern)) {
			return true
		}
	}
	return false
}
