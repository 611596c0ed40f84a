package parts

import (
	"strings"

	"github.com/larder-cache/larder/internal/fault"
)

// CheckNames rejects column names that differ only in ASCII case, which DuckDB cannot distinguish.
func CheckNames(names []string) error {
	seen := make(map[string]string, len(names))
	for _, name := range names {
		folded := strings.Map(lowerASCII, name)
		if first, duplicate := seen[folded]; duplicate {
			return fault.Permanentf("columns %q and %q have the same name, ignoring case; rename or exclude one of them", first, name)
		}
		seen[folded] = name
	}
	return nil
}

func lowerASCII(r rune) rune {
	if 'A' <= r && r <= 'Z' {
		return r + 'a' - 'A'
	}
	return r
}
