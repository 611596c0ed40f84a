package mysql_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources/sourcetest"
	"github.com/larder-cache/larder/testenv"
)

func TestSuite(t *testing.T) {
	db := testenv.MariaDB(t)
	dialect := sourcetest.Dialect{
		Name:  func(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" },
		Types: map[parts.Kind]string{parts.Bool: "bit(1)", parts.Timestamp: "datetime(6)", parts.TimestampTZ: "timestamp(6) null", parts.Binary: "blob"},
		Value: func(value string, t parts.Type) string {
			switch t.Kind {
			case parts.Binary:
				return "x'" + strings.TrimPrefix(value, `\x`) + "'"
			case parts.Bool:
				return value
			}
			return fmt.Sprintf("_utf8mb4 x'%x'", strings.TrimSuffix(value, "+00"))
		},
		Key:  "primary key",
		Exec: func(t *testing.T, sql string) { db.Exec(t, sql) },
	}
	sourcetest.Run(t, sourcetest.Fixture{Source: openSource(t, db.URL, 1), Create: dialect.Create, Fill: dialect.Fill, Keys: true, Snapshots: true, SQL: true})
}
