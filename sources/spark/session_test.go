//go:build interop

package spark

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/testenv"
)

func TestInteropSparkAcceptsTheCallsThatTheLibraryLacks(t *testing.T) {
	source, err := Open(testenv.Spark(t), 1, nil)
	require.NoError(t, err)
	require.NoError(t, source.withSession(t.Context(), 1, func(s *session) error {
		require.NoError(t, s.invoke(t.Context(), "Interrupt", interruptAll))
		require.NoError(t, s.invoke(t.Context(), "ReleaseSession", ""))
		require.ErrorContains(t, s.configure(t.Context()), "SESSION_CLOSED")
		return nil
	}))
}
