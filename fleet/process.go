// Package fleet implements one process's membership in a fleet: it sends heartbeats, selects the
// task queue for each run, accesses the caches that other processes store, and synchronizes a
// replica with its primary.
package fleet

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/larder-cache/larder/backends"
	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/internal/periodic"
	"github.com/larder-cache/larder/workflows"
)

// A Role is what a process does in its fleet: it serves a node, or works on queues.
type Role struct {
	Node    string
	DataDir string
	Address string // the address that clients connect to
	// Promote makes the process its node's primary, replacing any other.
	Promote bool
	// AcceptLoss allows the promotion even if the process has no rows of some caches.
	AcceptLoss bool

	Queues []string
	Slots  int
}

// Config holds the dependencies of a Process.
type Config struct {
	Role
	Backends *backends.Backends
	Temporal client.Client
	// Submit starts a job.
	Submit func(context.Context, workflows.JobRequest) (catalog.Job, error)
	// Staging returns a dataset's staging directory, which its maintenance clears.
	Staging func(dataset string) string
}

// A Process is safe for concurrent use.
type Process struct {
	config    Config
	catalog   *catalog.Catalog
	self      catalog.Member
	inventory *inventory // nil on a worker

	primary  atomic.Bool
	replaced atomic.Bool
	lag      atomic.Pointer[lag] // nil unless this is a lagging replica
	writers  sync.Map            // a *sync.Mutex for each dataset that a replica writes

	// Leave deregisters this process, so that it is assigned no more work.
	Leave func()
}

// Join makes this process a member of the catalog's fleet.
func Join(ctx context.Context, config Config) (*Process, error) {
	host, _ := os.Hostname() // Only for display.
	id := strings.ToLower(rand.Text()[:12])
	p := &Process{config: config, catalog: config.Backends.Catalog, self: catalog.Member{
		ID: id, Store: id, Host: host, Node: config.Node, Address: config.Address, Queues: config.Queues, Slots: config.Slots,
	}}
	config.Backends.RestrictToNode(config.Node, p.primary.Load)
	if err := p.register(ctx); err != nil {
		return nil, fmt.Errorf("join the fleet: %w", err)
	}

	backgroundCtx, stopLoops := context.WithCancel(context.WithoutCancel(ctx))
	var loops sync.WaitGroup
	repeat := func(failureMessage string, task func(context.Context) error) {
		loops.Go(func() {
			periodic.Loop{Interval: catalog.HeartbeatInterval, FailureMessage: failureMessage}.Run(backgroundCtx, task)
		})
	}
	repeat("this process cannot send its heartbeat to the fleet", p.sendHeartbeat)
	if config.Node != "" {
		repeat("this replica cannot synchronize with its primary", (&follower{Process: p}).runPeriodicTasks)
	}
	p.Leave = sync.OnceFunc(func() {
		stopLoops()
		loops.Wait()
		leaveCtx, cancel := context.WithTimeout(context.WithoutCancel(backgroundCtx), 2*time.Second)
		defer cancel()
		_ = p.catalog.Leases.Leave(leaveCtx, p.self) // On failure, the heartbeat timeout has the same effect.
	})
	return p, nil
}

func (p *Process) register(ctx context.Context) (err error) {
	if p.self.Node == "" {
		_, _, err = p.catalog.Leases.Join(ctx, p.self, false)
		return err
	}
	if p.self.Store, err = loadStoreID(ctx, p.config.DataDir); err != nil {
		return err
	}
	if p.inventory, err = openInventory(ctx, p.config.DataDir); err != nil {
		return err
	}
	if err := p.catalog.Definitions.Sync(ctx); err != nil {
		return err
	}
	if err := p.loadLocalHeads(ctx); err != nil {
		return err
	}
	if p.config.Promote && !p.config.AcceptLoss {
		if err := p.checkPromotion(ctx); err != nil {
			return err
		}
	}
	primary, promoted, err := p.catalog.Leases.Join(ctx, p.self, p.config.Promote)
	if err != nil {
		return err
	}
	// The previous primary may have committed since the last Sync.
	if err := p.catalog.Definitions.Sync(ctx); err != nil {
		return err
	}
	if p.primary.Store(primary); primary {
		return p.becomePrimary(ctx, promoted)
	}
	materializations, err := p.listNodeMaterializations(ctx)
	p.updateLag(materializations)
	return err
}

// loadStoreID returns the persistent id of dataDir, creating it if necessary.
func loadStoreID(ctx context.Context, dataDir string) (string, error) {
	path := filepath.Join(dataDir, "store-id")
	if err := objects.PutIfAbsent(ctx, path, []byte(strings.ToLower(rand.Text()[:12]))); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	id, err := os.ReadFile(path)
	return string(id), err
}

func (p *Process) sendHeartbeat(ctx context.Context) error {
	if err := p.CheckReplaced(); err != nil {
		return err // A replaced process must not rejoin when its replacement leaves.
	}
	self := p.self
	if lag := p.lag.Load(); lag != nil {
		self.LaggingCaches, self.LagSeconds = lag.caches, int(time.Since(lag.since).Seconds())
	}
	ctx, cancel := context.WithTimeout(ctx, 5*catalog.HeartbeatInterval)
	defer cancel()
	primary, err := p.catalog.Leases.Heartbeat(ctx, self)
	if errors.Is(err, catalog.ErrReplaced) {
		p.replaced.Store(true)
	} else if err != nil {
		return err
	}
	if !primary && p.primary.Swap(false) {
		slog.WarnContext(ctx, "another server is now the primary", "node", self.Node)
	}
	return err
}

// Queue returns the task queue that only this process polls.
func (p *Process) Queue() string { return workflows.MemberQueue(p.self.ID) }

// CheckReplaced returns an error if another process has replaced this server, whose rows must then
// not be read: it receives no more changes, and cannot determine which it has missed.
func (p *Process) CheckReplaced() error {
	if p.replaced.Load() {
		return catalog.ErrReplaced
	}
	return nil
}

// Ready returns an error if this process should not receive queries.
func (p *Process) Ready() error {
	if lag := p.lag.Load(); lag != nil && p.CheckReplaced() == nil {
		return fmt.Errorf("this replica lags its primary in %d of its caches", lag.caches)
	}
	return p.CheckReplaced()
}

// DescribeRole returns a short description of this process's role in its fleet.
func (p *Process) DescribeRole(ctx context.Context) string {
	switch {
	case p.self.Node == "":
		return fmt.Sprintf("worker with %d slots on queue %s", p.self.Slots, strings.Join(p.self.Queues, ", "))
	case p.primary.Load():
		return "primary of node " + p.self.Node
	}
	role := "replica of node " + p.self.Node
	members, _ := p.listMembers(ctx) // Only for display.
	if primary, found := members.findPrimary(p.self.Node); found && primary.Alive {
		role += ", whose primary is at " + primary.Address
	} else if found {
		role += ", whose primary at " + primary.Address + " is down"
	}
	if lag := p.lag.Load(); lag != nil {
		role += fmt.Sprintf("; behind in %d of its caches", lag.caches)
	}
	return role
}
