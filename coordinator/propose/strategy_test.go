package propose

import (
	"flag"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/larder-cache/larder/internal/seeded"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/model/config"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
)

func parse(t require.TestingT, text string) *model.Definitions {
	defs, err := config.Parse("/larder.yaml", []byte(text), nil)
	require.NoError(t, err, text)
	return defs
}

func TestStrategyFollowsSizeColumnsAndIndexes(t *testing.T) {
	id := []string{"id"}
	for _, c := range []struct {
		rows     int64
		key      []string
		column   string
		indexed  bool
		expected model.Strategy
	}{
		{500, id, "updated_at", true, model.Full},
		{1e6, id, "updated_at", true, model.CDC},
		{1e6, id, "LastModifiedDate", false, model.CDC},
		{1e6, id, "password_changed_at", true, model.Full},
		{1e6, nil, "updated_at", true, model.Full},
		{-1, id, "updated_at", true, model.CDC},
		{-1, id, "updated_at", false, model.Full},
		{1e6, id, "created_at", true, model.Full},
		{1e8, id, "created_at", true, model.Partitions},
		{1e8, nil, "event_time", true, model.Partitions},
		{1e8, nil, "created_at", false, model.Full},
		{1e8, id, "birthday", true, model.Full},
	} {
		d := sources.Description{Schema: parts.Schema{{Name: c.column, Type: parts.Type{Kind: parts.TimestampTZ}}}}
		if c.indexed {
			d.Indexed = []string{c.column}
		}
		table := &Table{Name: "t", Table: "t", Rows: c.rows, Bytes: c.rows * 100, Key: c.key, Watermarks: findWatermarks(d), schema: d.Schema}
		table.Proposal = chooseStrategy(table, d.Indexed)
		dataset, err := parse(t, Source{Name: "s", Tables: []*Table{table}}.RenderFile("sqlite:x", "", nil)).Dataset("t")
		require.NoError(t, err)
		require.Equal(t, c.expected, dataset.Cache.Refresh, "%+v", c)
		require.Equal(t, c.rows == 1e8, dataset.Cache.Tier == model.Lake, "%+v", c)
	}
}

func TestAnyNameRoundTripsThroughTheFile(t *testing.T) {
	specialNames := rapid.StringOfN(rapid.RuneFrom([]rune("aA1_ .\"'\\#:,{}[]&*!|>%$-\n\té表\u2028")), 1, 6, -1)
	names := rapid.OneOf(specialNames, rapid.SampledFrom([]string{"null", "No", "none", "1e3", "<<", "~"}))
	require.NoError(t, flag.Set("rapid.seed", "1"))
	seeded.Check(t, func(t *rapid.T) {
		var listed []sources.Table
		for _, name := range rapid.SliceOfNDistinct(names, 1, 4, rapid.ID).Draw(t, "tables") {
			listed = append(listed, sources.Table{Name: name, Default: true})
		}
		column, source := names.Draw(t, "column"), Source{Name: "s"}
		for i, name := range nameTables(listed) {
			source.Tables = append(source.Tables, &Table{
				Name: name, Table: model.SourceTable{Name: listed[i].Name}.NameInSource(), Key: []string{column},
				Relationships: map[string]model.Relationship{"self": {To: name, Join: map[string]string{column: column}}},
				Proposal:      Proposal{Tier: model.Memory, Refresh: model.Full, Reason: column},
			})
		}
		mappings := parse(t, source.RenderFile("sqlite:x", "", nil)).Mappings
		require.Len(t, mappings, len(listed))
		for _, table := range source.Tables {
			require.Equal(t, table.Table, mappings[table.Name].Table)
			require.EqualValues(t, table.Key, mappings[table.Name].Key)
			require.Equal(t, table.Relationships, mappings[table.Name].Relationships)
		}
	})
}
