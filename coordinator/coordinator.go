// Package coordinator wires the operations that every frontend calls: HTTP, the console, PostgreSQL
// and NATS. Its subpackages implement them.
package coordinator

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"
	"go.temporal.io/sdk/client"

	"github.com/larder-cache/larder/backends"
	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/coordinator/definitions"
	"github.com/larder-cache/larder/coordinator/internal/dispatch"
	"github.com/larder-cache/larder/coordinator/jobs"
	"github.com/larder-cache/larder/coordinator/policy"
	"github.com/larder-cache/larder/coordinator/statements"
	"github.com/larder-cache/larder/coordinator/status"
	"github.com/larder-cache/larder/internal/telemetry"
	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/scheduler"
	"github.com/larder-cache/larder/scheduler/events"
)

// Config holds the dependencies and settings of a Coordinator.
type Config struct {
	Backends *backends.Backends
	Router   *query.Router
	Temporal client.Client
	Events   jetstream.JetStream
	Meter    *telemetry.Meter
	// UI is the address of the Temporal UI, for links. It may be empty.
	UI string
	// Namespace is Temporal's, for links.
	Namespace string
	// Schedules is set by `larder serve`, the only command that maintains schedules and the inbox.
	Schedules bool
	// CheckAvailable, if set, returns an error while this server must not serve queries.
	CheckAvailable func() error
}

// A Coordinator groups the operations by concern. Each operation takes an authz.Principal, authorizes
// it, and returns only what it may see. A Coordinator is safe for concurrent use.
type Coordinator struct {
	Definitions *definitions.Service
	Jobs        *jobs.Service
	Status      *status.Service
	SQL         *statements.Service
	Policies    *policy.Service

	catalog      *catalog.Catalog
	scheduler    *scheduler.Jobs
	dispatcher   *dispatch.Dispatcher
	events       *events.Stream
	policyEngine *policy.Engine
}

// New returns a coordinator. The caller must run RunServices for as long as it is in use.
func New(config Config) *Coordinator {
	c := &Coordinator{catalog: config.Backends.Catalog}
	c.scheduler = scheduler.New(c.catalog, config.Temporal, config.Backends.Discover)
	c.events = events.New(c.catalog, config.Events)
	c.dispatcher = &dispatch.Dispatcher{
		Catalog: c.catalog, Scheduler: c.scheduler, TemporalUI: config.UI, Namespace: config.Namespace, Schedules: config.Schedules,
	}
	c.Definitions = definitions.New(config.Backends, c.dispatcher)
	c.Jobs = jobs.New(c.dispatcher, c.events)
	c.Status = status.New(config.Backends, config.Router, c.scheduler, config.Meter)
	c.policyEngine = policy.NewEngine(config.Backends, c.scheduler, definitions.NewPolicyCacheFunc(c.Definitions))
	c.Policies = policy.New(c.policyEngine, config.Router)
	c.SQL = statements.New(statements.Config{
		Catalog: c.catalog, Router: config.Router, Meter: config.Meter, CheckAvailable: config.CheckAvailable,
		Definitions: c.Definitions, Jobs: c.Jobs, Status: c.Status, Policies: c.Policies, PolicyEngine: c.policyEngine, Dispatcher: c.dispatcher,
	})
	return c
}

// LoadPermissions returns the current permissions of principal, for a frontend that chooses which
// controls to show.
func (c *Coordinator) LoadPermissions(ctx context.Context, principal authz.Principal) (authz.Permissions, error) {
	return authz.Load(ctx, c.catalog, principal)
}

// InFleet reports whether other processes may share this server's catalog.
func (c *Coordinator) InFleet() bool { return c.catalog.Shared() }
