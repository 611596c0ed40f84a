package pgwire_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/server/pgwire"
	"github.com/larder-cache/larder/testenv"
)

func runCommand(t *testing.T, command *exec.Cmd) string {
	t.Helper()
	command.Env = append(command.Environ(), "LC_ALL=C.UTF-8")
	text, err := command.CombinedOutput()
	assert.NoError(t, err, "%s", text)
	return string(text)
}

func runPsql(t *testing.T, url, command string) string {
	t.Helper()
	server, err := testenv.PostgresProgram.Find()
	require.NoError(t, err)
	return runCommand(t, exec.CommandContext(t.Context(), filepath.Join(filepath.Dir(server), "psql"), "-X", "-A", "-c", command, url))
}

func (s *fixture) robotURL() string { return "postgres://robot:robots-token@" + s.address + "/larder" }

func TestPsqlShowsWhatTheUserMayRead(t *testing.T) {
	s := newFixture(t, pgwire.Config{})
	assert.Equal(t, "List of relations\nSchema|Name|Type|Owner\npublic|customers|table|robot\npublic|orders|table|robot\n(2 rows)\n", runPsql(t, s.robotURL(), `\dt`))
	for _, command := range []string{`\d orders`, `\d "Order Lines"`} {
		assert.Equal(t, runPsql(t, s.source.URL, command), withoutForeignKeys(runPsql(t, s.url(""), command)))
	}
	customers := runPsql(t, s.robotURL(), `\d customers`)
	assert.Contains(t, customers, "region|character varying(10)")
	assert.NotContains(t, customers, "credit")
	assert.NotContains(t, runPsql(t, s.robotURL(), `\d orders`), "buyer")

	for command, expected := range map[string]string{
		`\d orders`:  "FOREIGN KEY (customer_id) REFERENCES buyer(id)",
		`\d+ buyer`:  `TABLE "orders" CONSTRAINT`,
		`\dt shop.*`: "shop|kinds|table",
		`\dn`:        "shop|larder",
		`\l`:         "larder|larder|UTF8",
		`\di`:        "orders_pkey|index",
	} {
		assert.Contains(t, runPsql(t, s.url(""), command), expected)
	}
}

func withoutForeignKeys(description string) string {
	description, _, _ = strings.Cut(description, "Foreign-key")
	return description
}

func TestSystemTablesAgreeWithPostgreSQLs(t *testing.T) {
	s := newFixture(t, pgwire.Config{})
	source, frontend := s.source.Connect(t), s.connect(t)
	for _, sql := range []string{
		`select concat_ws('|', table_name, column_name, ordinal_position, is_nullable, data_type, udt_name, character_maximum_length, numeric_precision,
			numeric_precision_radix, numeric_scale, datetime_precision) from information_schema.columns
			where table_schema = 'public' and table_name in ('orders', 'customers', 'Order Lines') and column_name <> 'mood' order by 1`,
		`select concat_ws('|', column_name, ordinal_position) from information_schema.table_constraints
			join information_schema.key_column_usage k using (constraint_schema, constraint_name)
			where constraint_type = 'PRIMARY KEY' and k.table_schema = 'public' and k.table_name = 'Order Lines' order by 1`,
		`select attname || format_type(atttypid, atttypmod) from pg_attribute where attrelid = 'public.orders'::regclass and attnum > 0 order by attnum`,
		`select concat_ws('|', typname, typlen, typcategory, typarray, typdelim, oid::regtype) from pg_type where oid in (16, 20, 1007, 1043, 1184, 1700, 3802) order by oid`,
		`select current_setting('DateStyle') || (to_regclass('nothing') is null)`,
	} {
		assert.Equal(t, column[string](t, source, sql), column[string](t, frontend, sql))
	}

	robot, err := s.signIn(t, "robot", "robots-token", "")
	require.NoError(t, err)
	assert.Equal(t, []string{"customers", "orders"}, column[string](t, robot, "select table_name from information_schema.tables order by 1"))
	_, err = robot.Exec(t.Context(), "select 'kinds'::regclass")
	requireCode(t, "42P01", err)
	s.apply(t, strings.NewReplacer("      orders: {}\n", "      $1 it's: {}\n", "  open_orders:", "  $1 it's:").Replace(shopFile))
	assert.Equal(t, []string{"$1 it's", "customers"}, column[string](t, robot, "select tablename from pg_tables order by 1"))
}
