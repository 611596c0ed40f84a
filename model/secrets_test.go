package model_test

import (
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/larder-cache/larder/internal/seeded"
	"github.com/larder-cache/larder/model"
)

func environment(values map[string]string) func(string) (string, bool) {
	return func(name string) (string, bool) {
		value, ok := values[name]
		return value, ok
	}
}

// ambiguousPassword matches a password that looks like a host and a parameter, and so must be
// escaped.
var ambiguousPassword = regexp.MustCompile(`@.*\?\w+=`)

func TestAnyPasswordRoundTripsThroughExtractAndExpand(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		password := "Zq" + rapid.StringOf(rapid.RuneFrom([]rune(`ab1@:/?#& ;+ü'\[]=`))).Draw(t, "password") + "Qz"
		escaped := strings.TrimPrefix(url.UserPassword("", password).String(), ":")
		input := rapid.SampledFrom([]string{password, escaped, "${PW}"}).Draw(t, "typed")
		if ambiguousPassword.MatchString(input) {
			input = escaped
		}
		secrets := model.Secrets{}
		hidden := secrets.Extract("shop", "postgres://app:"+input+"@db:5432/shop?application_name=a@b")
		require.NotContains(t, hidden, "Zq")
		require.NotContains(t, hidden, "Qz")

		expanded, err := secrets.Expand(hidden, environment(map[string]string{"PW": password}))
		require.NoError(t, err)
		parsed, err := url.Parse(expanded)
		require.NoError(t, err)
		actualPassword, _ := parsed.User.Password()
		require.Equal(t, password, actualPassword)
		require.Equal(t, "db:5432", parsed.Host)
	})
}

func TestURLsWithoutPasswordsStayAsWritten(t *testing.T) {
	for _, address := range []string{
		"postgres://app@db:5432/shop", "postgres://db:5432/shop?user=a@b", "postgres://[::1]:5432/shop", "${URL}",
		"postgres://app:${PW}@db/shop", "postgres://${HOST}:${PORT}/shop?user=a@b", "sqlite:/a:b@c.db", "s3://bucket/a:b@c",
	} {
		assert.Equal(t, address, model.Secrets{}.Extract("shop", address))
	}
}

func TestKeysAndQuotedPasswordsAreFullyRedacted(t *testing.T) {
	for address, redacted := range map[string]string{
		"sc://h:443/;x-api-key=hunter2;user_id=etl":               "sc://h:443/;x-api-key=xxxxx;user_id=etl",
		"sc://h:443/;authorization=Basic hunter2":                 "sc://h:443/;authorization=xxxxx",
		"jdbc:snowflake://h/?private_key_base64=hunter2&db=d":     "jdbc:snowflake://h/?private_key_base64=xxxxx&db=d",
		"jdbc:snowflake://h/?private_key_file=/k.p8&passphrase=b": "jdbc:snowflake://h/?private_key_file=/k.p8&passphrase=xxxxx",
		"jdbc:sqlserver://h;password={a;b}};hunter2};user=me":     "jdbc:sqlserver://h;password=xxxxx;user=me",
		"s3://b/p?secret_access_key=hunter2&region=r":             "s3://b/p?secret_access_key=xxxxx&region=r",
	} {
		assert.Equal(t, redacted, model.Redact(address))
		assert.NotContains(t, model.Secrets{}.Extract("s", address), "hunter2")
	}
}

func TestAnUnsetVariableIsNamed(t *testing.T) {
	_, err := model.Secrets{}.Expand("postgres://${HOST}/shop", environment(nil))
	assert.ErrorContains(t, err, "HOST is not set")
}

func TestNoPasswordIsInTheDefinitionsOrInAMessage(t *testing.T) {
	defs := parse(t, `
storage: {lake: "s3://b/p?secret_access_key=hunter2", iceberg_catalog: "https://rest/v1?token=hunter2"}
sources: {a: "postgres://u:hunter2@h/d", b: "postgres://h/d?password=hunter2&sslpassword=hunter2"}
`)
	assert.NotContains(t, asJSON(t, defs), "hunter2")
	assert.Len(t, defs.Secrets, 5)

	for _, text := range []string{
		"sources: {s: {url: postgres://u:hunter2@h/d}",
		"sources: {s: {url: 'postgres://u:hunter2@h/d}}",
		"sources: {s: {url: postgres://u:a,hunter2,b@h/d}}",
		"sources: {s: {url:postgres://u:hunter2@h/d}}",
		"sources: {s: {url: 'host=h password=hunter2'}}",
		"sources: {s: {url: 'oracle://u:hunter2@h/d'}}",
		"sources: {s: {uri: 'postgres://u:hunter2@h/d'}}",
		"sources: {s: {password: *hunter2}}",
		"sources: {s: {url: 'sqlite:a', live: 'postgres://u:hunter2@h/d'}}",
		"sources:\n  postgres://u:hunter2@h/d: {}",
		"mappings: {m: {source: 'postgres://u:hunter2@h/d', table: t}}",
		"mappings: {m: {source: 'host=h password=hunter2', table: t}}",
	} {
		_, err := tryParse(text)
		require.Error(t, err, text)
		assert.NotContains(t, err.Error(), "hunter2", text)
	}
}

func TestFingerprintDependsOnlyOnSemantics(t *testing.T) {
	const file = `
sources: {shop: "postgres://app:one@db/shop"}
mappings: {orders: {source: shop, table: orders, where: a, cache: memory}}
views: {open: select * from orders}
`
	fingerprint := func(from, to string) string {
		return requireDataset(t, parse(t, strings.Replace(file, from, to, 1)), "open").Fingerprint
	}
	base := fingerprint("", "")
	for _, same := range [][2]string{
		{"one", "two"}, {"one", "${PW}"}, {":one", ""}, {":one@db/shop", "@db/shop?password=x"},
		{"/shop", "/shop?sslmode=require"}, {"memory", "lake"},
	} {
		assert.Equal(t, base, fingerprint(same[0], same[1]), same)
	}
	for _, other := range [][2]string{
		{"@db", "@db2"}, {"app", "admin"}, {"/shop", "/shop?search_path=x"}, {"table: orders", "table: sales"},
		{"where: a", "where: b"}, {"where: a", "where: a, exclude_columns: c"}, {"select *", "select id"},
	} {
		assert.NotEqual(t, base, fingerprint(other[0], other[1]), other)
	}
}
