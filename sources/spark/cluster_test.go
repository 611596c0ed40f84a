package spark

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTokenForARemoteHostRequiresTLS(t *testing.T) {
	for url, encrypted := range map[string]bool{
		"sc://spark": false, "sc://spark/;use_ssl=true": true, "sc://spark:443/;token=t;use_ssl=false": true, "sc://127.0.0.1/;token=t": false,
	} {
		c, err := parseURL(url)
		require.NoError(t, err)
		assert.Equal(t, encrypted, c.tls, url)
	}
	_, err := parseURL("sc://me:hunter2@spark")
	require.ErrorContains(t, err, "sc://host:15002")
	assert.NotContains(t, err.Error(), "hunter2")
}

func TestPasswordIsPassedSeparatelyFromAJDBCURL(t *testing.T) {
	for url, rest := range map[string]string{
		"jdbc:postgresql://db/shop?user=me&password=a%26b&ssl=true":       "jdbc:postgresql://db/shop?ssl=true",
		"jdbc:sqlserver://db;user=me;Password=a%26b;encrypt=true":         "jdbc:sqlserver://db;encrypt=true",
		"jdbc:sqlserver://db;user=me;password=%7Ba%26b%7D":                "jdbc:sqlserver://db",
		"jdbc:oracle:thin:@db:1521/shop?password=a%26b&user=me":           "jdbc:oracle:thin:@db:1521/shop",
		"jdbc:snowflake://acme.example/?db=shop&user=me&password=a%26b&x": "jdbc:snowflake://acme.example/?db=shop&x",
	} {
		options := newDatabase(JDBC{URL: url}).options
		assert.Equal(t, []string{rest, "me", "a&b"}, []string{options["url"], options["user"], options["password"]})
	}
}
