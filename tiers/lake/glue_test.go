package lake_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/tiers/lake"
	"github.com/larder-cache/larder/tiers/tiertest"
)

// A fakeGlue implements the few AWS Glue calls that a catalog makes.
type fakeGlue struct {
	sync.Mutex
	database string
	tables   map[string]map[string]any
	versions int
}

type glueRequest struct {
	Name, DatabaseName string
	Version            string `json:"VersionId"`
	DatabaseInput      struct{ Name string }
	TableInput         map[string]any
}

func (g *fakeGlue) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request glueRequest
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	response, errorType := g.handleCall(strings.TrimPrefix(r.Header.Get("X-Amz-Target"), "AWSGlue."), request)
	if errorType != "" {
		w.WriteHeader(http.StatusBadRequest)
		response = map[string]any{"__type": errorType + "Exception"}
	}
	_ = json.NewEncoder(w).Encode(response) // the client reports a truncated response
}

func (g *fakeGlue) handleCall(call string, r glueRequest) (response map[string]any, errorType string) {
	g.Lock()
	defer g.Unlock()
	if r.TableInput != nil {
		r.Name = fmt.Sprint(r.TableInput["Name"])
	}
	table := g.tables[r.Name]
	switch {
	case call == "CreateDatabase":
		g.database = r.DatabaseInput.Name
	case call == "GetDatabase" && g.database == r.Name:
		return map[string]any{"Database": map[string]any{"Name": r.Name}}, ""
	case g.database != r.DatabaseName || table == nil && call != "CreateTable":
		return nil, "EntityNotFound"
	case call == "GetTable":
		return map[string]any{"Table": table}, ""
	case call == "DeleteTable":
		delete(g.tables, r.Name)
	case call == "CreateTable" && table != nil:
		return nil, "AlreadyExists"
	case call == "UpdateTable" && table["VersionId"] != r.Version:
		return nil, "ConcurrentModification"
	default:
		g.versions++
		r.TableInput["VersionId"], r.TableInput["DatabaseName"] = fmt.Sprint(g.versions), r.DatabaseName
		g.tables[r.Name] = r.TableInput
	}
	return map[string]any{}, ""
}

func startFakeGlue(t *testing.T) (*fakeGlue, string) {
	g := &fakeGlue{tables: map[string]map[string]any{}}
	server := httptest.NewServer(g)
	t.Cleanup(server.Close)
	return g, "glue://?glue.region=us-east-1&glue.access-key-id=test&glue.secret-access-key=test&glue.endpoint=" + server.URL
}

func TestExternalCatalogListsATableUntilItIsDropped(t *testing.T) {
	t.Parallel()
	g, catalog := startFakeGlue(t)
	f := newFixture(t, engine.Config{}, lake.Config{Catalog: catalog + "&namespace=caches"})
	c := f.Cache("orders", "id")
	c.Apply(tiertest.All, "1,a")
	base := c.Apply(tiertest.None, "1,b")
	require.Equal(t, "caches", g.database)
	require.Contains(t, g.tables, "orders")

	originalConfig := *f.config
	f.config.Installation = "second"
	f.Restart()
	f.requireAllRejected(c, base, "belongs to another larder installation")
	*f.config = originalConfig
	f.config.Root = t.TempDir()
	f.Restart()
	f.requireClaimRejected("orders", base.Location)

	*f.config = originalConfig
	f.Restart()
	c.Maintain()
	require.Len(t, f.listFiles(".metadata.json"), 1)
	c.Drop()
	require.Empty(t, g.tables)
	require.Empty(t, f.listFiles(""))
}

func TestCatalogThatIsNeitherRESTNorGlueIsRejected(t *testing.T) {
	for address, message := range map[string]string{
		"thrift://127.0.0.1:1":          "neither a REST catalog",
		"https://me:secret@127.0.0.1:1": "no user or password",
	} {
		_, err := lake.New(lake.Config{Root: t.TempDir(), Catalog: address})
		require.ErrorContains(t, err, message)
		require.NotContains(t, err.Error(), "secret")
	}
}
