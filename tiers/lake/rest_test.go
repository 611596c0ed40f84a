package lake_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/tiers/lake"
	"github.com/larder-cache/larder/tiers/tiertest"
)

// A strictCatalog is a REST catalog of one table. It rejects the requests that catalogs built on
// Iceberg's Java library reject, and requests for credentials.
type strictCatalog struct {
	sync.Mutex
	metadata    table.Metadata
	commitCount int
}

const catalogToken = "a token for tests"

func startStrictCatalog(t *testing.T) (*strictCatalog, string) {
	t.Setenv("LARDER_ICEBERG_TOKEN", catalogToken)
	c, mux := &strictCatalog{}, http.NewServeMux()
	handle := func(pattern string, handler func(*http.Request) error) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			c.Lock()
			defer c.Unlock()
			err := errors.Join(checkCatalogHeaders(r), handler(r))
			status, response := http.StatusOK, map[string]any{"metadata": c.metadata}
			switch {
			case err != nil:
				status, response = http.StatusBadRequest, map[string]any{"error": map[string]any{"message": err.Error()}}
			case c.metadata != nil:
				response["metadata-location"] = fmt.Sprintf("%s/metadata/%05d.metadata.json", c.metadata.Location(), c.commitCount)
			case r.PathValue("table") != "":
				status, response = http.StatusNotFound, map[string]any{"error": map[string]any{"type": "NoSuchTableException"}}
			}
			w.WriteHeader(status)
			_ = json.NewEncoder(w).Encode(response) // the client reports a truncated response
		})
	}
	handle("GET /v1/config", func(r *http.Request) error {
		if warehouse := r.URL.Query().Get("warehouse"); warehouse != "main" {
			return fmt.Errorf("warehouse is %q, expected main", warehouse)
		}
		return nil
	})
	handle("GET /v1/namespaces/larder", func(*http.Request) error { return nil })
	handle("GET /v1/namespaces/larder/tables/{table}", func(*http.Request) error { return nil })
	handle("POST /v1/namespaces/larder/tables", c.createTable)
	handle("POST /v1/namespaces/larder/tables/{table}", c.updateTable)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return c, server.URL + "?warehouse=main"
}

func checkCatalogHeaders(r *http.Request) error {
	if r.Header.Get("Authorization") != "Bearer "+catalogToken {
		return errors.New("the token is missing")
	}
	if len(r.Header.Values("X-Iceberg-Access-Delegation")) > 0 {
		return errors.New("credential vending was requested, but is not available")
	}
	return nil
}

func (c *strictCatalog) createTable(r *http.Request) (err error) {
	var request struct {
		Schema     *iceberg.Schema
		Location   string
		Properties iceberg.Properties
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		return err
	}
	c.metadata, err = table.NewMetadata(request.Schema, iceberg.UnpartitionedSpec, table.UnsortedSortOrder, request.Location, request.Properties)
	return err
}

func (c *strictCatalog) updateTable(r *http.Request) error {
	var request struct{ Updates json.RawMessage }
	var updates table.Updates
	var arguments []struct {
		Schema      *iceberg.Schema
		Spec        *iceberg.PartitionSpec
		SnapshotIDs []int64 `json:"snapshot-ids"`
	}
	if err := errors.Join(json.NewDecoder(r.Body).Decode(&request), json.Unmarshal(request.Updates, &updates), json.Unmarshal(request.Updates, &arguments)); err != nil {
		return err
	}
	for _, update := range arguments {
		switch {
		case update.Schema != nil && slices.ContainsFunc(c.metadata.Schemas(), update.Schema.Equals):
			return errors.New("cannot set last added schema: no schema has been added")
		case update.Spec != nil && c.metadata.PartitionSpecByID(update.Spec.ID()) != nil:
			return errors.New("cannot set last added spec: no spec has been added")
		case len(update.SnapshotIDs) > 1:
			return errors.New("invalid set of snapshot ids to remove: expected one value")
		}
	}
	next, err := table.UpdateTableMetadata(c.metadata, updates, "")
	if err == nil {
		c.metadata = next
		c.commitCount++
	}
	return err
}

func (c *strictCatalog) getMetadata() table.Metadata {
	c.Lock()
	defer c.Unlock()
	return c.metadata
}

func setDecimalColumn(c *tiertest.Cache, precision, scale int) {
	c.Schema = parts.Schema{c.Schema[0], {Name: "amount", Type: parts.Type{Kind: parts.Decimal, Precision: precision, Scale: scale}}}
}

func TestRESTCatalogSelectsAKnownSchemaOrSpecByID(t *testing.T) {
	catalog, address := startStrictCatalog(t)
	c := newFixture(t, engine.Config{}, lake.Config{Catalog: address}).Cache("orders", "id")
	var schemaIDs, specIDs []int
	for i, amount := range []string{"9.5", "10.5", "9.5"} {
		setDecimalColumn(c, len(amount)-1, 1)
		if c.Table.Partition = nil; i == 1 {
			c.Table.Partition = []model.Partition{{Column: "id", By: model.ByValue}}
		}
		c.Apply(tiertest.All, "1,"+amount)
		c.Restart()
		c.RequireRows("1," + amount)
		metadata := catalog.getMetadata()
		schemaIDs, specIDs = append(schemaIDs, metadata.CurrentSchema().ID), append(specIDs, metadata.DefaultPartitionSpec())
	}
	require.Equal(t, []int{1, 2, 1}, schemaIDs)
	require.Equal(t, []int{0, 1, 0}, specIDs)
}

func TestRESTCatalogExpiresSeveralSnapshotsInOneCommit(t *testing.T) {
	catalog, address := startStrictCatalog(t)
	f := newFixture(t, engine.Config{}, lake.Config{Catalog: address, VersionRetention: time.Hour})
	c := f.Cache("orders", "id")
	for _, rows := range []string{"1,a", "2,b", "3,c"} {
		c.Apply(tiertest.None, rows)
	}
	require.Len(t, catalog.getMetadata().Snapshots(), 3)
	f.config.VersionRetention = 0
	f.Restart()
	c.Maintain()
	require.Len(t, catalog.getMetadata().Snapshots(), 1)
	c.RequireRows("1,a 2,b 3,c")
}

func TestIcebergDecimalHasOneFieldIDForEachScale(t *testing.T) {
	t.Parallel()
	f := newFixture(t, engine.Config{}, lake.Config{})
	c := f.Cache("orders", "id")
	for _, step := range []struct {
		precision, scale    int
		remove              tiers.Selection
		added, expectedRows string
		expectedFieldID     int
	}{
		{2, 1, tiertest.All, "1,1.5", "1,1.5", 3},
		{3, 1, tiertest.None, "2,10.5", "1,1.5 2,10.5", 3},
		{4, 2, tiertest.None, "3,1.25", "1,1.50 2,10.50 3,1.25", 4},
		{2, 1, tiertest.All, "1,2.5", "1,2.5", 3},
	} {
		setDecimalColumn(c, step.precision, step.scale)
		head := c.Apply(step.remove, step.added)
		require.Equal(t, step.expectedFieldID, readIcebergMetadata(f, head).CurrentSchema().Field(1).ID)
		c.RequireRows(step.expectedRows)
		fieldIDs, err := f.Files.QueryStrings(t.Context(), fmt.Sprintf(
			"select distinct field_id::text from parquet_schema('%s/data/*') where name = 'amount' and parse_filename(file_name) in (%s)",
			head.Location, sqltext.Strings(listLiveFiles(c))))
		require.NoError(t, err)
		require.Equal(t, [][]string{{fmt.Sprint(step.expectedFieldID)}}, fieldIDs)
	}
}
