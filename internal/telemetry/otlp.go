// Package telemetry provides larder's traces, metrics and logs. The standard OTEL_* variables
// configure their export; without them only /metrics is served.
package telemetry

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/larder-cache/larder/internal/build"
)

const (
	scope = "github.com/larder-cache/larder"
	// flushTimeout bounds how long an unavailable collector can delay process exit.
	flushTimeout = 3 * time.Second

	protocolHTTP = "http/protobuf"
	protocolGRPC = "grpc"
)

// exportProtocol returns the export protocol of signal, TRACES or METRICS, or "" if export is
// disabled. Unlike OpenTelemetry's default, export is disabled unless it is configured explicitly.
func exportProtocol(signal string) (string, error) {
	setting := func(name string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
	}
	switch exporter := os.Getenv("OTEL_" + signal + "_EXPORTER"); {
	case strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true"), exporter == "none", exporter == "" && setting("ENDPOINT") == "":
		return "", nil
	case exporter != "" && exporter != "otlp":
		return "", fmt.Errorf("OTEL_%s_EXPORTER: larder has no exporter %q; use otlp or none", signal, exporter)
	}
	protocol := cmp.Or(setting("PROTOCOL"), protocolHTTP)
	if protocol != protocolHTTP && protocol != protocolGRPC {
		return "", fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL: unsupported protocol %q; use %s or %s", protocol, protocolHTTP, protocolGRPC)
	}
	return protocol, nil
}

// processResource omits the command line, which can contain a password.
var processResource = sync.OnceValue(func() *resource.Resource {
	// A malformed OTEL_RESOURCE_ATTRIBUTES loses only the attributes that are malformed.
	detected, _ := resource.New(context.Background(), resource.WithAttributes(
		attribute.String("service.name", "larder"),
		attribute.String("service.version", build.Version()),
		attribute.String("service.instance.id", strings.ToLower(rand.Text())),
	), resource.WithHost(), resource.WithProcessPID(), resource.WithFromEnv())
	return detected
})

// flush shuts down a provider. Data that is not exported within flushTimeout is dropped, and the
// error is logged.
func flush(shutdown func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	if err := shutdown(ctx); err != nil {
		logExportError(err)
	}
}
