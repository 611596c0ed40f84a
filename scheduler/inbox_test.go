package scheduler

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/workflows"
)

func (h *harness) signal(kind string, body any) {
	require.NoError(h.t, h.OpenInbox(h.t.Context()))
	require.NoError(h.t, h.temporal.SignalWorkflow(h.t.Context(), workflows.InboxID, "", kind, body))
}

func TestInvalidSignalsFailIndividuallyAndBlockNothing(t *testing.T) {
	h := newHarness(t, shopConfig)
	for _, body := range []any{
		nil, "orders", []byte{0xff}, []int{1}, map[string]string{"dataset": strings.Repeat("c", 100_000)},
		json.RawMessage(`{"dataset": "c", "id": "line\nbreak"}`),
		json.RawMessage(`{"dataset": "c", "id": "typo", "ful": true}`),
		json.RawMessage(`{"dataset": "nothing", "id": "corrected"}`),
	} {
		h.signal(workflows.SignalRefresh, body)
	}
	h.signal(workflows.SignalJob, json.RawMessage(`{"job": "nightly", "id": 7}`))
	require.Contains(t, *h.requireEnded("typo", model.Failed).Error, `unknown field "ful"`)
	require.Contains(t, *h.requireEnded("corrected", model.Failed).Error, `no dataset "nothing"`)
	require.Equal(t, `no job "nightly"`, *h.requireEnded("7", model.Failed).Error)
	require.Len(t, h.listOutboxIDs(), 9)

	for _, id := range []string{"corrected", "corrected", "last"} {
		h.signal(workflows.SignalRefresh, map[string]any{"dataset": "c", "id": id, "full": id == "last"})
	}
	h.requireEnded("last", model.Succeeded)
	h.requireEnded("corrected", model.Succeeded)
	require.Len(t, h.startedWork(), 2)
}
