package udf

import "github.com/larder-cache/larder/query/pg"

// The engine's memory limit does not cover what these functions allocate.
const (
	// maxGrowth is the number of bytes that a function may add by repeating one of its arguments.
	maxGrowth = 1 << 20
	// maxResultBytes stops nested calls that each multiply the size of a text, as escaping does.
	maxResultBytes = 64 << 20
)

// checkGrowth returns an error if function would add more than maxGrowth bytes.
func checkGrowth(function string, addedBytes int) error {
	if addedBytes > maxGrowth {
		return pg.Errorf(pg.TooLarge, "%s can add at most %d bytes to a text", function, maxGrowth)
	}
	return nil
}

// checkResultSize returns an error if result exceeds both maxResultBytes and the first argument.
func checkResultSize(result string, a args) error {
	if len(result) <= maxResultBytes {
		return nil
	}
	if input, _ := a[0].(string); len(result) <= len(input) {
		return nil
	}
	return pg.Errorf(pg.TooLarge, "a function's result has %d bytes, and the limit is %d", len(result), maxResultBytes)
}
