package embedded

import (
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"path/filepath"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/server/common/config"
	sqliteplugin "go.temporal.io/server/common/persistence/sql/sqlplugin/sqlite"
	"go.temporal.io/server/schema/sqlite"
	"google.golang.org/protobuf/types/known/durationpb"
)

// retention is how long the history of a closed workflow is retained.
const retention = 7 * 24 * time.Hour

// appendHistoryStatement begins the statement with which Temporal stores new events. They count only
// once the transaction that follows it commits the workflow's state, which syncs them too. So this
// statement needs no sync of its own, which halves the syncs of a workflow task.
const appendHistoryStatement = "REPLACE INTO history_node "

// prepareStores creates or migrates Temporal's two databases. The visibility store, which
// serves the UI's lists, has its own file, so that no workflow waits for it.
func prepareStores(ctx context.Context, dir string) (config.Persistence, error) {
	workflows, err := openStore(ctx, filepath.Join(dir, "temporal.db"), "full", appendHistoryStatement)
	if err != nil {
		return config.Persistence{}, err
	}
	visibility, err := openStore(ctx, filepath.Join(dir, "temporal-visibility.db"), "normal")
	if err != nil {
		return config.Persistence{}, err
	}

	const keyword = enums.INDEXED_VALUE_TYPE_KEYWORD
	namespace, err := sqlite.NewNamespaceConfig(clusterName, Namespace, false, map[string]enums.IndexedValueType{
		"Dataset": keyword, "Job": keyword, "Operation": keyword, "Tier": keyword,
	})
	if err != nil {
		return config.Persistence{}, err
	}
	namespace.Detail.Config.Retention = durationpb.New(retention)

	return config.Persistence{
		DefaultStore:     "workflows",
		VisibilityStore:  "visibility",
		NumHistoryShards: 1,
		DataStores:       map[string]config.DataStore{"workflows": {SQL: workflows}, "visibility": {SQL: visibility}},
	}, sqlite.CreateNamespaces(workflows, namespace)
}

func openStore(ctx context.Context, path, synchronous string, unsyncedPrefixes ...string) (*config.SQL, error) {
	name := (&url.URL{Path: path}).EscapedPath()
	if err := migrateStore(ctx, "file:"+name+"?_pragma=busy_timeout(10000)"); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	pragmas := map[string]string{"journal_mode": "wal", "synchronous": synchronous, "busy_timeout": "10000"}
	options := url.Values{"mode": {"rw"}, "_time_format": {"sqlite"}}
	for pragma, value := range pragmas {
		options.Add("_pragma", pragma+"="+value)
	}
	store := &config.SQL{PluginName: sqliteplugin.PluginName, DatabaseName: name, ConnectAttributes: pragmas}
	if err := cacheStatements(store, "file:"+name+"?"+options.Encode(), unsyncedPrefixes...); err != nil {
		slog.WarnContext(ctx, "Temporal's SQL statements are not cached, so short runs are slower", "error", err)
	}
	return store, nil
}
