package objects

import (
	"context"
	"io"
	"net/url"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"github.com/larder-cache/larder/internal/fault"
)

// A Store is one bucket, or the local disk. It returns fs.ErrNotExist for a missing file, and
// fs.ErrExist if a file created with ifAbsent already exists.
type Store interface {
	Create(ctx context.Context, key string, ifAbsent bool) (Upload, error)
	OpenRange(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error)
	List(ctx context.Context, dir string) ([]Entry, error)
	Remove(ctx context.Context, key string) error
}

// An Upload is a file being written. It ends with one call of Publish or Abort.
type Upload interface {
	io.Writer
	Publish(durable bool) error
	Abort()
}

// An Opener connects to a bucket.
type Opener func(ctx context.Context, bucket string, options url.Values) (Store, error)

var registry = struct {
	sync.Mutex
	openers map[string]Opener
	stores  map[string]Store
}{openers: map[string]Opener{}, stores: map[string]Store{}}

// Register sets the Opener for the bucket URLs of scheme.
func Register(scheme string, opener Opener) {
	registry.Lock()
	defer registry.Unlock()
	registry.openers[scheme] = opener
}

// IsLocal reports whether a location is a path and not a bucket URL.
func IsLocal(location string) bool {
	return filepath.IsAbs(location) || !strings.Contains(location, "://")
}

// Split splits location into the URL or path that other programs use, and its query options.
func Split(location string) (base, options string) {
	if IsLocal(location) {
		return location, ""
	}
	base, options, _ = strings.Cut(location, "?")
	return base, options
}

// StripOptions returns location without its query options.
func StripOptions(location string) string {
	base, _ := Split(location)
	return base
}

// Join returns the location of a file under dir. It preserves the options of dir.
func Join(dir string, names ...string) string {
	if IsLocal(dir) {
		return filepath.Join(dir, filepath.Join(names...))
	}
	base, options := Split(dir)
	scheme, rest, _ := strings.Cut(base, "://")
	joined := scheme + "://" + path.Join(rest, path.Join(names...))
	if options != "" {
		joined += "?" + options
	}
	return joined
}

// RelativePath returns the path of location relative to dir, or false if location is not under dir.
func RelativePath(dir, location string) (string, bool) {
	name, ok := strings.CutPrefix(StripOptions(location), strings.TrimSuffix(StripOptions(dir), "/")+"/")
	return name, ok && filepath.IsLocal(name)
}

// openStore returns the store for location and the key within it. Each bucket's store is opened
// once and cached.
func openStore(ctx context.Context, location string) (Store, string, error) {
	if IsLocal(location) {
		return disk{}, location, ctx.Err()
	}
	base, query := Split(location)
	scheme, rest, _ := strings.Cut(base, "://")
	bucket, key, _ := strings.Cut(rest, "/")
	if bucket == "" || strings.Contains(bucket, "@") {
		return nil, "", fault.Permanentf("a bucket URL must have the form %s://bucket/prefix, with credentials in the environment", scheme)
	}
	id := scheme + "://" + bucket + "?" + query

	registry.Lock()
	defer registry.Unlock()
	if store, ok := registry.stores[id]; ok {
		return store, key, nil
	}
	opener, ok := registry.openers[scheme]
	if !ok {
		return nil, "", fault.Permanentf("%s: unknown storage; use a directory, s3://, gs:// or azblob://", base)
	}
	options, err := url.ParseQuery(query)
	if err != nil {
		return nil, "", fault.Permanentf("%s: options: %w", base, err)
	}
	// The store outlives this call, and retains the context to renew its credentials.
	store, err := opener(context.WithoutCancel(ctx), bucket, options)
	if err != nil {
		return nil, "", fault.Permanentf("%s://%s: %w", scheme, bucket, err)
	}
	registry.stores[id] = store
	return store, key, nil
}
