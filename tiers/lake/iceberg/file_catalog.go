package iceberg

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go/table"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/tiers/lake/format"
)

// fileCatalog commits by writing the next of v1.metadata.json, v2.metadata.json and so on with
// put-if-absent, so a table can be read without a catalog service.
type fileCatalog struct{}

func numberedName(number int64) string {
	return fmt.Sprintf("%s/v%d%s", metadataDirectory, number, metadataSuffix)
}

func numberOf(name string) (int64, bool) {
	digits := strings.TrimSuffix(strings.TrimPrefix(name, metadataDirectory+"/v"), metadataSuffix)
	number, err := strconv.ParseInt(digits, 10, 64)
	return number, err == nil && numberedName(number) == name
}

func (fileCatalog) load(ctx context.Context, loc format.Location, cached *version) (*version, error) {
	if cached != nil {
		number, _ := numberOf(cached.name())
		same, err := format.IsLogUnchanged(ctx, cached.TableUUID().String(), objects.Join(loc.Dir, cached.name()), objects.Join(loc.Dir, numberedName(number+1)))
		if same || err != nil {
			return cached, err
		}
	}
	listed, err := objects.List(ctx, objects.Join(loc.Dir, metadataDirectory))
	if err != nil {
		return nil, err
	}
	var latest int64
	for _, entry := range listed {
		if number, ok := numberOf(metadataDirectory + "/" + entry.Name); ok {
			latest = max(latest, number)
		} else if strings.HasSuffix(entry.Name, metadataSuffix) {
			return nil, format.NewForeignError(loc)
		}
	}
	if latest == 0 {
		return nil, nil
	}
	text, err := objects.ReadFile(ctx, objects.Join(loc.Dir, numberedName(latest)))
	if err != nil {
		return nil, err
	}
	v := &version{location: loc.PublicPath + "/" + numberedName(latest)}
	if v.Metadata, err = table.ParseMetadataBytes(text); err != nil {
		return nil, fault.Permanentf("%s is not Iceberg metadata that larder can read: %w", v.location, err)
	}
	return v, nil
}

func (n fileCatalog) create(ctx context.Context, loc format.Location, first table.Metadata) (*version, error) {
	return n.put(ctx, loc, 1, first)
}

func (n fileCatalog) update(ctx context.Context, loc format.Location, base *version, updates []table.Update) (*version, error) {
	next, err := table.UpdateTableMetadata(base.Metadata, updates, base.location)
	if err != nil {
		return nil, err
	}
	number, _ := numberOf(base.name())
	return n.put(ctx, loc, number+1, next)
}

func (fileCatalog) put(ctx context.Context, loc format.Location, number int64, metadata table.Metadata) (*version, error) {
	text, err := json.Marshal(metadata)
	if err != nil {
		return nil, err
	}
	err = objects.PutIfAbsent(ctx, objects.Join(loc.Dir, numberedName(number)), text)
	if errors.Is(err, fs.ErrExist) {
		return nil, tiers.ErrConflict
	}
	return &version{Metadata: metadata, location: loc.PublicPath + "/" + numberedName(number)}, err
}

func (fileCatalog) unregister(context.Context, format.Location) error { return nil }

func (fileCatalog) comparesSnapshots() bool { return false }
