package model_test

import (
	"encoding/json"
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/model/config"
)

var tableInSQL = regexp.MustCompile(`(?:from|join) ([\w.]+)`)

func parseInputs(sql string) ([]string, error) {
	if !strings.HasPrefix(sql, "select") {
		return nil, errors.New("not a query")
	}
	var names []string
	for _, match := range tableInSQL.FindAllStringSubmatch(sql, -1) {
		names = append(names, match[1])
	}
	return names, nil
}

func tryParse(text string) (*model.Definitions, error) {
	return config.Parse("/project/larder.yaml", []byte(text), parseInputs)
}

func parse(t testing.TB, text string) *model.Definitions {
	t.Helper()
	defs, err := tryParse(text)
	require.NoError(t, err)
	return defs
}

func requireDataset(t testing.TB, defs *model.Definitions, name string) model.Dataset {
	t.Helper()
	found, err := defs.Dataset(name)
	require.NoError(t, err)
	return found
}

func asJSON(t testing.TB, defs *model.Definitions) string {
	t.Helper()
	text, err := json.Marshal(defs)
	require.NoError(t, err)
	return string(text)
}

const shop = "sources:\n  shop: {url: \"postgres://app@db/shop\"}\n"
