package external

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/larder-cache/larder/internal/periodic"
	"github.com/larder-cache/larder/server/embedded"
	"github.com/larder-cache/larder/workflows"
)

const (
	// propagationTimeout is how long a new namespace or search attribute may take to propagate
	// through a cluster.
	propagationTimeout = time.Minute
	retention          = 7 * 24 * time.Hour

	// markerID identifies a workflow that no worker runs. Its memo is the ID of the installation
	// that owns the namespace.
	markerID   = "larder-installation"
	markerMemo = "installation"
)

// Temporal configures the connection to a cluster.
type Temporal struct {
	Address   string // HOST:PORT
	Namespace string // by default workflows.Namespace
	APIKey    string
	// Secure enables TLS. An API key or any TLS file also enables it.
	Secure     bool
	TLS        TLS
	ServerName string // in the server's certificate, if not the host
	UI         string // the cluster's web address, for links
}

// A Cluster is a connection to a Temporal namespace.
type Cluster struct {
	Client    client.Client
	Namespace string
	// ID distinguishes the namespace from one with the same name in another cluster.
	ID string

	address string
}

// Dial connects. It registers the default namespace if that is missing.
func (t Temporal) Dial(ctx context.Context) (*Cluster, error) {
	_, port, err := net.SplitHostPort(t.Address)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || strings.ContainsAny(t.Address, "@/") {
		return nil, errors.New("--temporal must be HOST:PORT, such as temporal.internal:7233")
	}
	c := &Cluster{Namespace: cmp.Or(t.Namespace, workflows.Namespace), address: t.Address}
	options := embedded.ClientOptions(t.Address, c.Namespace)
	if t.Secure || t.APIKey != "" || t.ServerName != "" || t.TLS != (TLS{}) {
		if options.ConnectionOptions.TLS, err = t.TLS.load("--temporal"); err != nil {
			return nil, err
		}
		options.ConnectionOptions.TLS.ServerName = t.ServerName
	}
	if t.APIKey != "" {
		options.Credentials = client.NewAPIKeyStaticCredentials(t.APIKey)
	}
	if c.Client, err = client.DialContext(ctx, options); err != nil {
		return nil, fmt.Errorf("temporal %s: %w", t.Address, err)
	}
	if err := c.findNamespace(ctx); err != nil {
		c.Client.Close()
		return nil, c.wrapError(err)
	}
	return c, nil
}

func (c *Cluster) wrapError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("temporal %s, namespace %s: %w", c.address, c.Namespace, err)
}

func isErrorType[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

func (c *Cluster) findNamespace(ctx context.Context) error {
	service := c.Client.WorkflowService()
	describe := func(ctx context.Context) error {
		response, err := service.DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: c.Namespace})
		c.ID = response.GetNamespaceInfo().GetId()
		return err
	}
	err := describe(ctx)
	if !isErrorType[*serviceerror.NamespaceNotFound](err) {
		return err
	}
	// Only the default namespace is registered automatically; any other name may be a typo.
	if c.Namespace == workflows.Namespace {
		_, err = service.RegisterNamespace(ctx, &workflowservice.RegisterNamespaceRequest{
			Namespace: c.Namespace, WorkflowExecutionRetentionPeriod: durationpb.New(retention),
		})
		if err == nil || isErrorType[*serviceerror.NamespaceAlreadyExists](err) {
			return retryUntilPropagated(ctx, describe)
		}
	}
	return fmt.Errorf("there is no such namespace; create it with `temporal operator namespace create --namespace %s --retention 7d`", c.Namespace)
}

// retryUntilPropagated retries call while a new namespace or search attribute has not yet reached
// all of the cluster's servers.
func retryUntilPropagated(ctx context.Context, call func(context.Context) error) error {
	for deadline := time.Now().Add(propagationTimeout); ; {
		err := call(ctx)
		if !isErrorType[*serviceerror.NamespaceNotFound](err) && !isErrorType[*serviceerror.InvalidArgument](err) || time.Now().After(deadline) {
			return err
		}
		if err := periodic.Sleep(ctx, 200*time.Millisecond); err != nil {
			return err
		}
	}
}

// Prepare marks the namespace as owned by installation and adds the search attributes that its
// workflows set. It fails if another installation owns the namespace.
func (c *Cluster) Prepare(ctx context.Context, installation string) error {
	err := retryUntilPropagated(ctx, func(ctx context.Context) error { return c.claimNamespace(ctx, installation) })
	if err == nil {
		err = c.addAttributes(ctx)
	}
	return c.wrapError(err)
}

func (c *Cluster) claimNamespace(ctx context.Context, installation string) error {
	marker, err := c.Client.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: markerID, TaskQueue: workflows.TaskQueue + "/installation", Memo: map[string]any{markerMemo: installation},
		StaticSummary: "marks this namespace as one larder installation's; no worker runs it",
	}, "Installation")
	if err != nil {
		return err
	}
	response, err := c.Client.DescribeWorkflowExecution(ctx, markerID, marker.GetRunID())
	if err != nil {
		return err
	}
	var owner string
	err = converter.GetDefaultDataConverter().FromPayload(response.GetWorkflowExecutionInfo().GetMemo().GetFields()[markerMemo], &owner)
	if err == nil && owner != installation {
		err = fmt.Errorf("it belongs to another larder installation, %s; join that one's --catalog, or name another --temporal-namespace. "+
			"If that installation no longer exists, terminate the workflow %s", owner, markerID)
	}
	return err
}
