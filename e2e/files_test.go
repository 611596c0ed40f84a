package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/model"
)

func TestFilesAreLoadedOnlyWhenChangedAndValid(t *testing.T) {
	dir := t.TempDir()
	save := func(name, text string) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	save("orders_1.csv", "id,zip,total\n1,00123,1.50\n")
	s := startStack(t, fmt.Sprintf("sources: {incoming: %q}\nmappings: {orders: {source: incoming, table: 'orders_*.csv', cache: lake}}", dir))
	first := s.refresh(t, "orders")
	s.restart(t)
	again := s.refresh(t, "orders")
	assert.Zero(t, again.RowsRead)
	assert.Equal(t, first.Version, again.Version)

	save("orders_2.csv", "total,id\n2.25,2\n3,3,3\n")
	assert.Contains(t, s.requireFailure(t, model.Work{Dataset: "orders", Operation: model.Refresh}), "orders_2.csv:3: has 3 fields")
	assert.Equal(t, [][]string{{"1", "00123", "1.50"}}, s.queryRows(t, "select * from orders"))

	save("orders_2.csv", "total,id\n2.25,2\n")
	s.refresh(t, "orders")
	assert.Equal(t, [][]string{{"1", "00123", "1.50"}, {"2", `\N`, "2.25"}}, s.queryRows(t, "select * from orders order by id"))
	assert.Equal(t, [][]string{{"2.25"}}, s.queryRows(t, "select total from incoming.orders_2 where id = 2"))
}

func TestLateTextInAColumnOfIntegersIsCachedAndReadLive(t *testing.T) {
	dir := t.TempDir()
	text := "n,pad\n" + strings.Repeat("1,"+strings.Repeat("x", 300)+"\n", 20_000) + "n/a,x\n"
	for _, name := range []string{"cached.csv", "live.csv"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	s := startStack(t, fmt.Sprintf("sources: {f: %q}\nmappings: {cached: {source: f, table: cached, cache: memory}}", dir))
	s.refresh(t, "cached")
	for _, name := range []string{"cached", "f.live"} {
		assert.Equal(t, [][]string{{"1", "20000"}, {"n/a", "1"}}, s.queryRows(t, "select n, count(*) from "+name+" group by n order by n"), name)
	}
}
