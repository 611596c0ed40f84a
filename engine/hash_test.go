package engine

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/parts"
)

func TestRowHashDistinguishesSimilarRows(t *testing.T) {
	e, err := OpenFiles(Config{TempDir: t.TempDir()})
	require.NoError(t, err)
	defer func() { require.NoError(t, e.Close()) }()
	for kind, values := range map[parts.Type]string{
		{Kind: parts.Decimal, Precision: 38, Scale: 2}: "'0', '-0.01', '0.01', '184467440737095516.16'",
		{Kind: parts.Decimal, Precision: 12, Scale: 2}: "'0', '-0.01', '0.01'",
		{Kind: parts.UUID}:    "'00000000-0000-0001-0000-000000000002', '80000000-0000-0002-8000-000000000001'",
		{Kind: parts.Float64}: "'0', '-0.0', 'NaN', 'inf'",
		{Kind: parts.Int64}:   "'0', '-1', '4294967295', '4294967296'",
		{Kind: parts.Text}:    "'', ' ', 'a', 'A', 'aa', 'a' || chr(0)",
		{Kind: parts.Bool}:    "'true', 'false'",
	} {
		schema := parts.Schema{{Name: "a", Type: kind}, {Name: "b", Type: kind}, {Name: "c", Type: kind}}
		var rows, hashes int
		require.NoError(t, e.DB().QueryRow("with v as (select cast(unnest([null, "+values+"]) as "+kind.SQL()+")) "+
			"select count(*), count(distinct "+RowHashSQL(schema)+") from v x(a), v y(b), v z(c)").Scan(&rows, &hashes))
		require.Equal(t, rows, hashes, kind.SQL())
	}
}
