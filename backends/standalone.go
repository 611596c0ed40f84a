package backends

import (
	"os"
	"path/filepath"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/sources"
)

// WithSource opens the named source of defs with one connection and no data directory, calls use
// with it, and closes it.
func WithSource(defs *model.Definitions, name string, use func(sources.Source) error) error {
	key, err := buildSourceKey(name, defs.Sources[name], defs, func(address string) (string, error) {
		return defs.Secrets.Expand(address, os.LookupEnv)
	})
	if err != nil {
		return err
	}
	key.connections = 1
	b := &Backends{}
	if model.SourceKind(key.url) == model.KindFiles {
		if b.dir, err = os.MkdirTemp("", "larder-"); err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(b.dir) }()
		if b.Files, err = engine.OpenFiles(engine.Config{TempDir: b.tempDir(), CacheDir: filepath.Join(b.dir, "read-cache")}); err != nil {
			return err
		}
		defer func() { _ = b.Files.Close() }()
	}
	source, err := b.openSourceByKey(key)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }() // The source was only read.
	return use(source)
}
