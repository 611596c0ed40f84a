package worker

import (
	"runtime"

	"github.com/larder-cache/larder/engine"
)

// chunkMemory is the memory that reading one chunk of wide rows may use.
const chunkMemory = 256 << 20

// defaultSlotCount returns how many chunks a worker reads concurrently: one per core and at least
// two, if memory allows. The engine's memory limit reflects both the container's and the user's.
func defaultSlotCount(e *engine.Engine) int {
	return max(1, min(max(2, runtime.GOMAXPROCS(0)), int(e.MemoryLimit()/chunkMemory)))
}
