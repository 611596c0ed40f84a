package lategc

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestGCPercentIsRestoredAfterFirstCollection(t *testing.T) {
	runtime.GC()
	require.Eventually(t, func() bool {
		samples := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		metrics.Read(samples)
		return samples[0].Value.Uint64() != initialGCPercent
	}, time.Minute, time.Millisecond)
}
