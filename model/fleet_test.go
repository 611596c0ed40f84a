package model_test

import (
	"testing"

	"github.com/stretchr/testify/require"
)

const twoNodes = `
sources: {shop: {url: "postgres://db/shop", queue: plant}}
mappings:
  orders: {source: shop, table: orders, cache: {node: main}}
  events: {source: shop, table: events, cache: {tier: ssd, node: clicks}}
  archive: {source: shop, table: archive, cache: {tier: lake}}
  users: {source: shop, table: users}
views:
  recent: {sql: select * from events}
`

func TestViewIsCachedOnTheNodeOfItsInputs(t *testing.T) {
	defs := parse(t, twoNodes+"  visits: {sql: select * from recent join archive on true join users on true, cache: {tier: memory}}")
	visits := requireDataset(t, defs, "visits")
	require.Equal(t, "clicks", visits.Placement.ServingNode())
	require.Equal(t, "clicks", defs.InputsNode("visits"))
	require.Equal(t, "plant", defs.ReadQueue(visits))
	require.Empty(t, defs.ReadQueue(requireDataset(t, defs, "recent")), "it reads only a cache")
	require.Empty(t, requireDataset(t, defs, "orders").Placement.Node, "naming the default node does not change the placement")
}

func TestInvalidNodesAndQueuesAreReported(t *testing.T) {
	for text, expected := range map[string]string{
		twoNodes + "  both: {sql: select * from recent join orders on true}":              "views.both: reads caches on the nodes clicks and main",
		twoNodes + "  cold: {sql: select * from orders, cache: {tier: lake, node: main}}": "views.cold.cache.node: applies to the memory and ssd tiers",
		twoNodes + "  odd: {sql: select * from orders, cache: {node: Node B}}":            `views.odd.cache.node: "Node B" must be`,
		`sources: {shop: {url: "postgres://db/shop", queue: a/b}}`:                        `sources.shop.queue: "a/b" must be`,
	} {
		_, err := tryParse(text)
		require.ErrorContains(t, err, expected)
	}
}
