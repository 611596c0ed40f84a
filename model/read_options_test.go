package model_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/model/config"
)

const allSourceKinds = `sources:
  my: mariadb://u@db/shop
  drop: incoming
  bucket: s3://b/in/
  cluster: sc://spark:15002/;token=hunter2;user_id=me
  erp: {url: "jdbc:sqlserver://db;password=hunter2;encrypt=true", spark: cluster}
`

func parseWithoutInputs(text string) (*model.Definitions, error) {
	return config.Parse("/project/larder.yaml", []byte(text), func(string) ([]string, error) { return nil, nil })
}

func TestSourceKindIsDetectedFromURL(t *testing.T) {
	defs, err := parseWithoutInputs(allSourceKinds)
	require.NoError(t, err)
	for name, expected := range map[string][2]string{
		"my": {model.SchemeMySQL, "mariadb://u@db/shop"}, "drop": {model.KindFiles, "/project/incoming"}, "bucket": {model.KindFiles, "s3://b/in"},
		"cluster": {model.SchemeSpark, "sc://spark:15002/;token=hunter2;user_id=me"},
		"erp":     {model.SchemeJDBC, "jdbc:sqlserver://db;password=hunter2;encrypt=true"},
	} {
		stored := defs.Sources[name].URL
		assert.NotContains(t, stored, "hunter2")
		expanded, err := defs.Secrets.Expand(stored, nil)
		require.NoError(t, err)
		assert.Equal(t, expected, [2]string{model.SourceKind(stored), expanded})
	}
}

func TestSettingsOfOtherKindsOfSourceAreChecked(t *testing.T) {
	for text, expected := range map[string]string{
		"  x: mssql://u:hunter2@db":                                                  `did you mean "mysql"`,
		"  x: host=db password=hunter2":                                              "must start with postgres://",
		"  x: shop.db":                                                               "sqlite:",
		"  x: jdbc:postgresql://db/shop":                                             "sources.x.spark: is missing",
		"  x: {url: 'jdbc:oracle:thin:u/hunter2@db', spark: cluster}":                "as settings",
		"  x: {url: 'jdbc:db2://db', spark: my}":                                     "my is not a Spark source",
		"mappings: {m: {source: my, table: t, delimiter: ';'}}":                      "only for a source of files",
		"mappings: {m: {source: my, table: t, columns: {a: text}}}":                  "or a SQLite source",
		"mappings: {m: {source: drop, table: t, columns: {a: epoch_seconds}}}":       "only for a SQLite source",
		"mappings: {m: {source: drop, sql: select 1}}":                               "put the SQL in a view",
		"mappings: {m: {source: drop, table: t, columns: {a: txt}}}":                 `did you mean "text"`,
		"mappings: {m: {source: drop, table: t, columns: {a: decimal(12,2)}}}":       "in quotes",
		"mappings: {m: {source: drop, table: t, encoding: klingon}}":                 "no encoding",
		"mappings: {m: {source: drop, table: t, delimiter: ab}}":                     "one ASCII character",
		"mappings: {m: {source: cluster, sql: s, depends_on: [o]}}":                  "mappings.m.depends_on",
		"mappings: {m: {source: cluster, sql: s, depends_on: [my.t]}}":               "only the lake tier",
		"mappings: {m: {source: cluster, sql: s, depends_on: [m], cache: lake}}":     "reads itself",
		"mappings: {m: {source: drop, table: t, date_format: DD/MM/YYYY, skip: 1 }}": "%d/%m/%Y",
	} {
		_, err := parseWithoutInputs(allSourceKinds + text)
		require.ErrorContains(t, err, expected)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestFileOptionsAndDependenciesAffectFingerprint(t *testing.T) {
	fingerprint := func(options string) string {
		defs, err := parseWithoutInputs(allSourceKinds + "mappings:\n  f: {source: drop, table: t, cache: lake" + options + "}\n" +
			"  m: {source: cluster, sql: s, depends_on: [f], cache: {schedule: upstream}}")
		require.NoError(t, err)
		assert.Equal(t, []string{"f"}, defs.CachedInputs("m"))
		dataset, err := defs.Dataset("m")
		require.NoError(t, err)
		return dataset.Fingerprint
	}
	assert.NotEqual(t, fingerprint(""), fingerprint(", decimal: ','"))
}
