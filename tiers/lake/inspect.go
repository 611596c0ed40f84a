package lake

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/tiers/lake/format"
)

// Inspect implements tiers.Inspector.
func (t *Tier) Inspect(ctx context.Context, table tiers.Table) (tiers.Head, error) {
	loc := t.locateDataset(table.Name)
	s, err := t.loadChecked(ctx, loc, t.checkReadable)
	if s, err = checkUnaltered(loc, s, err); err != nil || !exists(s) {
		return tiers.Head{}, err
	}
	return t.inspectState(ctx, loc, s)
}

// inspectState returns the head of s, with its MissingFile.
func (t *Tier) inspectState(ctx context.Context, loc format.Location, s *format.State) (tiers.Head, error) {
	head := headOf(loc, s)
	missing, err := findMissingFile(ctx, loc, namesOf(s.Files))
	if err != nil || missing == "" {
		return head, err
	}
	// Maintenance deletes the files of s once a later commit has replaced them.
	latest, err := t.format.Load(ctx, loc, s)
	if exists(latest) && slices.Contains(namesOf(latest.Files), missing) {
		head.MissingFile = missing
	}
	return head, err
}

// findMissingFile returns one of names that does not exist, or "". The directory also holds replaced
// files, so it is listed only where a request per name would be slower.
func findMissingFile(ctx context.Context, loc format.Location, names []string) (string, error) {
	found := make([]bool, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(objects.MaxConcurrency)
	if objects.IsLocal(loc.Dir) || len(names) <= objects.MaxConcurrency {
		for i, name := range names {
			group.Go(func() (err error) {
				found[i], err = objects.Exists(ctx, objects.Join(loc.Dir, name))
				return err
			})
		}
	} else {
		group.Go(func() error {
			entries, err := objects.List(ctx, objects.Join(loc.Dir, format.DataDirectory))
			listed := make(map[string]bool, len(entries))
			for _, entry := range entries {
				listed[format.DataDirectory+"/"+entry.Name] = true
			}
			for i, name := range names {
				found[i] = listed[name]
			}
			return err
		})
	}
	if err := group.Wait(); err != nil || !slices.Contains(found, false) {
		return "", err
	}
	return names[slices.Index(found, false)], nil
}
