// Package server assembles a complete server in one process: the embedded servers, the backends, a
// worker, the coordinator and its frontends.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/larder-cache/larder/backends"
	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/coordinator"
	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/coordinator/definitions"
	"github.com/larder-cache/larder/coordinator/status"
	"github.com/larder-cache/larder/fleet"
	"github.com/larder-cache/larder/internal/telemetry"
	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/server/datadir"
	"github.com/larder-cache/larder/server/external"
	"github.com/larder-cache/larder/server/natsapi"
	"github.com/larder-cache/larder/worker"
)

// Ports are the ports that a node listens on. Zero selects a free port.
type Ports struct{ HTTP, Postgres, Temporal, TemporalUI, NATS int }

// DefaultPorts are those of `larder serve`.
var DefaultPorts = Ports{HTTP: 8470, Postgres: 5470, Temporal: 7233, TemporalUI: 8233, NATS: 4222}

// Config configures a node.
type Config struct {
	DataDir string
	Ports   Ports
	// Listen exposes the HTTP and PostgreSQL frontends on non-loopback addresses.
	Listen ListenConfig
	// Schedules enables timed schedules and requests sent through NATS or Temporal signals.
	Schedules bool
	// Temporary indicates to commands that the node stops when its last client disconnects.
	Temporary bool
	// File, if set, is applied before any run starts, unless it is unchanged since it was last
	// applied.
	File *definitions.File
	// External names the services to use instead of embedded ones.
	External external.Services
	// OwnerToken, if set, replaces the generated token.
	OwnerToken string
	// Role and Drain apply only to a fleet. A server sets Role.DataDir and Role.Address itself.
	Role  fleet.Role
	Drain time.Duration
}

const minTokenLength = 16

func (c Config) validate() error {
	err := cmp.Or(c.External.Check(), c.validateRole())
	if c.OwnerToken != "" && len(c.OwnerToken) < minTokenLength {
		err = fmt.Errorf("--owner-token must have at least %d characters", minTokenLength)
	}
	if err != nil {
		return apierror.Usage{Err: err}
	}
	return nil
}

// A Node is a running server.
type Node struct {
	Coordinator *coordinator.Coordinator
	Backends    *backends.Backends
	Temporal    Temporal
	NATS        NATS
	// Server is the content of server.json.
	Server  datadir.ServerInfo
	DataDir datadir.Dir
	// Applied is the plan that resulted from applying Config.File.
	Applied definitions.Plan
	// FileDiffers reports that Config.File was not applied because the fleet is running with
	// different definitions.
	FileDiffers bool
	// CatalogMoved reports that this start migrated the data directory's catalog to
	// Config.External.Catalog.
	CatalogMoved bool
	// Role describes the node's fleet role at startup. It is empty outside a fleet.
	Role string

	hasPeerServers bool // other servers of the fleet were running at startup

	serverLock *datadir.ServerLock
	meter      *telemetry.Meter
	member     *fleet.Process // nil outside a fleet
	// closeTimeout, if nonzero, is the maximum time that Close waits.
	closeTimeout time.Duration

	mu       sync.Mutex
	cleanups []func() error
}

