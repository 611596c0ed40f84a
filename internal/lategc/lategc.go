// Package lategc delays the first garbage collection of a program that imports it.
//
// larder's dependencies allocate about 45 MB during initialisation, and collecting that takes a
// fifth of the CPU time of a short command. This package has almost no imports, so it is
// initialised before them.
package lategc

import (
	"runtime"
	"runtime/debug"
)

// initialGCPercent triggers the first collection at 80 MB instead of 4 MB.
const initialGCPercent = 2000

func init() {
	previousPercent := debug.SetGCPercent(initialGCPercent)
	restore := func(percent int) { debug.SetGCPercent(percent) }
	if previousPercent < 0 || previousPercent > initialGCPercent {
		restore(previousPercent)
		return
	}
	// The first collection finds this object unreachable. The allocator never batches a pointer
	// with other objects.
	runtime.AddCleanup(new(*int), restore, previousPercent)
}
