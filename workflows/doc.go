// Package workflows holds larder's Temporal workflows and their messages.
//
// A request from any frontend becomes a [Job]. The job holds the graph of its steps, and starts
// each as a child [Run] once its inputs have succeeded. A run waits in its cache's queue, which is
// in the catalog, and then plans, extracts and commits.
//
// The package needs no cgo. A workflow of your own can call [Refresh], [Validate], [Backfill],
// [RunJob] and [Submit] between its other steps.
package workflows
