package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"

	"go.temporal.io/sdk/client"
	sdklog "go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/server/common/authorization"
	"go.temporal.io/server/common/cluster"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/membership/static"
	"go.temporal.io/server/common/metrics"
	"go.temporal.io/server/common/primitives"
	"go.temporal.io/server/temporal"
	"google.golang.org/grpc"

	"github.com/larder-cache/larder/internal/build"
)

// Namespace is the Temporal namespace that holds larder's workflows.
const Namespace = "larder"

const clusterName = "active"

// Temporal is a running Temporal server.
type Temporal struct {
	// Client is connected to Namespace.
	Client client.Client
	// Address is where other programs connect, without TLS and with the header
	// "authorization: Bearer <token>".
	Address string

	server   temporal.Server
	listener net.Listener
	hosts    map[primitives.ServiceName]static.Hosts
	frontend string
	identity *identity
	token    string
}

// StartTemporal starts a server that stores its state in dir. Port 0 selects a free port.
func StartTemporal(ctx context.Context, dir, token string, port int) (*Temporal, error) {
	listener, err := Listen("temporal", port)
	if err != nil {
		return nil, err
	}
	t := &Temporal{Address: listener.Addr().String(), listener: listener, token: token}
	if err := t.start(ctx, dir); err != nil {
		return nil, errors.Join(fmt.Errorf("temporal: %w", err), t.Close())
	}
	return t, nil
}

func (t *Temporal) start(ctx context.Context, dir string) error {
	// Otherwise the first worker hashes the whole executable to name its build.
	worker.SetBinaryChecksum("larder " + build.Version())

	stores, err := prepareStores(ctx, dir)
	if err != nil {
		return err
	}
	if t.identity, err = newIdentity(); err != nil {
		return err
	}

	services := map[string]config.Service{}
	hosts := map[primitives.ServiceName]static.Hosts{}
	for _, name := range temporal.DefaultServices {
		port, err := reservePort()
		if err != nil {
			return err
		}
		services[name] = config.Service{RPC: config.RPC{GRPCPort: port, BindOnIP: loopback}}
		hosts[primitives.ServiceName(name)] = static.SingleLocalHost(loopbackAddress(port))
	}
	t.hosts, t.frontend = hosts, hosts[primitives.FrontendService].Self

	server, err := temporal.NewServer(
		temporal.WithConfig(serverConfig(stores, services, t.frontend)),
		temporal.ForServices(temporal.DefaultServices),
		temporal.WithStaticHosts(hosts),
		temporal.WithDynamicConfigClient(dynamicConfig()),
		temporal.WithLogger(serverLog{}),
		temporal.WithCustomMetricsHandler(metrics.NoopMetricsHandler),
		temporal.WithTLSConfigFactory(t.identity),
		temporal.WithAuthorizer(tokenAuthorizer{t.token}),
		temporal.WithClaimMapper(func(*config.Config) authorization.ClaimMapper { return tokenAuthorizer{t.token} }),
	)
	if err != nil {
		return err
	}
	if err := server.Start(); err != nil {
		return err
	}
	t.server = server
	go proxyToFrontend(t.listener, t.frontend, t.identity.anonymousClientConfig())

	options := ClientOptions(t.frontend, Namespace)
	options.ConnectionOptions.TLS = t.identity.internalClientConfig()
	t.Client, err = client.DialContext(ctx, options)
	return err
}

// ClientOptions returns larder's client options for any Temporal server, embedded or external.
func ClientOptions(hostPort, namespace string) client.Options {
	return client.Options{
		HostPort:  hostPort,
		Namespace: namespace,
		Logger:    sdklog.NewStructuredLogger(slog.New(debugOnlyHandler{slog.Default().Handler()})),
		ConnectionOptions: client.ConnectionOptions{
			GrpcCompression: &client.GrpcCompressionNone{},
			DialOptions:     []grpc.DialOption{grpc.WithChainUnaryInterceptor(dropInvalidRoutingHeader)},
		},
		WorkerHeartbeatInterval: -1,
	}
}

func serverConfig(stores config.Persistence, services map[string]config.Service, frontend string) *config.Config {
	return &config.Config{
		Global:       config.Global{Membership: config.Membership{BroadcastAddress: loopback}},
		Persistence:  stores,
		Services:     services,
		PublicClient: config.PublicClient{HostPort: frontend},
		ClusterMetadata: &cluster.Config{
			FailoverVersionIncrement: 10,
			MasterClusterName:        clusterName,
			CurrentClusterName:       clusterName,
			ClusterInformation: map[string]cluster.ClusterInformation{
				clusterName: {Enabled: true, InitialFailoverVersion: 1, RPCAddress: frontend},
			},
		},
	}
}

// Close stops the server. Stop its workers first.
func (t *Temporal) Close() error {
	if t.Client != nil {
		t.Client.Close()
	}
	err := t.listener.Close()
	if t.server != nil {
		err = errors.Join(err, t.server.Stop())
	}
	return err
}
