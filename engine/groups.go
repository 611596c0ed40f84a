package engine

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"uuid"

	"golang.org/x/sync/errgroup"

	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
)

// maxParallelUploads limits the memory used by upload buffers.
const maxParallelUploads = 4

// A Grouping specifies which rows may share a part.
type Grouping struct {
	// By are expressions with short values. Rows that differ in one get different parts.
	By []string
	// Order are the columns to sort each part by.
	Order []string
	// SinglePart writes each group as one part, regardless of its size.
	SinglePart bool
}

// ExportGroups is Export with separate parts for each group, in bounded memory for any number of
// groups. Its parts have only Path and Bytes. On error it also returns the parts that it may have
// created.
func (e *Engine) ExportGroups(ctx context.Context, selectSQL string, to parts.Target, g Grouping) ([]parts.Part, error) {
	_, types, err := e.describe(ctx, selectSQL)
	if err != nil {
		return nil, err
	}
	dir, err := e.CreateTempDir()
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()

	columns := selectList(to.StoredSchema(), func(c parts.Column) string { return losslessCastSQL(c, types[c.Name], to.Final) })
	var groups []string
	for i, expr := range g.By {
		groups = append(groups, fmt.Sprint("larder-group-", i))
		columns += ", " + expr + " as " + sqltext.Name(groups[i])
	}
	query, destination, options := "select "+columns+" from "+subquery(selectSQL), dir, copyOptions(to)
	if !g.SinglePart {
		options += splitFilesOptions
	} else if len(groups) == 0 {
		destination = filepath.Join(dir, "whole.parquet")
	}
	if len(groups) > 0 {
		options += ", partition_by (" + sqltext.Names(groups) + ")"
	}
	if len(g.Order) > 0 && len(groups) > 0 {
		options += ", order_by (" + sqltext.Names(g.Order) + ")"
	} else if len(g.Order) > 0 {
		query += " order by " + sqltext.Names(g.Order)
	}
	statement := fmt.Sprintf("copy (%s) to %s (%s)", query, sqltext.String(destination), options)
	if _, err := e.db.ExecContext(ctx, statement); err != nil {
		return nil, ClassifyError(err)
	}
	return moveAllParts(ctx, dir, to)
}

func moveAllParts(ctx context.Context, dir string, to parts.Target) ([]parts.Part, error) {
	files, err := objects.List(ctx, dir)
	if err != nil {
		return nil, err
	}
	written := make([]parts.Part, len(files))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxParallelUploads)
	for i, file := range files {
		written[i] = parts.Part{Path: objects.Join(to.Dir, uuid.New().String()+".parquet"), Bytes: file.Size}
		group.Go(func() error { return objects.Move(ctx, file.Location, written[i].Path) })
	}
	return written, group.Wait()
}
