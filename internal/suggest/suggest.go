// Package suggest finds the valid choice closest to a mistyped name.
package suggest

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
)

// maxNameLength bounds the work done for a name that is too long to be a typo.
const maxNameLength = 256

// DidYouMean returns the message suffix `; did you mean "x"?`, or "" if no choice is close to name.
func DidYouMean(name string, choices []string) string {
	switch best := FindClosest(name, choices); {
	case best == "":
		return ""
	case strings.ContainsFunc(name+best, func(r rune) bool { return unicode.Is(unicode.Mn, r) }):
		// Composed and decomposed accents render identically, so escape them.
		return fmt.Sprintf("; did you mean %+q, not %+q?", best, name)
	default:
		return fmt.Sprintf("; did you mean %q?", best)
	}
}

// FindClosest returns the choice that is closest to name, or "" if none is close.
func FindClosest(name string, choices []string) string {
	if name == "" || len(name) > maxNameLength {
		return ""
	}
	typed := strings.ToLower(name)
	maxDistance := max(1, (len(typed)+2)/3)
	best, bestDistance := "", maxDistance+1
	for _, choice := range choices {
		if choice == name {
			continue
		}
		d := editDistance(typed, strings.ToLower(choice), maxDistance)
		if d < bestDistance || (d == bestDistance && d <= maxDistance && choice < best) {
			best, bestDistance = choice, d
		}
	}
	return best
}

// editDistance returns the Levenshtein distance between typed and choice, or a value above
// maxDistance if it exceeds that. If typed is a prefix of choice or lacks only its schema, the
// result is at most maxDistance.
func editDistance(typed, choice string, maxDistance int) int {
	edits := maxDistance + 1
	if max(len(typed)-len(choice), len(choice)-len(typed)) <= maxDistance {
		edits = levenshtein.ComputeDistance(typed, choice)
	}
	if len(typed) >= 3 && (strings.HasPrefix(choice, typed) || strings.HasSuffix(choice, "."+typed)) {
		return min(edits, maxDistance)
	}
	return edits
}
