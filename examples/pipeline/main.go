// Pipeline is a Temporal workflow that runs larder jobs between its own steps.
// With `larder serve` running on the larder.yaml beside this file:
//
//	go run . .larder/server.json report.txt
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/workflows"
)

const taskQueue = "month-end"

// MonthEnd refreshes orders, backfills January, validates the cache against the source, runs the
// job reports, and writes a summary of the runs to reportFile.
func MonthEnd(ctx workflow.Context, reportFile string) error {
	refreshed, err := workflows.Refresh(ctx, "orders")
	if err != nil {
		return err
	}
	backfilled, err := workflows.Backfill(ctx, "orders", "2026-01-01", "2026-02-01")
	if err != nil {
		return err
	}
	validated, err := workflows.Validate(ctx, "orders")
	if err != nil {
		return err
	}
	reported, err := workflows.RunJob(ctx, "reports")
	if err != nil {
		return err
	}
	ctx = workflow.WithStartToCloseTimeout(ctx, time.Minute)
	return workflow.ExecuteActivity(ctx, WriteReport, reportFile, []model.JobRun{refreshed, backfilled, validated, reported}).Get(ctx, nil)
}

// WriteReport is the pipeline's own activity.
func WriteReport(_ context.Context, file string, jobs []model.JobRun) error {
	var report strings.Builder
	for _, job := range jobs {
		for _, run := range job.Runs {
			fmt.Fprintf(&report, "%s %s: %s, %d rows read\n", run.Operation, run.Dataset, run.Status, run.RowsRead)
		}
	}
	return os.WriteFile(file, []byte(report.String()), 0o600)
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: pipeline SERVER.JSON REPORT")
	}
	if err := run(context.Background(), os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, serverFile, reportFile string) error {
	temporal, err := connect(ctx, serverFile)
	if err != nil {
		return err
	}
	defer temporal.Close()

	pipelineWorker := worker.New(temporal, taskQueue, worker.Options{})
	pipelineWorker.RegisterWorkflow(MonthEnd)
	pipelineWorker.RegisterActivity(WriteReport)
	if err := pipelineWorker.Start(); err != nil {
		return err
	}
	defer pipelineWorker.Stop()

	pipeline, err := temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{TaskQueue: taskQueue}, MonthEnd, reportFile)
	if err != nil {
		return err
	}
	return pipeline.Get(ctx, nil)
}

// connect dials the Temporal server embedded in `larder serve`.
func connect(ctx context.Context, serverFile string) (client.Client, error) {
	var server struct {
		Temporal string `json:"temporal"`
		Token    string `json:"token"`
	}
	text, err := os.ReadFile(serverFile)
	if errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("%s does not exist; start `larder serve` first", serverFile)
	}
	if err := errors.Join(err, json.Unmarshal(text, &server)); err != nil {
		return nil, err
	}
	return client.DialContext(ctx, client.Options{
		HostPort:          server.Temporal,
		Namespace:         workflows.Namespace,
		Credentials:       client.NewAPIKeyStaticCredentials(server.Token),
		ConnectionOptions: client.ConnectionOptions{TLSDisabled: true}, // It listens on loopback only.
	})
}
