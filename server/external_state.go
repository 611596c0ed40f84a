package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/server/datadir"
	"github.com/larder-cache/larder/server/external"
)

// movedCatalog is the file name that the local catalog gets after it is migrated to a fleet's
// shared catalog.
const movedCatalog = "catalog.moved.db"

// checkExternalServices prevents embedded services from starting in a data directory whose state is
// partly in external services.
func (n *Node) checkExternalServices(config Config) error {
	previous, err := n.DataDir.ReadExternalServices()
	switch {
	case err != nil:
		return err
	case config.Temporary && len(previous.Flags) > 0:
		return fmt.Errorf("%s is for a server with %s, and none is running there; start `larder serve` with those, or name a running server with --server",
			n.DataDir, strings.Join(previous.Flags, ", "))
	case previous.Fleet != "" && config.External.Catalog == "":
		return fmt.Errorf("%s belongs to a fleet, whose catalog describes its contents; pass --catalog, or use another --data-dir", n.DataDir)
	}
	return nil
}

func (n *Node) saveExternalServices(ctx context.Context, services external.Services) error {
	current := datadir.ExternalServices{Flags: services.Flags()}
	if catalogStore := n.Backends.Catalog; catalogStore.Shared() {
		current.Fleet = catalogStore.Installation()
	}
	return n.DataDir.WriteExternalServices(ctx, current)
}

// openCatalog opens the shared catalog at address, or the data directory's catalog if address is
// empty.
func (n *Node) openCatalog(ctx context.Context, address string) (*catalog.Catalog, error) {
	if address != "" {
		if err := n.migrateLocalCatalog(ctx, address); err != nil {
			return nil, err
		}
	}
	catalogStore, err := catalog.Open(ctx, cmp.Or(address, string(n.DataDir)))
	if err != nil {
		return nil, err
	}
	n.onClose(catalogStore.Close)
	previous, err := n.DataDir.ReadExternalServices()
	if err == nil && previous.Fleet != "" && previous.Fleet != catalogStore.Installation() {
		err = apierror.Usage{Err: fmt.Errorf("%s belongs to the installation %s, and --catalog is that of %s; check --catalog, or use another --data-dir",
			n.DataDir, previous.Fleet, catalogStore.Installation())}
	}
	return catalogStore, err
}

// migrateLocalCatalog copies the data directory's catalog, if there is one, into a new fleet's
// shared catalog at address. If a start is interrupted at any step, the next start completes the
// migration.
func (n *Node) migrateLocalCatalog(ctx context.Context, address string) error {
	if _, err := os.Stat(n.DataDir.Path(catalog.FileName)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	err := catalog.TransferToShared(ctx, string(n.DataDir), address, func(installation string) error {
		return n.DataDir.WriteExternalServices(ctx, datadir.ExternalServices{Flags: []string{"--catalog"}, Fleet: installation})
	})
	if errors.As(err, &catalog.NotShareableError{}) {
		return apierror.Usage{Err: err}
	} else if err != nil {
		return err
	}
	n.CatalogMoved = true
	return os.Rename(n.DataDir.Path(catalog.FileName), n.DataDir.Path(movedCatalog))
}

// hostAndDataDir returns host:path, which identifies the data directory to users on other machines.
func (n *Node) hostAndDataDir() string {
	host, _ := os.Hostname() // The path alone is still useful.
	return host + ":" + string(n.DataDir)
}
