package embedded

import (
	"time"

	dc "go.temporal.io/server/common/dynamicconfig"
)

// dynamicConfig tunes the server for a single tenant on one machine, where round-trip latency
// matters and rate limits are unnecessary.
func dynamicConfig() dc.StaticClient {
	const unlimited = 1_000_000
	return dc.StaticClient{
		// With one partition no task waits to be forwarded to its poller.
		dc.MatchingNumTaskqueueReadPartitions.Key():  1,
		dc.MatchingNumTaskqueueWritePartitions.Key(): 1,
		// At the default of 20 polls a second, each step of a workflow waits up to 50 ms.
		dc.TransferProcessorMaxPollRPS.Key(): 10_000,
		// Each new task scans all tasks since the last checkpoint, which by default is up to 30 s
		// old.
		dc.TransferProcessorUpdateAckInterval.Key():   2 * time.Second,
		dc.VisibilityProcessorUpdateAckInterval.Key(): 2 * time.Second,
		// No timer fires sooner than this after it was set.
		dc.TimerProcessorMaxTimeShift.Key(): 100 * time.Millisecond,
		// By default the states of 128,000 workflows, closed ones included, stay in memory for an
		// hour.
		dc.HistoryCacheHostLevelMaxSize.Key(): 1024,
		// This caches recent events for other clusters, and there are none.
		dc.XDCCacheMaxSizeBytes.Key(): 0,
		// A rejected request's ID may be reused immediately.
		dc.WorkflowIdReuseMinimalInterval.Key(): time.Duration(0),

		dc.FrontendRPS.Key():                                  unlimited,
		dc.FrontendMaxNamespaceRPSPerInstance.Key():           unlimited,
		dc.FrontendMaxNamespaceVisibilityRPSPerInstance.Key(): unlimited,
		dc.HistoryRPS.Key():                                   unlimited,
		dc.MatchingRPS.Key():                                  unlimited,

		dc.TransferProcessorSchedulerWorkerCount.Key():               64,
		dc.TimerProcessorSchedulerWorkerCount.Key():                  16,
		dc.MemoryTimerProcessorSchedulerWorkerCount.Key():            4,
		dc.VisibilityProcessorSchedulerWorkerCount.Key():             4,
		dc.ReplicationProcessorSchedulerWorkerCount.Key():            1,
		dc.ReplicationLowPriorityProcessorSchedulerWorkerCount.Key(): 1,

		// These run system workflows at every start, which only large clusters need.
		dc.TaskQueueScannerEnabled.Key():       false,
		dc.HistoryScannerEnabled.Key():         false,
		dc.EnableParentClosePolicyWorker.Key(): false,
		// This would scan every event to total the externally stored payloads, and there are none.
		dc.ExternalPayloadsEnabled.Key(): false,
		// This would send usage statistics to Temporal Technologies.
		dc.EnableServerVersionCheck.Key(): false,

		dc.ShardFinalizerTimeout.Key(): time.Duration(0),
	}
}
