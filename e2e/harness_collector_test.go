package e2e

import (
	"context"
	"encoding/hex"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metrics "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	traces "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// A collector receives OTLP on loopback: traces over HTTP, and metrics over gRPC.
type collector struct {
	metrics.UnimplementedMetricsServiceServer
	// Env holds the variables that make a process export to this collector.
	Env []string

	mu       sync.Mutex
	received strings.Builder       // all received payloads
	spans    map[string]tracedSpan // by id
}

type tracedSpan struct {
	trace, id, parent, name, failure string
	links                            []string
}

func startCollector(t *testing.T) *collector {
	c := &collector{spans: map[string]tracedSpan{}}
	overHTTP := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var request traces.ExportTraceServiceRequest
		if body, err := io.ReadAll(r.Body); err == nil && assert.NoError(t, proto.Unmarshal(body, &request)) {
			c.recordSpans(body, &request)
		}
	}))
	t.Cleanup(overHTTP.Close)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	overGRPC := grpc.NewServer()
	metrics.RegisterMetricsServiceServer(overGRPC, c)
	go func() { _ = overGRPC.Serve(listener) }() // Serve returns after Stop.
	t.Cleanup(overGRPC.Stop)
	c.Env = []string{
		"OTEL_EXPORTER_OTLP_ENDPOINT=" + overHTTP.URL, "OTEL_BSP_SCHEDULE_DELAY=50",
		"OTEL_EXPORTER_OTLP_METRICS_ENDPOINT=http://" + listener.Addr().String(), "OTEL_EXPORTER_OTLP_METRICS_PROTOCOL=grpc",
	}
	return c
}

func (c *collector) recordSpans(body []byte, request *traces.ExportTraceServiceRequest) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.received.Write(body)
	for _, process := range request.GetResourceSpans() {
		for _, scope := range process.GetScopeSpans() {
			for _, s := range scope.GetSpans() {
				recorded := tracedSpan{
					trace: hex.EncodeToString(s.GetTraceId()), id: hex.EncodeToString(s.GetSpanId()),
					parent: hex.EncodeToString(s.GetParentSpanId()), name: s.GetName(), failure: s.GetStatus().GetMessage(),
				}
				for _, link := range s.GetLinks() {
					recorded.links = append(recorded.links, hex.EncodeToString(link.GetSpanId()))
				}
				c.spans[recorded.id] = recorded
			}
		}
	}
}

func (c *collector) Export(_ context.Context, request *metrics.ExportMetricsServiceRequest) (*metrics.ExportMetricsServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.received.WriteString(request.String())
	return &metrics.ExportMetricsServiceResponse{}, nil
}

func (c *collector) receivedText() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.received.String()
}

// spansByPath returns the spans of trace, or of all traces if it is empty, keyed by the span names
// from the root. A parent that has not arrived is written as its ID.
func (c *collector) spansByPath(trace string) map[string]tracedSpan {
	c.mu.Lock()
	defer c.mu.Unlock()
	paths := map[string]tracedSpan{}
	for _, s := range c.spans {
		names := []string{s.name}
		for parent := s.parent; parent != ""; parent = c.spans[parent].parent {
			if ancestor, arrived := c.spans[parent]; arrived && ancestor.trace == s.trace {
				names = append(names, ancestor.name)
			} else {
				names = append(names, parent)
			}
		}
		if slices.Reverse(names); trace == "" || s.trace == trace {
			paths[strings.Join(names, " > ")] = s
		}
	}
	return paths
}

// awaitSpan waits until the span at path and all its ancestors have arrived, and returns it.
func (c *collector) awaitSpan(t *testing.T, trace, path string) (found tracedSpan) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		paths := c.spansByPath(trace)
		assert.Contains(t, paths, path)
		found = paths[path]
	}, waitTimeout, pollInterval)
	return found
}