// Start starts a node and writes server.json. If another server is ready in the data directory, the
// error is a *datadir.InUseError.
func Start(ctx context.Context, config Config) (*Node, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	dataDir, err := datadir.Open(config.DataDir)
	if err != nil {
		return nil, err
	}
	serverLock, err := dataDir.AcquireServerLock(ctx)
	if err != nil {
		return nil, err
	}
	n := &Node{DataDir: dataDir, serverLock: serverLock, cleanups: []func() error{serverLock.Release}}
	if err := n.start(ctx, config); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

func (n *Node) start(ctx context.Context, config Config) error {
	listeners, err := n.listenFrontends(config)
	if err != nil {
		return err
	}
	token, err := n.openStores(ctx, config)
	if err != nil {
		return err
	}
	if err := n.startMeter(ctx); err != nil {
		return err
	}

	router := query.New(n.Backends)
	n.Coordinator = coordinator.New(coordinator.Config{
		Backends: n.Backends, Router: router, Temporal: n.Temporal.Client, Events: n.NATS.JetStream,
		UI: n.Temporal.UI, Namespace: n.Temporal.Namespace, Schedules: config.Schedules, Meter: n.meter, CheckAvailable: n.checkReplaced,
	})
	if err := status.RegisterMetrics(n.Coordinator.Status); err != nil {
		return err
	}
	if config.File != nil {
		if err := n.applyFile(ctx, *config.File); err != nil {
			return err
		}
	}
	if err := n.startBackgroundTasks(ctx, router, n.withServerRole(config, listeners)); err != nil {
		return err
	}

	httpURL, postgresURL, consoleURL := n.startFrontends(ctx, listeners, token)
	n.Server = datadir.ServerInfo{
		HTTP: httpURL, Console: consoleURL, Postgres: postgresURL, NATS: n.NATS.URL, Temporal: n.Temporal.Address,
		TemporalUI: n.Temporal.SignIn, Token: token, PID: os.Getpid(), Temporary: config.Temporary,
	}
	return n.serverLock.WriteServerInfo(n.Server)
}

// applyFile applies file unless other servers of the fleet are running: a server that restarts with
// an outdated file must not revert an apply.
func (n *Node) applyFile(ctx context.Context, file definitions.File) (err error) {
	if n.hasPeerServers {
		n.FileDiffers, err = n.Coordinator.Definitions.FileDiffers(ctx, authz.Owner(), file)
	} else {
		n.Applied, err = n.Coordinator.Definitions.Apply(withInternalCaller(ctx), authz.Owner(), file, definitions.ApplyOptions{IfChanged: true, NoWait: true})
	}
	return err
}

// withInternalCaller marks jobs as initiated by larder itself rather than through a frontend.
func withInternalCaller(ctx context.Context) context.Context {
	return catalog.WithCaller(ctx, catalog.Caller{Frontend: catalog.ByLarder})
}

// runWorker starts the Temporal worker and returns a context that Close cancels.
func (n *Node) runWorker(ctx context.Context, router *query.Router, config Config) (context.Context, error) {
	// The context passed to Start covers only startup.
	nodeContext, cancel := context.WithCancel(telemetry.WithMeter(context.WithoutCancel(withInternalCaller(ctx)), n.meter))
	n.onClose(withNilError(cancel))
	temporalWorker, err := worker.Start(nodeContext, worker.Config{
		Temporal: n.Temporal.Client, Namespace: n.Temporal.Namespace, Backends: n.Backends, Router: router, Schedules: config.Schedules,
		Role: config.Role, Drain: config.Drain,
	})
	if err != nil {
		return nil, err
	}
	if n.member = temporalWorker.Member(); n.member != nil {
		n.Role, n.closeTimeout = n.member.DescribeRole(ctx), config.Drain+shutdownGracePeriod
	}
	n.onClose(withNilError(temporalWorker.Stop))
	return nodeContext, nil
}

func (n *Node) startBackgroundTasks(ctx context.Context, router *query.Router, config Config) error {
	nodeContext, err := n.runWorker(ctx, router, config)
	if err != nil {
		return err
	}
	n.runInBackground(nodeContext, n.Coordinator.RunServices)
	n.runInBackground(nodeContext, router.MaintainResults)
	if !config.Schedules {
		return nil
	}
	n.onClose(withNilError(natsapi.Start(nodeContext, n.NATS.JetStream, n.Coordinator.Jobs)))
	return nil
}

func (n *Node) checkReady(ctx context.Context) error {
	// Fleet servers continue to serve from their caches during an outage of a shared service.
	if n.Coordinator != nil && n.member != nil {
		return n.member.Ready()
	}
	_, err := n.Temporal.Client.CheckHealth(ctx, &client.CheckHealthRequest{})
	return errors.Join(err, n.Backends.Catalog.DB().PingContext(ctx), n.checkReplaced())
}

func (n *Node) checkReplaced() error {
	if n.member == nil {
		return nil
	}
	return n.member.CheckReplaced()
}
