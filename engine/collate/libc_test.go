package collate

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/parts"
)

func sortWithTable(t *testing.T, name string, texts []string) []string {
	table, err := loadTable(name)
	require.NoError(t, err)
	return slices.SortedFunc(slices.Values(texts), func(a, b string) int { return bytes.Compare(table.appendKey(nil, a), table.appendKey(nil, b)) })
}

// The order of these two strings is PostgreSQL's documented test for the change in glibc 2.28.
func TestEmbeddedGlibcReleasesDiffer(t *testing.T) {
	assert.Equal(t, []string{"11", "1-1"}, sortWithTable(t, "glibc-2.17", []string{"1-1", "11"}))
	assert.Equal(t, []string{"1-1", "11"}, sortWithTable(t, "glibc-2.28", []string{"11", "1-1"}))
}

func TestProbeDigestSelectsTheSourcesOrder(t *testing.T) {
	keySQL := func(locale string, sortedProbes []string) (string, error) {
		return SortKeySQL(parts.Collation{Provider: parts.ProviderLibc, Locale: locale, ProbeDigest: parts.DigestProbes(sortedProbes)}, "name")
	}
	for _, asciiOnly := range []bool{false, true} {
		probes := parts.CollationProbes(asciiOnly)
		for expected, sorted := range map[string][]string{
			"name":                                slices.Sorted(slices.Values(probes)),
			"larder_sort_key(name, 'glibc-2.17')": sortWithTable(t, "glibc-2.17", probes),
			"larder_sort_key(name, 'glibc-2.28')": sortWithTable(t, "glibc-2.28", probes),
		} {
			actual, err := keySQL("en_US.utf8", sorted)
			require.NoError(t, err)
			assert.Equal(t, expected, actual)
		}
	}
	unknownOrder := parts.CollationProbes(false)
	for locale, message := range map[string]string{
		"en_US.UTF-8": "sorts en_US.UTF-8 differently", "English_United States.1252": "is not a locale of glibc", "zz_ZZ.UTF-8": "install the package locales",
	} {
		_, err := keySQL(locale, unknownOrder)
		assert.ErrorContains(t, err, message)
	}
}
