package model

import (
	"cmp"
	"strings"

	"github.com/larder-cache/larder/internal/suggest"
)

// Dataset looks up a dataset by name, ignoring case if that is unambiguous. Every name in a
// source's schema is a dataset, whether or not the source has such a table. The error is an
// UnknownError.
func (d *Definitions) Dataset(name string) (Dataset, error) {
	n := d.findNode(d.index(), name)
	if n == nil {
		return Dataset{}, d.newUnknownError(name)
	}
	if n.state == unvisited {
		d.completeNode(n)
	}
	return n.Dataset, nil
}

func (d *Definitions) newUnknownError(name string) UnknownError {
	choices := d.Names()
	if _, table, ok := strings.Cut(name, "."); ok {
		for source := range d.Sources {
			choices = append(choices, source+"."+table)
		}
	}
	return UnknownError{Name: name, Hint: suggest.DidYouMean(name, choices)}
}

// Names lists the datasets that are declared, discovered or read by another.
func (d *Definitions) Names() []string {
	var names []string
	for _, n := range d.index().order {
		if !n.dropped {
			names = append(names, n.Name)
		}
	}
	return names
}

// Cached lists the cached datasets in topological order, then by name.
func (d *Definitions) Cached() []Dataset {
	cached := make([]Dataset, 0, len(d.index().order))
	for _, n := range d.index().order {
		if n.Cache != nil {
			cached = append(cached, n.Dataset)
		}
	}
	return cached
}

// CacheDeclaredAt returns the path at which the file declares a dataset's cache, including `none`,
// or "" if it does not.
func (d *Definitions) CacheDeclaredAt(name string) string {
	if n := d.index().nodes[name]; n != nil && len(n.layers) > 0 {
		return n.layers[0].path
	}
	return ""
}

// ForbiddenBy returns a source with `cache: none` that the dataset reads, or "".
func (d *Definitions) ForbiddenBy(name string) string {
	n := d.findNode(d.index(), name)
	if n == nil {
		return ""
	}
	if n.state == unvisited {
		d.completeNode(n)
	}
	return n.forbiddenBy
}

// Expired reports whether the uncache_after of the dataset's cache has elapsed.
func (d *Definitions) Expired(name string) bool {
	n := d.index().nodes[name]
	return n != nil && n.expired
}

// Dropped reports whether the dataset is a table that its source no longer has.
func (d *Definitions) Dropped(name string) bool {
	n := d.index().nodes[name]
	return n != nil && n.dropped
}

// HasDataset reports whether Names contains exactly this name.
func (d *Definitions) HasDataset(name string) bool {
	n := d.index().nodes[name]
	return n != nil && !n.dropped
}

// IsCached reports whether the dataset of exactly this name has a cache.
func (d *Definitions) IsCached(name string) bool {
	n := d.index().nodes[name]
	return n != nil && n.Cache != nil
}

// PathOf returns the path at which a key of a dataset, such as table or cache.watermark, is or
// would be written. An empty key means the dataset itself.
func (d *Definitions) PathOf(name, key string) string {
	n := d.index().nodes[name]
	if n == nil {
		return name
	}
	if setting, ok := strings.CutPrefix(key, "cache."); ok {
		return n.pathOf(setting)
	}
	if n.path == "" && len(n.readers) > 0 {
		return n.readers[0].path + ".sql"
	}
	return strings.TrimSuffix(JoinPath(cmp.Or(n.path, name), key), ".")
}

// IsShared reports whether path in the file also applies to datasets other than name.
func (d *Definitions) IsShared(name, path string) bool {
	n := d.index().nodes[name]
	return n != nil && d.CacheDeclaredAt(name) != "" && (n.path == "" || !strings.HasPrefix(path, n.path+"."))
}
