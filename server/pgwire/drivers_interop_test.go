//go:build interop

package pgwire_test

import (
	"fmt"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/server/pgwire"
	"github.com/larder-cache/larder/testenv"
)

func ensureInstalled(t *testing.T, program testenv.Program) string {
	if _, err := program.Find(); err != nil {
		require.NoError(t, program.Install())
	}
	path, err := program.Find()
	require.NoError(t, err)
	return path
}

func TestInteropJDBCResultsMatchPostgreSQL(t *testing.T) {
	s := newFixture(t, pgwire.Config{})
	java := ensureInstalled(t, testenv.Program{Name: "javac", Apt: []string{"default-jdk-headless"}})
	driver := ensureInstalled(t, testenv.Program{Name: "postgresql.jar", SearchDirs: []string{"/usr/share/java"}, Apt: []string{"libpostgresql-jdbc-java"}})
	browse := func(address string) string {
		u, err := url.Parse(address)
		require.NoError(t, err)
		password, _ := u.User.Password()
		jdbc := fmt.Sprintf("jdbc:postgresql://%s%s?user=%s&password=%s", u.Host, u.Path, u.User.Username(), password)
		return runCommand(t, exec.CommandContext(t.Context(), filepath.Join(filepath.Dir(java), "java"),
			"-XX:TieredStopAtLevel=1", "-Duser.timezone=Europe/Paris", "-cp", driver, "testdata/Browse.java", jdbc))
	}
	s.source.Exec(t, `create table open_orders (); create table buyer as select id from customers;
		alter table buyer add primary key (id); alter table orders add foreign key (customer_id) references buyer`)
	expected := browse(s.source.URL)
	require.Contains(t, expected, "reference customer_id buyer id")
	assert.Equal(t, expected, browse(s.url("")))
}

func TestInteropODBCListsAndQueries(t *testing.T) {
	s := newFixture(t, pgwire.Config{})
	isql := ensureInstalled(t, testenv.Program{Name: "isql", Apt: []string{"unixodbc"}})
	driver := ensureInstalled(t, testenv.Program{Name: "psqlodbcw.so", SearchDirs: []string{"/usr/lib/*/odbc"}, Apt: []string{"odbc-postgresql"}})
	host, port, _ := strings.Cut(s.address, ":")
	for _, options := range []string{"", "UseDeclareFetch=1;Fetch=100"} {
		command := exec.CommandContext(t.Context(), isql, "-b", "-v", "-d|", "-k",
			fmt.Sprintf("Driver=%s;Server=%s;Port=%s;Database=larder;Uid=robot;Pwd=robots-token;%s", driver, host, port, options))
		command.Stdin = strings.NewReader("help\nhelp customers\nselect id, total from orders order by id\n")
		text := runCommand(t, command)
		for _, expected := range []string{"public|customers|TABLE", "public|orders|TABLE", "customers|region|", "\n1|0.37\n", "\n120|328.00\n"} {
			assert.Contains(t, text, expected)
		}
		for _, unexpected := range []string{"kinds", "credit", "ERROR"} {
			assert.NotContains(t, text, unexpected)
		}
	}
}
