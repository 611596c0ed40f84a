package model

import "time"

// A Cadence describes whether and how often a cache is refreshed automatically.
type Cadence struct {
	// Refreshed is false when only a request that names the cache refreshes it.
	Refreshed bool
	// Interval is the maximum time between two refreshes, or 0 if no timed schedule bounds it.
	Interval time.Duration
}

// addTrigger returns the cadence of a cache that is also refreshed every interval.
func (c Cadence) addTrigger(interval time.Duration) Cadence {
	if c.Interval == 0 || (interval > 0 && interval < c.Interval) {
		c.Interval = interval
	}
	c.Refreshed = true
	return c
}

// Cadences returns each cache's cadence, derived from its schedule, the jobs that name it and its
// upstream inputs.
func (d *Definitions) Cadences() map[string]Cadence {
	intervals := map[Schedule]time.Duration{}
	intervalOf := func(s Schedule) time.Duration {
		if _, ok := intervals[s]; !ok && s.Timed() {
			intervals[s] = s.Interval()
		}
		return intervals[s]
	}
	cadences := map[string]Cadence{}
	jobIntervals := map[string]time.Duration{}
	for name, job := range d.Jobs {
		interval := d.jobInterval(name, intervalOf, jobIntervals)
		for _, pattern := range job.Refresh {
			matched, _ := d.matchPattern(pattern) // A pattern with no match refreshes nothing.
			for _, n := range matched {
				cadences[n.Name] = cadences[n.Name].addTrigger(interval)
			}
		}
	}
	for _, dataset := range d.Cached() {
		if schedule := dataset.Cache.Schedule; schedule.Timed() {
			cadences[dataset.Name] = cadences[dataset.Name].addTrigger(intervalOf(schedule))
		} else if inputs := d.CachedInputs(dataset.Name); schedule == Upstream && len(inputs) > 0 {
			interval := findMaxInterval(inputs, func(input string) time.Duration { return cadences[input].Interval })
			// However often it is refreshed, a view is as stale as its stalest input.
			cadences[dataset.Name] = Cadence{Refreshed: true, Interval: interval}
		}
	}
	return cadences
}

func (d *Definitions) jobInterval(name string, intervalOf func(Schedule) time.Duration, memo map[string]time.Duration) time.Duration {
	if _, ok := memo[name]; !ok {
		memo[name] = 0
		after := findMaxInterval(d.Jobs[name].After, func(other string) time.Duration { return d.jobInterval(other, intervalOf, memo) })
		memo[name] = Cadence{Interval: intervalOf(d.Jobs[name].Schedule)}.addTrigger(after).Interval
	}
	return memo[name]
}

// findMaxInterval returns the maximum interval over names, or 0 if any interval is unbounded.
func findMaxInterval(names []string, interval func(string) time.Duration) time.Duration {
	var maxInterval time.Duration
	for _, name := range names {
		if interval(name) == 0 {
			return 0
		}
		maxInterval = max(maxInterval, interval(name))
	}
	return maxInterval
}

// StaleAfter is the age at which the cache is reported stale, or 0 for never.
func (c Cache) StaleAfter(cadence Cadence) time.Duration {
	if c.AlertAfter > 0 {
		return time.Duration(c.AlertAfter)
	}
	return 2 * cadence.Interval
}
