package model_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/model"
)

func TestLiteralPasswordsBecomeVariables(t *testing.T) {
	for address, expected := range map[string]string{
		"postgres://me:p@ss/w:rd@db/Shop":        "postgres://me:${SHOP_PASSWORD}@db/Shop",
		"postgres://me:a@db/shop?sslpassword=b":  "postgres://me:${SHOP_PASSWORD}@db/shop?sslpassword=${SHOP_PASSWORD_2}",
		"mysql://me:secret@db":                   "mysql://me:${SOURCE_PASSWORD}@db",
		"sc://spark:15002/;token=abc;user_id=me": "sc://spark:15002/;token=${SOURCE_PASSWORD};user_id=me",
		"postgres://me:${MINE}@db/shop":          "postgres://me:${MINE}@db/shop",
		"sqlite:shop.db":                         "sqlite:shop.db",
	} {
		actual, _ := model.ReplacePasswordsWithVariables(model.DeriveSourceName(address), address)
		require.Equal(t, expected, actual)
	}
}
