package lake

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/tiers/lake/bounds"
	"github.com/larder-cache/larder/tiers/lake/format"
)

// Scan implements tiers.Tier. It prunes the files whose bounds the filter excludes.
func (t *Tier) Scan(ctx context.Context, table tiers.Table, scan tiers.Scan) (*tiers.Snapshot, error) {
	loc := t.locateDataset(table.Name)
	reader := openReader(loc)
	snapshot, err := t.scan(ctx, loc, scan, reader)
	if err != nil {
		reader.close()
		return nil, err
	}
	release := snapshot.Close
	snapshot.Close = sync.OnceFunc(func() {
		release()
		reader.close()
	})
	return snapshot, nil
}

// PinFiles lists the files of a table's current version for another engine, and retains them until
// release is called. They may have narrower types than schema.
func (t *Tier) PinFiles(ctx context.Context, table tiers.Table) (schema parts.Schema, list []parts.Part, release func(), err error) {
	loc := t.locateDataset(table.Name)
	reader := openReader(loc)
	s, err := t.loadUnaltered(ctx, loc)
	if err == nil && !headOf(loc, s).Loaded() {
		err = tiers.ErrNotLoaded
	}
	if err != nil {
		reader.close()
		return nil, nil, nil, err
	}
	reader.setFiles(s.Files)
	return s.Record.Schema(), partsOf(loc, s.Files), sync.OnceFunc(reader.close), nil
}

func (t *Tier) scan(ctx context.Context, loc format.Location, scan tiers.Scan, r *reader) (*tiers.Snapshot, error) {
	s, err := t.loadChecked(ctx, loc, t.checkReadable)
	if s, err = checkUnaltered(loc, s, err); err != nil {
		return nil, err
	}
	head := headOf(loc, s)
	if err := scan.Version.Check(head); err != nil {
		return nil, err
	}
	schema := s.Record.Schema()
	coverageOf := bounds.Compile(scan.Filter, schema)
	files := slices.DeleteFunc(slices.Clone(s.Files), func(f format.File) bool { return coverageOf(f.File) == bounds.None })
	r.setFiles(files)
	relation, err := t.config.Serving.OpenParts(ctx, partsOf(loc, files), schema, scan.RequiredColumns(schema).Names())
	return &tiers.Snapshot{Relation: relation, Head: head}, explainMissingFile(s.Record.Dataset, err)
}

// explainMissingFile adds a remedy to an error from opening a missing data file of dataset.
func explainMissingFile(dataset string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fault.Permanentf("%w; `larder refresh %s` loads it again", tiers.ErrMissingFile, dataset)
	}
	return err
}
