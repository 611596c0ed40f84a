package iceberg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"sync"

	"github.com/apache/iceberg-go"
	catalogs "github.com/apache/iceberg-go/catalog"
	_ "github.com/apache/iceberg-go/catalog/glue" // registers glue://
	"github.com/apache/iceberg-go/catalog/rest"
	"github.com/apache/iceberg-go/table"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/tiers/lake/format"
)

const defaultNamespace = "larder"

// secretVariables are the environment variables for a REST catalog's secrets. In the URL, they
// would be stored in the catalog database.
var secretVariables = map[string]string{
	"token":      "LARDER_ICEBERG_TOKEN",
	"credential": "LARDER_ICEBERG_CREDENTIAL",
}

// updateMutexes holds a *sync.Mutex for each table's location.
var updateMutexes sync.Map

// externalCatalog is a REST or Glue catalog.
type externalCatalog struct {
	name       string // for messages
	namespace  string
	properties iceberg.Properties

	mu     sync.Mutex
	client catalogs.Catalog // connected at first use
}

// newExternalCatalog uses the URL's query parameters as the catalog's properties.
func newExternalCatalog(address string) (*externalCatalog, error) {
	u, err := url.Parse(address)
	if err != nil || u.User != nil {
		return nil, fault.Permanentf("storage.iceberg_catalog must be a URL with no user or password in it")
	}
	o := &externalCatalog{properties: iceberg.Properties{}}
	for name, values := range u.Query() {
		o.properties[name] = values[0]
	}
	o.namespace = cmp.Or(o.properties["namespace"], defaultNamespace)
	delete(o.properties, "namespace")
	u.RawQuery = ""
	o.name = u.String()
	switch u.Scheme {
	case "http", "https":
		o.properties["type"], o.properties["uri"] = string(catalogs.REST), o.name
		for property, variable := range secretVariables {
			if secret := os.Getenv(variable); secret != "" {
				o.properties[property] = secret
			}
		}
	case "glue":
		o.properties["type"], o.name = string(catalogs.Glue), "glue://"+u.Host
		if u.Host != "" {
			o.properties["glue.id"] = u.Host
		}
	default:
		return nil, fault.Permanentf("storage.iceberg_catalog: %q is neither a REST catalog (https://) nor glue://", o.name)
	}
	return o, nil
}

// runRequest runs request for the table at loc, and classifies its error.
func (o *externalCatalog) runRequest(ctx context.Context, loc format.Location, request func(context.Context, catalogs.Catalog, table.Identifier) error) error {
	client, err := o.connect(ctx)
	if err == nil {
		err = request(withLocation(ctx, loc), client, table.Identifier{o.namespace, loc.Name})
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, table.ErrCommitFailed), errors.Is(err, rest.ErrCommitFailed), errors.Is(err, catalogs.ErrTableAlreadyExists):
		return tiers.ErrConflict
	case errors.Is(err, rest.ErrUnauthorized), errors.Is(err, rest.ErrForbidden), errors.Is(err, rest.ErrBadRequest):
		err = fault.Permanent(err)
	}
	return fmt.Errorf("catalog %s: table %s.%s: %w", o.name, o.namespace, loc.Name, err)
}

func (o *externalCatalog) connect(ctx context.Context) (catalogs.Catalog, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.client == nil {
		registerFileIO()
		// The client outlives this call, and retains the context to renew its token.
		client, err := openCatalog(context.WithoutCancel(ctx), o.properties)
		if err != nil {
			return nil, err
		}
		o.client = client
	}
	return o.client, nil
}

func openCatalog(ctx context.Context, properties iceberg.Properties) (catalogs.Catalog, error) {
	if properties["type"] == string(catalogs.REST) {
		return openRESTCatalog(ctx, properties)
	}
	return catalogs.Load(ctx, defaultNamespace, properties)
}

func isNotFound(err error) bool {
	return errors.Is(err, catalogs.ErrNoSuchTable) || errors.Is(err, catalogs.ErrNoSuchNamespace)
}

func (o *externalCatalog) load(ctx context.Context, loc format.Location, cached *version) (current *version, err error) {
	err = o.runRequest(ctx, loc, func(ctx context.Context, c catalogs.Catalog, id table.Identifier) error {
		loaded, err := c.LoadTable(ctx, id)
		switch {
		case isNotFound(err):
			return nil
		case err != nil:
			return err
		case cached != nil && cached.location == loaded.MetadataLocation() && cached.TableUUID() == loaded.Metadata().TableUUID():
			current = cached
		default:
			current = &version{Metadata: loaded.Metadata(), location: loaded.MetadataLocation()}
		}
		return checkLocation(loc, current)
	})
	return current, err
}

func checkLocation(loc format.Location, v *version) error {
	if strings.TrimSuffix(v.Location(), "/") != loc.PublicPath {
		return fault.Permanentf("its location is %s, expected %s; add ?namespace= to the catalog's URL to use other tables", v.Location(), loc.PublicPath)
	}
	return nil
}

func (o *externalCatalog) create(ctx context.Context, loc format.Location, first table.Metadata) (created *version, err error) {
	err = o.runRequest(ctx, loc, func(ctx context.Context, c catalogs.Catalog, id table.Identifier) error {
		namespace := catalogs.NamespaceFromIdent(id)
		found, err := c.CheckNamespaceExists(ctx, namespace)
		if err == nil && !found {
			err = c.CreateNamespace(ctx, namespace, iceberg.Properties{})
		}
		if err != nil && !errors.Is(err, catalogs.ErrNamespaceAlreadyExists) {
			return err
		}
		createdTable, err := c.CreateTable(ctx, id, first.CurrentSchema(),
			catalogs.WithLocation(loc.PublicPath), catalogs.WithProperties(first.Properties()))
		if err != nil {
			return err
		}
		created = &version{Metadata: createdTable.Metadata(), location: createdTable.MetadataLocation()}
		return checkLocation(loc, created)
	})
	return created, err
}

func (o *externalCatalog) update(ctx context.Context, loc format.Location, base *version, updates []table.Update) (*version, error) {
	var snapshot *int64
	if current := base.CurrentSnapshot(); current != nil {
		snapshot = &current.SnapshotID
	}
	requirements := []table.Requirement{
		table.AssertTableUUID(base.TableUUID()),
		table.AssertRefSnapshotID(table.MainBranch, snapshot),
		table.AssertCurrentSchemaID(base.CurrentSchema().ID),
	}
	// Some catalogs do not check the requirements and write atomically, so two concurrent commits
	// can both succeed.
	mutex, _ := updateMutexes.LoadOrStore(loc.PublicPath, &sync.Mutex{})
	mutex.(*sync.Mutex).Lock()
	defer mutex.(*sync.Mutex).Unlock()
	next := &version{}
	return next, o.runRequest(ctx, loc, func(ctx context.Context, c catalogs.Catalog, id table.Identifier) (err error) {
		next.Metadata, next.location, err = c.CommitTable(ctx, id, requirements, updates)
		if isNotFound(err) {
			return table.ErrCommitFailed
		}
		return err
	})
}

func (o *externalCatalog) unregister(ctx context.Context, loc format.Location) error {
	return o.runRequest(ctx, loc, func(ctx context.Context, c catalogs.Catalog, id table.Identifier) error {
		if err := c.DropTable(ctx, id); !isNotFound(err) {
			return err
		}
		return nil
	})
}

func (o *externalCatalog) comparesSnapshots() bool { return true }
