package model

import (
	"cmp"
	"sync"
	"time"
)

// Results holds the limits of the result cache.
type Results struct {
	Memory *Size    `json:"memory,omitempty"` // 0 disables the result cache
	Disk   *Size    `json:"disk,omitempty"`   // 0 stores nothing on disk
	MaxAge Duration `json:"max_age,omitempty"`
	Clear  Schedule `json:"clear,omitempty"`
}

// The defaults of Results.
const (
	DefaultResultMemory = Size(1 << 30)
	DefaultResultDisk   = Size(10 << 30)
	DefaultResultAge    = Duration(24 * time.Hour)

	minResultSpace = Size(64 << 10)
)

// Limits returns the maximum bytes of cached results in memory and on disk.
func (r Results) Limits() (memory, disk int64) {
	if memory = int64(*cmp.Or(r.Memory, new(DefaultResultMemory))); memory == 0 {
		return 0, 0
	}
	return memory, int64(*cmp.Or(r.Disk, new(DefaultResultDisk)))
}

// ExpiresAt returns the expiry time of a result computed at computedAt.
func (r Results) ExpiresAt(computedAt time.Time) time.Time {
	expiresAt := computedAt.Add(time.Duration(cmp.Or(r.MaxAge, DefaultResultAge)))
	if !r.Clear.Timed() {
		return expiresAt
	}
	if cleared := r.parseClearSchedule().Next(computedAt, nil); !cleared.IsZero() && cleared.Before(expiresAt) {
		return cleared
	}
	return expiresAt
}

// clearSchedules memoizes parsed schedules, to avoid parsing one for each result.
var clearSchedules sync.Map // of ParsedSchedule, by Schedule

func (r Results) parseClearSchedule() ParsedSchedule {
	schedule, ok := clearSchedules.Load(r.Clear)
	if !ok {
		schedule, _ = r.Clear.Parse() // validated with the file
		clearSchedules.Store(r.Clear, schedule)
	}
	return schedule.(ParsedSchedule)
}

// AllowsResultCache reports whether results read from the source may be cached.
func (s Source) AllowsResultCache() bool {
	return (s.ResultCache == nil || *s.ResultCache) && (s.Cache == nil || !s.Cache.None)
}

// ResultCacheForbiddenBy returns a source that dataset reads and that forbids result caching, or
// "".
func (d *Definitions) ResultCacheForbiddenBy(dataset string) string {
	n := d.findNode(d.index(), dataset)
	if n == nil {
		return ""
	}
	for _, input := range append(findReachable(n, inputsOf, func(*node) bool { return true }), n) {
		if input.Source != "" && !d.Sources[input.Source].AllowsResultCache() {
			return input.Source
		}
	}
	return ""
}

func (c *checker) checkResults() {
	for path, size := range map[string]*Size{"results.memory": c.Results.Memory, "results.disk": c.Results.Disk} {
		if size != nil && *size > 0 && *size < minResultSpace {
			c.report(path, "%s is less than %s; write it with a unit, such as 1GiB, or 0 for none", *size, minResultSpace)
		}
	}
	if c.hasKey("results.max_age") && c.Results.MaxAge == 0 {
		c.report("results.max_age", "must be longer than 0, such as 24h; `memory: 0` disables the result cache")
	}
	if c.Results.Clear == Upstream {
		c.report("results.clear", "takes a time, such as daily, or none; a refresh already ends the results that read its cache")
	}
}
