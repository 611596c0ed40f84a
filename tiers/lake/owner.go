package lake

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"strings"
	"time"
	"uuid"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/tiers/lake/format"
)

// markerName is the file in the root that identifies the lake's owner.
const markerName = "_larder.json"

type marker struct {
	Installation string `json:"installation"`
}

func (t *Tier) markerLocation() string { return objects.Join(t.config.Root, markerName) }

func (t *Tier) encodeMarker() []byte {
	text, _ := json.Marshal(marker{t.config.Installation}) // encoding a string cannot fail
	return text
}

// checkMarker reports whether the root has a marker, and rejects another installation's. An
// external catalog's warehouse often accepts only table files, so there ownership is recorded only
// in the tables.
func (t *Tier) checkMarker(ctx context.Context) (found bool, err error) {
	if t.config.Catalog != "" {
		return true, nil
	}
	text, err := objects.ReadFile(ctx, t.markerLocation())
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	var m marker
	if err := json.Unmarshal(text, &m); err != nil {
		return true, fault.Permanentf("%s: %w", objects.StripOptions(t.markerLocation()), err)
	}
	return true, t.checkInstallation(objects.StripOptions(t.config.Root), m.Installation)
}

func (t *Tier) checkInstallation(location, installation string) error {
	if installation == t.config.Installation {
		return nil
	}
	return fault.Permanentf("%s belongs to another larder installation, %s; store the lake elsewhere, or take it over with `larder apply --adopt`",
		location, installation)
}

// writeMarker marks an unmarked root as this installation's. Every commit depends on put-if-absent,
// so it also tests that the store supports it.
func (t *Tier) writeMarker(ctx context.Context) error {
	for range 2 {
		err := objects.PutIfAbsent(ctx, t.markerLocation(), t.encodeMarker())
		if errors.Is(err, fs.ErrExist) {
			_, err = t.checkMarker(ctx)
			return err
		}
		if err != nil {
			return err
		}
	}
	return errors.Join(fault.Permanentf("%s ignores conditional writes, without which commits are not safe; use a server that has them",
		objects.StripOptions(t.config.Root)), objects.Remove(ctx, t.markerLocation()))
}

// checkOwnership rejects a table unless this installation, with this catalog, last wrote it.
func (t *Tier) checkOwnership(ctx context.Context, loc format.Location, r format.Record) error {
	if err := t.checkInstallation(loc.PublicPath, r.Installation); err != nil || r.Dropped {
		return err
	}
	latest, err := t.journal.latestSequence(ctx, r.Table)
	switch {
	case err != nil:
		return err
	case r.Sequence > latest:
		return fault.Permanentf("%s holds commits that the catalog does not know, so the catalog was restored or a copy of it is in use; "+
			"stop any other larder that uses this lake, then run `larder apply --adopt`", loc.PublicPath)
	case r.Sequence+1 < latest: // one commit may have been attempted and failed
		return fault.Permanentf("%s lacks commits that the catalog knows, so the lake was restored; run `larder apply --adopt` to continue from the restored state", loc.PublicPath)
	default:
		return nil
	}
}

// checkReadable is checkOwnership for a read-only query. It queries the catalog once per commit,
// and accepts the table if the catalog is unavailable.
func (t *Tier) checkReadable(ctx context.Context, loc format.Location, r format.Record) error {
	const catalogTimeout = 2 * time.Second
	cacheEntry, _ := t.states.Load(loc.Name)
	if cached, ok := cacheEntry.(*format.State); ok &&
		cached.Record.Installation == r.Installation && cached.Record.Sequence == r.Sequence && cached.Record.Head.Commit == r.Head.Commit {
		return nil
	}
	catalogCtx, cancel := context.WithTimeout(ctx, catalogTimeout)
	defer cancel()
	if err := t.checkOwnership(catalogCtx, loc, r); fault.IsPermanent(err) {
		return err
	}
	return ctx.Err()
}

// Adopt transfers the root and its tables of this format, unchanged, to this installation. It
// advances their heads, so the previous owner can no longer commit.
func (t *Tier) Adopt(ctx context.Context) error {
	if found, err := t.checkMarker(ctx); found && err != nil {
		if err := objects.WriteFile(ctx, t.markerLocation(), t.encodeMarker()); err != nil {
			return err
		}
	} else if err != nil {
		return err
	}
	listed, err := objects.List(ctx, objects.Join(t.config.Root, t.formatDirectory))
	if err != nil {
		return err
	}
	tables := map[string][]string{}
	for _, entry := range listed {
		if directory, name, ok := strings.Cut(entry.Name, "/"); ok {
			tables[directory] = append(tables[directory], name)
		}
	}
	for directory, names := range tables {
		if err := t.adoptTable(ctx, t.locateDirectory(directory), names); err != nil && !errors.Is(err, format.ErrForeign) {
			return err
		}
	}
	return nil
}

func (t *Tier) adoptTable(ctx context.Context, loc format.Location, names []string) error {
	s, err := t.format.Load(ctx, loc, nil)
	if err != nil || s == nil {
		return err
	}
	if err := t.checkOwnership(ctx, loc, s.Record); !fault.IsPermanent(err) {
		return err
	}
	if s.Record.Dropped {
		return t.purgeTable(ctx, loc, s, false)
	}
	if err := t.journal.deleteRows(ctx, s.Record.Table); err != nil {
		return err
	}
	// When the old files were replaced is unknown here, so their retention starts now.
	row := journalRow{table: s.Record.Table, commit: uuid.New().String(), sequence: s.Record.Sequence, triedAt: time.Now(), replaces: names}
	if err := t.journal.addRow(ctx, row, true); err != nil {
		return err
	}
	e := t.newEdit(s)
	e.Record.Installation, e.Record.Head.MaintenanceAt = t.config.Installation, t.expiryOf(e.Timestamp)
	_, err = t.publishEdit(ctx, loc, s, e)
	return err
}
