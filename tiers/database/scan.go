package database

import (
	"context"
	"os"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/tiers"
)

// A scan reads one chunk per chunkRows rows, up to maxChunks, concurrently.
const (
	chunkRows = 100_000
	maxChunks = 4
)

// maxScanAttempts allows for a read that is preempted by a commit which alters the table.
const maxScanAttempts = 3

// Scan reads the needed columns and rows into temporary parts, under one snapshot. That snapshot
// may include a commit that is concurrent with the call. Reading again would never finish if commits
// are more frequent than scans, so the result reports it in LatestHead.
func (d *Tier) Scan(ctx context.Context, t tiers.Table, s tiers.Scan) (*tiers.Snapshot, error) {
	head, err := d.Head(ctx, t)
	for failures := 0; err == nil; {
		if err := s.Version.Check(head); err != nil {
			return nil, err
		}
		opened := head
		relation, readErr := d.read(ctx, opened, s)
		head, err = d.Head(ctx, t)
		switch compatible := err == nil && isCompatibleSuccessor(head, opened); {
		case compatible && readErr == nil:
			return &tiers.Snapshot{Relation: relation, Head: opened, LatestHead: func() tiers.Head { return head }}, nil
		case compatible:
			if failures++; fault.IsPermanent(readErr) || failures == maxScanAttempts {
				return nil, readErr
			}
		case readErr == nil:
			relation.Close()
		}
	}
	return nil, err
}

// isCompatibleSuccessor reports whether head is opened, or a later version with the same definition
// and columns.
func isCompatibleSuccessor(head, opened tiers.Head) bool {
	return head.Version >= opened.Version && head.Progress.Fingerprint == opened.Progress.Fingerprint && slices.Equal(head.Schema, opened.Schema)
}

func (d *Tier) read(ctx context.Context, head tiers.Head, s tiers.Scan) (relation engine.Relation, err error) {
	dir, err := d.config.Serving.CreateTempDir()
	if err != nil {
		return relation, err
	}
	remove := func() { _ = os.RemoveAll(dir) }
	schema, written, err := d.extract(ctx, head, s, dir)
	if err == nil {
		relation, err = d.config.Serving.OpenParts(ctx, written, schema, nil)
	}
	if err != nil {
		remove()
		return relation, err
	}
	release := relation.Close
	relation.Close = func() { release(); remove() }
	return relation, nil
}

func (d *Tier) extract(ctx context.Context, head tiers.Head, s tiers.Scan, dir string) (parts.Schema, []parts.Part, error) {
	schema := s.RequiredColumns(head.Schema)
	q := sources.Query{Table: head.Location, Columns: schema.Names(), Filter: s.Filter}
	chunkCount := min(int(head.Rows/chunkRows)+1, maxChunks, runtime.GOMAXPROCS(0))
	snapshot, err := d.config.Source.Split(ctx, q, chunkCount)
	if err != nil {
		return nil, nil, err
	}
	defer snapshot.Close()

	// MySQL stores timestamps without a time zone.
	target := slices.Clone(snapshot.Schema)
	for i, column := range target {
		if stored, _ := schema.Find(column.Name); stored.Type.Kind == parts.TimestampTZ && column.Type.Kind == parts.Timestamp {
			target[i].Type = stored.Type
		}
	}
	written := make([][]parts.Part, len(snapshot.Chunks))
	readers, ctx := errgroup.WithContext(ctx)
	for i, chunk := range snapshot.Chunks {
		readers.Go(func() (err error) {
			written[i], err = d.config.Source.Read(ctx, chunk, parts.Target{Dir: dir, Schema: target})
			return err
		})
	}
	err = readers.Wait()
	return resolveDecimals(schema, snapshot.Schema), slices.Concat(written...), err
}

// resolveDecimals widens the unconstrained decimals in stored to fit the types in read. A query in
// the database may have written values with a larger scale than the head records.
func resolveDecimals(stored, read parts.Schema) parts.Schema {
	resolved := slices.Clone(stored)
	for i, column := range resolved {
		found, ok := read.Find(column.Name)
		if !ok || !isUnconstrainedDecimal(column.Type) {
			continue
		}
		if resolved[i].Type, ok = column.Type.Widen(found.Type); !ok {
			resolved[i].Type = found.Type
		}
	}
	return resolved
}
