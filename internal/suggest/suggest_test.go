package suggest_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/larder-cache/larder/internal/suggest"
)

func TestOnlyACloseChoiceIsSuggested(t *testing.T) {
	choices := []string{"updated_at", "created_at", "id", "tier", "shop.orders", "max_connections"}
	for typed, expected := range map[string]string{
		"update_at": "updated_at", "ID": "id", "teir": "tier", "orders": "shop.orders", "max_conn": "max_connections",
		"price": "", "x": "", "": "", "tier": "", strings.Repeat("tier", 1000): "",
	} {
		assert.Equal(t, expected, suggest.FindClosest(typed, choices), typed)
	}
	assert.Equal(t, `; did you mean "tier"?`, suggest.DidYouMean("teir", choices))
	assert.Equal(t, `; did you mean "caf\u00e9", not "cafe\u0301"?`, suggest.DidYouMean("cafe\u0301", []string{"caf\u00e9"}))
	assert.Empty(t, suggest.DidYouMean("price", choices))
}

func TestATieDoesNotDependOnTheOrderOfChoices(t *testing.T) {
	assert.Equal(t, "cab", suggest.FindClosest("caa", []string{"cat", "cab"}))
	assert.Equal(t, "cab", suggest.FindClosest("caa", []string{"cab", "cat"}))
}
