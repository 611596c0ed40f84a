//go:build interop

package spark

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources/sourcetest"
	"github.com/larder-cache/larder/testenv"
)

func TestInteropSuite(t *testing.T) {
	source, err := Open(testenv.Spark(t), 1, nil)
	require.NoError(t, err)
	dialect := sourcetest.Dialect{Name: quoteName, Types: map[parts.Kind]string{}, Value: formatLiteral}
	for kind, spark := range sparkTypes {
		dialect.Types[kind] = spark
	}
	dialect.Exec = func(t *testing.T, sql string) {
		require.NoError(t, source.withSession(t.Context(), 1, func(s *session) error {
			_, err := s.Sql(t.Context(), sql)
			return err
		}))
	}
	fill := func(t *testing.T, table sourcetest.Table) {
		if len(table.Rows) > 0 {
			dialect.Exec(t, "insert overwrite "+quoteName(table.Name)+" "+dialect.Values(table))
		}
	}
	sourcetest.Run(t, sourcetest.Fixture{Source: source, Create: dialect.Create, Fill: fill, SQL: true, PlainNames: true})
}
