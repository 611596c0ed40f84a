// Package build reports the version and build information of the running binary.
package build

import (
	"runtime"
	"runtime/debug"
)

// stamped is set by `task package`, through the linker's -X.
var stamped string

// Version returns the release version or, if none is stamped, the module version, which includes
// the commit when there is no tag.
func Version() string {
	if stamped != "" {
		return stamped
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// Details is the build information that a bug report should include.
type Details struct {
	Version  string `json:"version"`
	Commit   string `json:"commit,omitempty"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
	// Embedded maps each embedded server and engine to its module version.
	Embedded map[string]string `json:"embedded"`
}

var embedded = map[string]string{
	"github.com/duckdb/duckdb-go/v2":    "duckdb-go",
	"github.com/nats-io/nats-server/v2": "nats-server",
	"go.temporal.io/server":             "temporal",
}

// Describe returns the details of this build.
func Describe() Details {
	details := Details{Version: Version(), Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH, Embedded: map[string]string{}}
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return details
	}
	for _, setting := range info.Settings {
		if setting.Key == "vcs.revision" {
			details.Commit = setting.Value
		}
	}
	for _, module := range info.Deps {
		if name, ok := embedded[module.Path]; ok {
			details.Embedded[name] = module.Version
		}
	}
	return details
}
