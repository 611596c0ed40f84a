package query_test

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"uuid"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/backends"
	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/model/config"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/testenv"
	"github.com/larder-cache/larder/tiers"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// A larder is a router over a data directory, whose caches the test loads itself.
type larder struct {
	*query.Router
	t        testing.TB
	dir      string
	backends *backends.Backends
}

func newShop(t testing.TB) *testenv.Database {
	db := testenv.Postgres(t)
	schema, err := os.ReadFile("testdata/shop.sql")
	require.NoError(t, err)
	db.Exec(t, string(schema))
	return db
}

const shopMappings = `
mappings:
  customers: {source: shop, table: customers}
  orders: {source: shop, table: orders}
  kinds: {source: shop, table: kinds}
  Order Lines: {source: shop, table: Order Lines}
`

func shopSource(url string) string { return "sources:\n  shop: {url: \"" + url + "\"}\n" }

func newLarder(t testing.TB, file string) *larder {
	l := &larder{t: t, dir: t.TempDir()}
	cat, err := catalog.Open(t.Context(), l.dir)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, cat.Close()) })
	require.NoError(t, cat.Definitions.SetFile(t.Context(), l.parse(file)))
	l.backends, err = backends.Open(t.Context(), cat, l.dir)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, l.backends.Close()) })
	l.Router = query.New(l.backends)
	return l
}

// parse disables the result cache unless file configures it, so that each query reaches the lower
// layers.
func (l *larder) parse(file string) *model.Definitions {
	if !strings.Contains("\n"+file, "\nresults:") {
		file = "results: {memory: 0}\n" + file
	}
	defs, err := config.Parse(filepath.Join(l.dir, "larder.yaml"), []byte(file), query.Inputs)
	require.NoError(l.t, err)
	return defs
}

func (l *larder) apply(file string) {
	require.NoError(l.t, l.backends.Catalog.Definitions.SetFile(l.t.Context(), l.parse(file)))
}

// load refreshes the caches that match patterns, inputs first.
func (l *larder) load(patterns ...string) {
	defs, err := l.backends.Catalog.Definitions.Current(l.t.Context())
	require.NoError(l.t, err)
	datasets, err := defs.Select(patterns)
	require.NoError(l.t, err)
	for _, dataset := range datasets {
		l.loadAsOf(dataset, time.Now())
	}
}

func (l *larder) loadAsOf(dataset model.Dataset, asOf time.Time) {
	t, ctx := l.t, l.t.Context()
	source, slice := l.Source(), backends.QueryOf(dataset)
	if dataset.Source != "" {
		var err error
		source, err = l.backends.Source(ctx, dataset.Source)
		require.NoError(t, err)
	}
	described, err := source.Describe(ctx, slice)
	require.NoError(t, err, dataset.Name)
	tier, err := l.backends.Tier(ctx, dataset.Placement)
	require.NoError(t, err)
	table := tiers.Table{Name: dataset.Name, Key: described.Key}
	base, err := tier.Claim(ctx, table)
	require.NoError(t, err)
	snapshot, err := source.Split(ctx, slice, 1)
	require.NoError(t, err, dataset.Name)
	defer snapshot.Close()
	target, err := tier.Prepare(ctx, table, snapshot.Schema)
	require.NoError(t, err)
	if target.Dir == "" {
		target = parts.Target{Dir: l.backends.Staging, Schema: snapshot.Schema}
	}
	written, err := source.Read(ctx, snapshot.Chunks[0], target)
	require.NoError(t, err, dataset.Name)
	inputs := map[string]string{}
	for _, name := range dataset.Inputs {
		if materializations, err := l.backends.Catalog.Definitions.Materializations(ctx, name); err == nil && len(materializations) > 0 {
			inputs[name] = materializations[0].Head.ContentID()
		}
	}
	head, err := tier.Commit(ctx, table, tiers.Change{
		Run: uuid.New().String(), Base: base, Schema: snapshot.Schema, Remove: tiers.Selection{All: true}, Add: tiers.Rows{Parts: written},
		Progress: tiers.Progress{Fingerprint: dataset.Fingerprint, FreshAsOf: asOf, Origin: cmp.Or(base.Progress.Origin, uuid.New().String()), Inputs: inputs, Collations: described.Collations},
	})
	require.NoError(t, err, dataset.Name)
	require.NoError(t, l.backends.Catalog.Definitions.PutMaterialization(ctx, catalog.Materialization{Dataset: dataset.Name, Placement: dataset.Placement, Serving: true, Head: head}))
}

func (l *larder) getDataset(name string) model.Dataset {
	defs, err := l.backends.Catalog.Definitions.Current(l.t.Context())
	require.NoError(l.t, err)
	dataset, err := defs.Dataset(name)
	require.NoError(l.t, err)
	return dataset
}

// A queryResult is a complete result, with testenv.Null for NULL.
type queryResult struct {
	columns []query.Column
	rows    [][]string
	layer   query.Layer
}

func (l *larder) runQuery(request query.Request) (queryResult, error) {
	rows, err := l.Run(l.t.Context(), request)
	if err != nil {
		return queryResult{}, err
	}
	defer rows.Close()
	a := queryResult{columns: rows.Columns, layer: rows.Layer}
	for rows.Next() {
		a.rows = append(a.rows, valuesToStrings(rows.Values()))
	}
	return a, rows.Err()
}

func valuesToStrings(values [][]byte) []string {
	row := make([]string, len(values))
	for i, value := range values {
		if row[i] = string(value); value == nil {
			row[i] = testenv.Null
		}
	}
	return row
}

func (l *larder) queryRows(request query.Request) [][]string {
	l.t.Helper()
	a, err := l.runQuery(request)
	require.NoError(l.t, err, request.SQL)
	return a.rows
}

// explainOrigins returns where each dataset of a query is read from.
func (l *larder) explainOrigins(request query.Request) string {
	l.t.Helper()
	reads, err := l.Explain(l.t.Context(), request)
	require.NoError(l.t, err)
	var origins []string
	for _, read := range reads {
		origins = append(origins, read.Dataset+":"+read.From)
	}
	return strings.Join(origins, " ")
}

func newRequest(text string) query.Request { return query.Request{SQL: text} }
