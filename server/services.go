package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"

	"github.com/nats-io/nats.go/jetstream"
	"go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"

	"github.com/larder-cache/larder/backends"
	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/coordinator/definitions"
	"github.com/larder-cache/larder/model/config"
	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/server/embedded"
	"github.com/larder-cache/larder/server/external"
)

// serversSubject is the setting that servers register in the catalog and workers do not, so it also
// shows whether another server is running.
const serversSubject = "nats"

// Temporal is a node's connection to an embedded or external Temporal server.
type Temporal struct {
	Client             client.Client
	Address, Namespace string
	// UI may be empty. SignIn is the UI's URL with the token, if it needs one.
	UI, SignIn string
}

// NATS is a node's connection to an embedded or external NATS server.
type NATS struct {
	JetStream jetstream.JetStream
	URL       string
}

// openStores opens Temporal, NATS, the catalog and the backends, and returns the owner's token.
func (n *Node) openStores(ctx context.Context, config Config) (token string, err error) {
	dir, services := string(n.DataDir), config.External
	if err := n.checkExternalServices(config); err != nil {
		return "", apierror.Usage{Err: err}
	}
	if token, err = n.serverLock.LoadOrCreateToken(); err != nil {
		return "", err
	}
	// External services are marked with the installation ID, so the catalog is opened first.
	var connections externalConnections
	if len(services.Flags()) > 0 {
		if connections, err = n.connectExternal(ctx, services); err != nil {
			return "", err
		}
	}
	token = cmp.Or(config.OwnerToken, connections.token, token)

	// All three are opened concurrently, since every command waits for them.
	var stores errgroup.Group
	if services.Temporal.Address == "" {
		stores.Go(func() error { return n.startEmbeddedTemporal(ctx, token, config.Ports) })
	}
	stores.Go(func() error { return n.openNATS(ctx, connections.catalog, token, config) })
	stores.Go(func() (err error) {
		catalogStore := connections.catalog
		if catalogStore == nil {
			if catalogStore, err = n.openCatalog(ctx, ""); err != nil {
				return err
			}
		}
		return n.openBackends(ctx, catalogStore, dir, connections.staging, config.File)
	})
	if err := stores.Wait(); err != nil {
		return "", err
	}
	return token, n.saveExternalServices(ctx, services)
}

func (n *Node) startEmbeddedTemporal(ctx context.Context, token string, ports Ports) error {
	ui, err := n.listen("temporal_ui", ports.TemporalUI)
	if err != nil {
		return err
	}
	server, err := embedded.StartTemporal(ctx, string(n.DataDir), token, ports.Temporal)
	if err != nil {
		return err
	}
	n.onClose(server.Close)
	n.serve(ui, server.UI())
	uiURL := "http://" + ui.Addr().String()
	n.Temporal = Temporal{
		Client: server.Client, Address: server.Address, Namespace: embedded.Namespace,
		UI: uiURL, SignIn: uiURL + "/?token=" + url.QueryEscape(token),
	}
	return nil
}

// openNATS connects to the external NATS or starts the embedded one. catalogStore is nil if the
// node uses no external service.
func (n *Node) openNATS(ctx context.Context, catalogStore *catalog.Catalog, token string, config Config) error {
	address := config.External.NATS
	if catalogStore != nil {
		value := "an external NATS"
		if address.URL == "" {
			value = "the NATS that is embedded in the server of " + n.hostAndDataDir()
		}
		if err := n.requireSameSetting(ctx, catalogStore, serversSubject, value, "several servers all need --nats, or their events would be split"); err != nil {
			return err
		}
	}
	if address.URL != "" {
		connection, err := address.Connect(ctx, catalogStore.Installation())
		if err == nil {
			n.onClose(withNilError(connection.Close))
			n.NATS = NATS{JetStream: connection.JetStream, URL: connection.URL}
		}
		return err
	}
	server, err := embedded.StartNATS(string(n.DataDir), token, config.Ports.NATS)
	if err == nil {
		n.onClose(withNilError(server.Close))
		n.NATS = NATS{JetStream: server.JetStream, URL: server.URL}
	}
	return err
}

// openBackends starts the engines, using the storage settings of file if it is about to be applied.
// Errors in file are reported when it is applied.
func (n *Node) openBackends(ctx context.Context, catalogStore *catalog.Catalog, dir, staging string, file *definitions.File) error {
	defs, err := catalogStore.Definitions.Current(ctx)
	if err != nil {
		return err
	}
	if file != nil {
		if parsed, err := config.Parse(file.Path, []byte(file.Text), query.Inputs); err == nil {
			defs = parsed
		}
	}
	if n.Backends, err = backends.OpenFor(catalogStore, dir, staging, defs); err == nil {
		n.onClose(n.Backends.Close)
	}
	return err
}

// externalConnections holds what a process obtained from the external services other than Temporal
// and NATS.
type externalConnections struct {
	catalog *catalog.Catalog
	staging string // empty for the data directory's own
	token   string // the fleet's owner token
}

// connectExternal opens the catalog, and then the external staging location and Temporal if they
// are configured.
func (n *Node) connectExternal(ctx context.Context, services external.Services) (connections externalConnections, err error) {
	if connections.catalog, err = n.openCatalog(ctx, services.Catalog); err != nil {
		return connections, err
	}
	if services.Staging != "" {
		if err := n.openExternalStaging(ctx, services.Staging, &connections); err != nil {
			return connections, err
		}
	}
	if services.Temporal.Address != "" {
		err = n.connectExternalTemporal(ctx, services.Temporal, connections.catalog)
	}
	return connections, err
}

func (n *Node) openExternalStaging(ctx context.Context, location string, connections *externalConnections) error {
	staging, err := external.OpenStaging(ctx, location, connections.catalog.Installation())
	if err != nil {
		return err
	}
	if connections.staging = staging.Runs; !connections.catalog.Shared() {
		return nil
	}
	if connections.token, err = connections.catalog.Sessions.Token(ctx, staging.Salt); err != nil {
		return err
	}
	return n.requireSameSetting(ctx, connections.catalog, "staging", "the staging with id "+staging.ID,
		"--staging must lead every process to the same files, among them "+external.StagingMarker)
}

func (n *Node) connectExternalTemporal(ctx context.Context, address external.Temporal, catalogStore *catalog.Catalog) error {
	cluster, err := address.Dial(ctx)
	if err != nil {
		return err
	}
	n.onClose(withNilError(cluster.Client.Close))
	n.Temporal = Temporal{Client: cluster.Client, Address: address.Address, Namespace: cluster.Namespace, UI: address.UI, SignIn: address.UI}
	err = n.requireSameSetting(ctx, catalogStore, "temporal", "the Temporal namespace "+cluster.Namespace+" with id "+cluster.ID,
		"give every process the same --temporal and --temporal-namespace, or, if Temporal has lost its data, stop them all and start them again")
	if err != nil {
		return err
	}
	return cluster.Prepare(ctx, catalogStore.Installation())
}

// requireSameSetting fails if a running process that shares the catalog has registered a different
// value for subject.
func (n *Node) requireSameSetting(ctx context.Context, catalogStore *catalog.Catalog, subject, value, remedy string) error {
	isOnlyProcess, unregister, err := catalogStore.Leases.RegisterSetting(ctx, subject, value)
	if subject == serversSubject {
		n.hasPeerServers = !isOnlyProcess
	}
	if err == nil {
		n.onClose(withNilError(unregister))
	} else if errors.As(err, &catalog.SettingConflictError{}) {
		return apierror.Usage{Err: fmt.Errorf("%w, and this one would use %s; %s", err, value, remedy)}
	}
	return err
}
