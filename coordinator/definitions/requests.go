package definitions

import (
	"strings"

	"github.com/larder-cache/larder/model"
)

// A File is a larder.yaml.
type File struct {
	Path string `json:"path" doc:"Absolute; relative paths in the file resolve against it"`
	Text string `json:"text"`
}

// ApplyOptions are the flags of apply.
type ApplyOptions struct {
	Prune     bool `json:"prune,omitempty"`      // delete the stored data of caches that are no longer declared
	Adopt     bool `json:"adopt,omitempty"`      // take ownership of storage that another installation created
	IfChanged bool `json:"if_changed,omitempty"` // do nothing if the file is as last applied
	NoWait    bool `json:"no_wait,omitempty"`    // return once the plan's jobs have started
}

// A Plan is what applying a file would do, or did.
type Plan struct {
	Changes []Change        `json:"changes"`
	Notes   []model.Problem `json:"notes"`
	// Jobs are the moves, rebuilds and drops that Apply started. The file is
	// applied even if one has failed.
	Jobs []model.JobRun `json:"jobs,omitempty"`
}

// A Change is one line of a plan.
type Change struct {
	Action Action `json:"action"`
	Kind   string `json:"kind"` // a section of the file, such as storage or mapping; or cache
	Name   string `json:"name,omitempty"`
	Detail string `json:"detail,omitempty"`
}

func (c Change) String() string {
	line := strings.TrimSpace(string(c.Action) + " " + c.Kind + " " + c.Name)
	if c.Detail != "" {
		line += ": " + c.Detail
	}
	return line
}

// An Action is what a change does.
type Action string

// The actions.
const (
	ActionAdd     Action = "add"
	ActionChange  Action = "change"
	ActionRemove  Action = "remove"
	ActionRebuild Action = "rebuild"
	ActionMove    Action = "move"
	ActionPrune   Action = "prune"
)

// A CacheRequest caches a dataset, or moves its cache.
type CacheRequest struct {
	Name   string       `json:"name"`
	Tier   model.Tier   `json:"tier,omitempty"`
	Format model.Format `json:"format,omitempty"`
	// Source is the URL of a source that no file names. Name is then one of its
	// tables. A relative path in it resolves against Dir.
	Source string `json:"source,omitempty"`
	Dir    string `json:"dir,omitempty"`
	// Settings are further keys of cache:, with values in the file's syntax.
	Settings map[string]string `json:"settings,omitempty"`

	// Origin is recorded as the way the cache was created. The default is model.ByCommand.
	Origin model.Origin `json:"-"`
	// Base, if set, replaces the cache's previous settings.
	Base *model.Cache `json:"-"`
	// user is recorded as the cache's creator. It is empty for the owner.
	user string
}
