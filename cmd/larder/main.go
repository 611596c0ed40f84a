// Command larder caches slow or fragile data in storage that is fast to read. This package holds
// flags and output, one file per command; a server does the work.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	_ "github.com/larder-cache/larder/internal/lategc" // for a quicker start

	"github.com/larder-cache/larder/internal/telemetry"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(runWithTelemetry(ctx, func() int { return execute(ctx, os.Args[1:], os.Stdout, os.Stderr) }))
}

// runWithTelemetry runs command with the logging and tracing that the environment configures.
func runWithTelemetry(ctx context.Context, command func() (status int)) int {
	stopTracing, err := telemetry.StartTracing(ctx)
	if err = errors.Join(err, telemetry.SetUpLog(os.Stderr)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return exitUsage
	}
	defer stopTracing()
	return command()
}
