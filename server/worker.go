package server

import (
	"cmp"
	"context"
	"errors"

	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/server/auth"
	"github.com/larder-cache/larder/server/datadir"
	"github.com/larder-cache/larder/server/httpapi"
)

// StartWorker starts a fleet process that has no caches and serves only probes and metrics. It is
// stateless: it creates only a scratch directory, in config.DataDir or the system's temporary
// directory. Of config.Ports it uses only HTTP.
func StartWorker(ctx context.Context, config Config) (*Node, error) {
	if config.External.Catalog == "" {
		return nil, apierror.Usage{Err: errors.New("a worker joins a fleet, and needs its --catalog, --temporal and --staging")}
	}
	if err := config.validate(); err != nil {
		return nil, err
	}
	scratch, remove, err := datadir.CreateScratch(config.DataDir)
	if err != nil {
		return nil, err
	}
	n := &Node{DataDir: scratch, cleanups: []func() error{remove}}
	if err := n.startWorker(ctx, config); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

func (n *Node) startWorker(ctx context.Context, config Config) error {
	address, certificate, err := config.Listen.validate()
	if err != nil {
		return apierror.Usage{Err: err}
	}
	listeners, err := n.listenOnAddresses(address, "http", config.Ports.HTTP)
	if err != nil {
		return err
	}
	connections, err := n.connectExternal(ctx, config.External)
	if err != nil {
		return err
	}
	if err := n.openBackends(ctx, connections.catalog, string(n.DataDir), connections.staging, nil); err != nil {
		return err
	}
	if err := n.startMeter(ctx); err != nil {
		return err
	}
	if _, err := n.runWorker(ctx, query.New(n.Backends), config); err != nil {
		return err
	}
	users := auth.New(connections.catalog, cmp.Or(config.OwnerToken, connections.token))
	n.serveHTTP(listeners, certificate, httpapi.NewWorkerHandler(connections.catalog, users, n.checkReady, n.meter))
	n.Server = datadir.ServerInfo{HTTP: "http://" + loopbackAddress(listeners)}
	return nil
}
