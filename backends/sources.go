package backends

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/suggest"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/sources/files"
	"github.com/larder-cache/larder/sources/mysql"
	"github.com/larder-cache/larder/sources/postgres"
	"github.com/larder-cache/larder/sources/spark"
	"github.com/larder-cache/larder/sources/sqlite"
)

// A sourceKey holds all the parameters that a source is opened with. When one changes, the old
// source stays open for the runs and queries that use it.
type sourceKey struct {
	name        string
	url         string
	connections int

	spark, driver string // of a jdbc: source; spark is a URL
}

// Source returns the source with the given name.
func (b *Backends) Source(ctx context.Context, name string) (sources.Source, error) {
	key, err := b.appliedKey(ctx, name)
	if err != nil {
		return nil, err
	}
	b.sourcesMu.Lock()
	defer b.sourcesMu.Unlock()
	source, err := b.getOrOpenSource(key)
	if err != nil {
		return nil, err
	}
	if !source.retained {
		source.retained = true
		b.closeSuperseded(key)
	}
	return source.Source, nil
}

// SourceIdentity returns a value that changes when the source refers to different data, including
// through a variable in its URL. It is empty for a source that cannot be opened.
func (b *Backends) SourceIdentity(ctx context.Context, name string) string {
	key, err := b.appliedKey(ctx, name)
	if err != nil {
		return ""
	}
	return model.IdentityDigest(key.url)
}

// An openSource is shared by all users of its key, so that max_connections is enforced.
type openSource struct {
	sources.Source
	breaker        *sources.Breaker
	stopSharing    func()
	retained       bool // stays open until Backends.Close
	referenceCount int
}

// getOrOpenSource requires sourcesMu to be held.
func (b *Backends) getOrOpenSource(key sourceKey) (*openSource, error) {
	if b.sources[key] == nil {
		source, err := b.openSourceByKey(key)
		if err != nil {
			return nil, err
		}
		b.sources[key] = &openSource{Source: source, breaker: sources.NewBreaker(key.name), stopSharing: b.shareConnectionLimit(key, source)}
		if guarded, ok := source.(sources.BreakerSetter); ok {
			guarded.SetBreaker(b.sources[key].breaker)
		}
	}
	return b.sources[key], nil
}

// closeSuperseded closes the idle connections of a source's earlier definitions, which would
// otherwise exceed its budget. The caller must hold sourcesMu.
func (b *Backends) closeSuperseded(current sourceKey) {
	for key, source := range b.sources {
		if pool, ok := source.Source.(interface{ CloseIdle() }); ok && key.name == current.name && key != current {
			pool.CloseIdle()
		}
	}
}

// AcquireSource returns the named source of defs, which may never be applied. It is valid until
// release is called. If the applied definition has the same URL, its max_connections is used.
func (b *Backends) AcquireSource(ctx context.Context, defs *model.Definitions, secrets model.Secrets, name string) (_ sources.Source, release func(), err error) {
	expand := func(address string) (string, error) { return secrets.Expand(address, os.LookupEnv) }
	key, err := buildSourceKey(name, defs.Sources[name], defs, expand)
	if err != nil {
		return nil, nil, err
	}
	if applied, err := b.appliedKey(ctx, name); err == nil && applied.url == key.url {
		key.connections = applied.connections
	}
	b.sourcesMu.Lock()
	defer b.sourcesMu.Unlock()
	source, err := b.getOrOpenSource(key)
	if err != nil {
		return nil, nil, err
	}
	source.referenceCount++
	return source.Source, func() {
		b.sourcesMu.Lock()
		source.referenceCount--
		unused := source.referenceCount == 0 && !source.retained
		if unused {
			delete(b.sources, key)
		}
		b.sourcesMu.Unlock()
		if unused {
			_ = source.Close() // The source was only read.
		}
	}, nil
}

// Outage returns the outage for which the source's circuit breaker is open. It does not contact the
// source.
func (b *Backends) Outage(ctx context.Context, name string) (sources.Outage, bool) {
	key, err := b.appliedKey(ctx, name)
	b.sourcesMu.Lock()
	defer b.sourcesMu.Unlock()
	if err != nil || b.sources[key] == nil {
		return sources.Outage{}, false
	}
	return b.sources[key].breaker.CurrentOutage()
}

func (b *Backends) appliedKey(ctx context.Context, name string) (sourceKey, error) {
	defs, err := b.Catalog.Definitions.Current(ctx)
	if err != nil {
		return sourceKey{}, err
	}
	definition, ok := defs.Sources[name]
	if !ok {
		definition, ok = defs.Runtime.Retired[name]
	}
	if !ok {
		return sourceKey{}, fault.Permanentf("no source %q%s", name, suggest.DidYouMean(name, slices.Collect(maps.Keys(defs.Sources))))
	}
	return buildSourceKey(name, definition, defs, b.Catalog.Definitions.Expand)
}

func buildSourceKey(name string, definition model.Source, defs *model.Definitions, expand func(string) (string, error)) (sourceKey, error) {
	address, err := expand(definition.URL)
	if err != nil {
		return sourceKey{}, fault.Permanentf("source %s: %w", name, err)
	}
	if address, err = model.ResolveSourceURL(address, defs.Dir); err != nil {
		return sourceKey{}, fault.Permanentf("source %s: the value of %s %w", name, model.Redact(definition.URL), err)
	}
	key := sourceKey{name: name, url: address, connections: definition.Connections(), driver: definition.Driver}
	if definition.Spark != "" {
		sparkKey, err := buildSourceKey(definition.Spark, model.Source{URL: defs.Sources[definition.Spark].URL}, defs, expand)
		key.spark = sparkKey.url
		return key, err
	}
	return key, nil
}

func (b *Backends) openSourceByKey(k sourceKey) (source sources.Source, err error) {
	switch model.SourceKind(k.url) {
	case model.KindFiles:
		source = files.Open(files.Config{Location: k.url, Engine: b.Files, MemoDir: filepath.Join(b.dir, "file-types")})
	case model.SchemeSpark:
		source, err = spark.Open(k.url, k.connections, b.lakeFiles)
	case model.SchemeJDBC:
		source, err = spark.OpenJDBC(k.spark, spark.JDBC{URL: k.url, Driver: k.driver}, k.connections)
	case model.SchemeMySQL:
		source, err = mysql.Open(k.url, k.connections)
	case model.SchemePostgres:
		source, err = postgres.Open(k.url, k.connections)
	case model.SchemeSQLite:
		source, err = sqlite.Open(k.url)
	default:
		err = fmt.Errorf("larder cannot read %s", model.Redact(k.url))
	}
	if err != nil {
		return nil, fault.Permanentf("source %s: %w", k.name, err)
	}
	return source, nil
}
