package iceberg

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"net/url"
	"slices"
	"sync"

	iceio "github.com/apache/iceberg-go/io"

	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/tiers/lake/format"
)

type locationKey struct{}

func withLocation(ctx context.Context, loc format.Location) context.Context {
	return context.WithValue(ctx, locationKey{}, loc)
}

// registerFileIO makes the Glue client, which reads and writes metadata itself, do so through
// package objects: with the lake's own options, and durably.
var registerFileIO = sync.OnceFunc(func() {
	for _, scheme := range []string{"", "s3", "gs", "abfss"} {
		if slices.Contains(iceio.GetRegisteredSchemes(), scheme) {
			iceio.Unregister(scheme)
		}
		iceio.Register(scheme, func(ctx context.Context, _ *url.URL, _ map[string]string) (iceio.IO, error) {
			loc, ok := ctx.Value(locationKey{}).(format.Location)
			if !ok {
				return iceio.LocalFS{}, nil
			}
			return tableIO{ctx: ctx, loc: loc}, nil
		})
	}
})

// tableIO accesses the files of one table. It stores a context because the interface's methods take
// none.
type tableIO struct {
	ctx context.Context
	loc format.Location
}

func (f tableIO) resolvePath(name string) (string, error) {
	relativePath, ok := objects.RelativePath(f.loc.PublicPath, name)
	if !ok {
		return "", format.NewForeignError(format.Location{PublicPath: name})
	}
	return objects.Join(f.loc.Dir, relativePath), nil
}

func (f tableIO) Open(name string) (iceio.File, error) {
	location, err := f.resolvePath(name)
	if err != nil {
		return nil, err
	}
	data, err := objects.ReadFile(f.ctx, location)
	return readFile{bytes.NewReader(data)}, err
}

func (f tableIO) Remove(name string) error {
	location, err := f.resolvePath(name)
	if err != nil {
		return err
	}
	return objects.Remove(f.ctx, location)
}

func (f tableIO) WriteFile(name string, data []byte) error {
	location, err := f.resolvePath(name)
	if err != nil {
		return err
	}
	return objects.WriteFile(f.ctx, location, data)
}

func (f tableIO) Create(name string) (iceio.FileWriter, error) {
	return &writtenFile{publish: func(data []byte) error { return f.WriteFile(name, data) }}, nil
}

type readFile struct{ *bytes.Reader }

func (readFile) Stat() (fs.FileInfo, error) { return nil, errors.ErrUnsupported }
func (readFile) Close() error               { return nil }

type writtenFile struct {
	bytes.Buffer
	publish func([]byte) error
}

func (w *writtenFile) Close() error { return w.publish(w.Bytes()) }
