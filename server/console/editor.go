package console

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/larder-cache/larder/query"
)

// The editor truncates large results and long values.
const (
	maxRows        = 500
	maxCells       = 20_000
	maxCellBytes   = 500
	listedDatasets = 100
)

type editorView struct {
	pageMetadata
	SQL          string
	Filter       filter
	Datasets     []sampleQuery
	OmittedCount int
}

// A sampleQuery is a dataset with an example query.
type sampleQuery struct{ Name, SQL string }

func sampleSQL(dataset string) string { return "select * from " + sqlName(dataset) + " limit 100" }

// editorPage executes no query: a link from another site can only select a dataset.
func (c *Console) editorPage(req userRequest) (editorView, error) {
	view := editorView{pageMetadata: pageMetadata{Title: "SQL", Section: "sql"}, Filter: newFilter(req, "Search datasets")}
	if req.hasValue("name") {
		view.SQL = sampleSQL(req.formValue("name"))
	}
	names := slices.DeleteFunc(req.permissions.Definitions().Names(), func(name string) bool {
		return !req.permissions.CanRead(name) || !containsFold(name, req.formValue("q"))
	})
	slices.Sort(names)
	view.OmittedCount = max(0, len(names)-listedDatasets)
	for _, name := range names[:len(names)-view.OmittedCount] {
		view.Datasets = append(view.Datasets, sampleQuery{name, sampleSQL(name)})
	}
	return view, nil
}

type resultView struct {
	// Layer is the layer that served the query, and Description explains it. Both are empty for
	// larder's own statements.
	Layer, Description string
	Duration           time.Duration
	Reads              []query.Read
	Columns            []resultColumn
	Rows               [][]cell
	Truncated          bool
}

type resultColumn struct {
	Name, Type string
	Numeric    bool
}

type cell struct {
	Text          string
	Null, Numeric bool
}

var layerDescriptions = map[string]string{
	string(query.LayerResult):     "served from the result cache",
	string(query.LayerDerived):    "derived from a cached result",
	string(query.LayerProjection): "read from a projection",
}

var numericTypes = []string{"smallint", "integer", "bigint", "real", "double precision", "numeric"}

func (c *Console) executeQuery(req userRequest) (resultView, error) {
	request := query.Request{
		SQL: req.formValue("sql"), Live: req.formValue("from") == "live",
		NoResultCache: req.formValue("from") == "caches", NoProjections: req.formValue("from") == "caches",
	}
	// Explain runs first; afterwards it would report the result that this query has just cached. If
	// it fails, the text is one of larder's statements or fails again below.
	reads, _ := c.ops.SQL.Explain(req.ctx, req.principal, request)
	startedAt := time.Now()
	rows, err := c.ops.SQL.Run(req.ctx, req.principal, request)
	if err != nil {
		return resultView{}, err
	}
	defer rows.Close()
	view := readResult(rows)
	view.Duration, view.Reads = time.Since(startedAt), reads
	if view.Description = layerDescriptions[string(rows.Layer)]; view.Description != "" {
		view.Layer = string(rows.Layer)
		return view, rows.Err()
	}
	var origins []string
	for _, read := range reads {
		origins = append(origins, read.From)
	}
	slices.Sort(origins)
	if view.Layer = strings.Join(slices.Compact(origins), " + "); slices.Contains(origins, "live") {
		view.Description = "read from the source"
	}
	view.Description = cmp.Or(view.Description, "scanned in the cache")
	return view, rows.Err()
}

func readResult(rows *query.Rows) resultView {
	var view resultView
	for _, column := range rows.Columns {
		kind, _, _ := strings.Cut(column.Type.String(), "(")
		view.Columns = append(view.Columns, resultColumn{column.Name, column.Type.String(), slices.Contains(numericTypes, kind)})
	}
	rowLimit := min(maxRows, maxCells/max(1, len(view.Columns)))
	for rows.Next() {
		if view.Truncated = len(view.Rows) == rowLimit; view.Truncated {
			break
		}
		row := make([]cell, len(view.Columns))
		for i, value := range rows.Values() {
			row[i] = cell{string(value[:min(len(value), maxCellBytes)]), value == nil, view.Columns[i].Numeric}
			if len(value) > maxCellBytes {
				row[i].Text = strings.ToValidUTF8(row[i].Text, "") + "…"
			}
		}
		view.Rows = append(view.Rows, row)
	}
	return view
}
