// Package fleet starts a whole fleet as separate processes on loopback: Temporal, NATS,
// PostgreSQL, an S3 server, serving nodes and workers. Each can be killed and started
// again. A program that uses it must end through testenv.Run or testenv.Main.
package fleet

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/larder-cache/larder/testenv"
)

// Config describes the processes and data of a fleet.
type Config struct {
	// YAML is larder.yaml, to which the fleet adds `storage`. ${SOURCE_URL} is its source.
	YAML string
	// Storage holds additional keys of `storage`, such as "keep_versions: 5s".
	Storage string
	// Seed is SQL that fills the source before larder starts.
	Seed string

	Workers, Replicas int
	// Env is added to each larder's environment.
	Env []string
	// Relayed inserts a dedicated relay between each larder process and each service, and one
	// shared proxy in front of the bucket.
	Relayed bool
}

// A Fleet is a primary, which is also the coordinator, with its replicas and workers and
// the services that they share.
type Fleet struct {
	// Dir contains the data and the log of every process.
	Dir string

	Temporal, NATS  *Service
	Catalog, Source *testenv.Server
	Bucket          *Bucket

	// Servers are the primary and then its replicas.
	Servers, Workers []*Larder

	config Config
	stops  []func()
}

// Start returns once every process is ready.
func Start(config Config) (*Fleet, error) {
	dir, err := os.MkdirTemp("", "larder-fleet-")
	if err != nil {
		return nil, err
	}
	f := &Fleet{Dir: dir, config: config}
	if err := f.start(); err != nil {
		f.Stop()
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return f, nil
}

func (f *Fleet) start() error {
	// PostgreSQL runs as another user, who needs access to its directory.
	if err := errors.Join(os.Chmod(f.Dir, 0o711), f.startServices()); err != nil {
		return err
	}
	if err := f.Source.Exec(f.config.Seed); err != nil {
		return fmt.Errorf("seeding the source: %w", err)
	}
	if err := os.WriteFile(f.File(), []byte(f.WithStorage(f.config.YAML)), 0o600); err != nil {
		return err
	}
	if _, err := f.AddServer("primary"); err != nil {
		return err
	}
	for range f.config.Workers {
		if _, err := f.AddWorker(); err != nil {
			return err
		}
	}
	for i := range f.config.Replicas {
		if _, err := f.AddServer(fmt.Sprintf("replica-%d", i+1)); err != nil {
			return err
		}
	}
	return nil
}

// File is the path of the fleet's larder.yaml.
func (f *Fleet) File() string { return filepath.Join(f.Dir, "larder.yaml") }

// WithStorage prepends this fleet's `storage` section to yaml.
func (f *Fleet) WithStorage(yaml string) string {
	return fmt.Sprintf("storage: {lake: %q, %s}\n%s", f.Bucket.Lake, f.config.Storage, yaml)
}

// Larders lists the servers and the workers.
func (f *Fleet) Larders() []*Larder { return slices.Concat(f.Servers, f.Workers) }

func (f *Fleet) startServices() error {
	var services errgroup.Group
	services.Go(func() (err error) {
		f.Temporal, err = StartTemporal(filepath.Join(f.Dir, "temporal"))
		return err
	})
	services.Go(func() (err error) {
		f.NATS, err = StartNATS(filepath.Join(f.Dir, "nats"))
		return err
	})
	services.Go(func() (err error) {
		f.Bucket, err = startBucket(f.config.Relayed)
		return err
	})
	for name, server := range map[string]**testenv.Server{"catalog": &f.Catalog, "source": &f.Source} {
		services.Go(func() (err error) {
			dir := filepath.Join(f.Dir, name)
			if err = os.Mkdir(dir, 0o700); err == nil {
				*server, err = testenv.StartPostgres(testenv.PostgresConfig{Dir: dir, Settings: []string{"autovacuum=on"}})
			}
			return err
		})
	}
	return services.Wait()
}

// Stop terminates every process without removing Dir.
func (f *Fleet) Stop() {
	for _, larder := range f.Larders() {
		larder.Kill()
	}
	for _, stop := range f.stops {
		stop()
	}
	for _, service := range []*Service{f.Temporal, f.NATS} {
		if service != nil {
			service.Kill()
		}
	}
	for _, server := range []*testenv.Server{f.Catalog, f.Source} {
		if server != nil {
			server.Close()
		}
	}
	if f.Bucket != nil {
		f.Bucket.close()
	}
}

// Close terminates every process and removes Dir.
func (f *Fleet) Close() {
	f.Stop()
	_ = os.RemoveAll(f.Dir) // It is a temporary directory.
}
