package testenv

import (
	"fmt"
	"runtime/pprof"
	"slices"
	"strings"
)

// ignoredLeaks lists the third-party functions in which a goroutine is known to block forever.
var ignoredLeaks = []string{
	// An embedded Temporal server leaves one of its internal gRPC connections open when it stops.
	"google.golang.org/grpc/internal/grpcsync.(*CallbackSerializer).run",
}

// CheckGoroutineLeaks returns an error with the stacks of the goroutines that are blocked on a
// channel or a lock that no runnable goroutine can reach. It does not detect a goroutine that waits
// for a timer, for I/O or on a global variable.
func CheckGoroutineLeaks() error {
	var profile strings.Builder
	if err := pprof.Lookup("goroutineleak").WriteTo(&profile, 1); err != nil {
		return err
	}
	_, body, _ := strings.Cut(profile.String(), "\n") // The first line has only the total.
	stacks := slices.DeleteFunc(strings.Split(body, "\n\n"), func(stack string) bool {
		return strings.TrimSpace(stack) == "" ||
			slices.ContainsFunc(ignoredLeaks, func(function string) bool { return strings.Contains(stack, "\t"+function+"+0x") })
	})
	if len(stacks) > 0 {
		return fmt.Errorf("FAIL: leaked goroutines, by stack:\n\n%s", strings.Join(stacks, "\n\n"))
	}
	return nil
}
