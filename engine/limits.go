package engine

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"syscall"

	"github.com/dustin/go-humanize"
)

// The divisors of the machine's memory. They leave a quarter for cached results, for loads and for
// DuckDB's untracked allocations.
const (
	servingMemoryDivisor = 2 // the serving instance's default
	filesMemoryDivisor   = 4 // the maximum for the files instance
)

// threadMemory is what a thread needs to sort and write rows that spill to disk.
// Under a low limit, more threads would run out of memory where fewer finish.
const threadMemory = 256 << 20

// MemoryLimit returns the instance's memory limit in bytes.
func (e *Engine) MemoryLimit() int64 { return e.config.MemoryLimit }

// MachineMemory returns the memory of the machine, or of its container, in bytes.
func (e *Engine) MachineMemory() int64 { return e.machineMemory }

// detectMachineMemory derives the memory size from DuckDB's default memory_limit, which is 80% of
// the machine's or container's.
func (e *Engine) detectMachineMemory() error {
	setting, err := e.QueryStrings(context.Background(), "select current_setting('memory_limit')")
	if err != nil {
		return err
	}
	defaultLimit, err := humanize.ParseBytes(setting[0][0])
	e.machineMemory = int64(defaultLimit) / 4 * 5
	return err
}

// servingMemoryLimit ignores a requested limit that exceeds the machine's memory, since all
// machines of a fleet share one setting.
func servingMemoryLimit(requested, machine int64) int64 {
	if requested == 0 || requested > machine {
		return machine / servingMemoryDivisor
	}
	return requested
}

func filesMemoryLimit(requested, machine int64) int64 {
	return min(cmp.Or(requested, machine), machine/filesMemoryDivisor)
}

func (e *Engine) applyLimits(memory func(requested, machine int64) int64) error {
	if err := e.detectMachineMemory(); err != nil {
		return fmt.Errorf("read the size of memory: %w", err)
	}
	// The catalog and the caches share the disk, and must still be able to write.
	var disk syscall.Statfs_t
	if err := syscall.Statfs(e.scratch.dir, &disk); err != nil {
		return fmt.Errorf("read the free space of %s: %w", e.scratch.dir, err)
	}
	e.config.MemoryLimit = memory(e.config.MemoryLimit, e.machineMemory)
	return e.setGlobals(
		fmt.Sprintf("memory_limit = '%dB'", e.config.MemoryLimit),
		fmt.Sprintf("threads = %d", min(int64(runtime.GOMAXPROCS(0)), max(1, e.config.MemoryLimit/threadMemory))),
		fmt.Sprintf("max_temp_directory_size = '%dB'", cmp.Or(uint64(e.config.SpillLimit), disk.Bavail*uint64(disk.Bsize)/2)),
	)
}
