package httpapi

import (
	_ "embed" // for the docs page
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/query/pg"
)

//go:embed docs.html
var docsPage []byte

// serveDocs needs no credential, since the page is static: it prompts for one and then fetches
// /openapi.json.
func serveDocs(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy",
		"default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; connect-src 'self'; form-action 'none'; frame-ancestors 'none'")
	_, _ = w.Write(docsPage) // fails only if the client has disconnected
}

// serveOpenAPI describes the operations, and the rows of each dataset that the caller may read.
func (f frontend) serveOpenAPI(w http.ResponseWriter, r *http.Request) {
	datasets, err := f.ops.Status.ListDatasets(r.Context(), callerPrincipal(r.Context()))
	if err != nil {
		writeProblem(w, toProblem(err))
		return
	}
	document := *f.api.OpenAPI()
	document.Paths = maps.Clone(document.Paths)
	for _, dataset := range datasets {
		document.Paths["/v1/datasets/"+url.PathEscape(dataset.Name)+"/rows"] = &huma.PathItem{Get: rowsOperation(dataset)}
	}
	anyDataset := rowsOperation(query.Dataset{})
	anyDataset.OperationID, anyDataset.Summary = "rows", "The rows of any dataset; further parameters filter by the column of their name"
	anyDataset.Parameters = append(anyDataset.Parameters, &huma.Param{Name: "name", In: "path", Required: true, Schema: &huma.Schema{Type: huma.TypeString}})
	document.Paths["/v1/datasets/{name}/rows"] = &huma.PathItem{Get: anyDataset}
	w.Header().Set("Content-Type", "application/openapi+json")
	_ = json.NewEncoder(w).Encode(&document) // fails only if the client has disconnected
}

func rowsOperation(dataset query.Dataset) *huma.Operation {
	text := &huma.Schema{Type: huma.TypeString}
	params := []*huma.Param{
		{Name: "select", In: "query", Schema: text, Description: "Columns, separated by commas; default: all"},
		{Name: "order", In: "query", Schema: text, Description: "Columns to sort by, each after a - for descending; the key breaks ties"},
		{Name: "limit", In: "query", Schema: &huma.Schema{Type: huma.TypeInteger, Default: defaultPageSize, Minimum: new(1.0), Maximum: new(float64(maxPageSize))}},
		{Name: "offset", In: "query", Schema: &huma.Schema{Type: huma.TypeInteger, Default: 0, Minimum: new(0.0)}},
	}
	row := &huma.Schema{Type: huma.TypeObject, Properties: map[string]*huma.Schema{}}
	for _, column := range dataset.Columns {
		name := column.Name
		row.Properties[name] = schemaOf(column.Type, !slices.Contains(dataset.Key, name))
		if slices.Contains(pageOptions, name) {
			name = `"` + name + `"`
		}
		params = append(params, &huma.Param{
			Name: name, In: "query", Description: filterForms, Explode: new(true), Schema: &huma.Schema{Type: huma.TypeArray, Items: text},
		})
	}
	pageSchema := &huma.Schema{Type: huma.TypeObject, Required: []string{"rows", "next"}, Properties: map[string]*huma.Schema{
		"rows": {Type: huma.TypeArray, Items: row},
		"next": {Type: huma.TypeString, Nullable: true, Description: "The path of the next page, if there is one"},
	}}
	return &huma.Operation{
		OperationID: "rows-of-" + dataset.Name, Summary: "The rows of " + dataset.Name, Tags: []string{"datasets"}, Parameters: params,
		Responses: map[string]*huma.Response{"200": {Description: "A page of rows", Content: map[string]*huma.MediaType{"application/json": {Schema: pageSchema}}}},
	}
}

// jsonSchemaTypes holds the JSON Schema type and format of each kind that is not a plain string.
var jsonSchemaTypes = map[pg.Kind][2]string{
	pg.Bool: {huma.TypeBoolean}, pg.Int2: {huma.TypeInteger, "int32"}, pg.Int4: {huma.TypeInteger, "int32"}, pg.Int8: {huma.TypeInteger, "int64"},
	pg.Float4: {huma.TypeNumber, "float"}, pg.Float8: {huma.TypeNumber, "double"}, pg.Numeric: {huma.TypeString, "decimal"},
	pg.Date: {huma.TypeString, "date"}, pg.UUID: {huma.TypeString, "uuid"}, pg.JSON: {}, pg.JSONB: {},
}

func schemaOf(t pg.Type, nullable bool) *huma.Schema {
	if t.Array {
		return &huma.Schema{Type: huma.TypeArray, Items: schemaOf(t.Element(), true), Nullable: nullable, Description: t.Declaration()}
	}
	form, special := jsonSchemaTypes[t.Kind]
	if !special {
		form[0] = huma.TypeString
	}
	return &huma.Schema{Type: form[0], Format: form[1], Nullable: nullable && form[0] != "", Description: t.Declaration()}
}
