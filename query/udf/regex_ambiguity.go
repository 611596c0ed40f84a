package udf

import (
	"regexp"
	"regexp/syntax"
	"slices"

	"github.com/maypok86/otter/v2"

	"github.com/larder-cache/larder/query/pg"
)

// A matchDetail is how much of a regular expression's match a function reveals.
type matchDetail int

const (
	needsExistence matchDetail = iota
	needsExtent
	needsGroups
)

// regexTraits describes where RE2 may choose another match than PostgreSQL does.
type regexTraits struct {
	// mixesGreediness is set if there are both greedy and lazy quantifiers, and the end is not
	// anchored. In PostgreSQL the first of them then decides the length of the whole match.
	mixesGreediness bool
	isLazy          bool
	// mirrored has the branches of each alternation reversed, and is nil if there is none. RE2
	// prefers the first branch, and PostgreSQL the longest.
	mirrored *regexp.Regexp
}

var traitsCache = otter.Must(&otter.Options[*regexp.Regexp, regexTraits]{MaximumSize: 256})

func analyzeRegex(compiled *regexp.Regexp) (traits regexTraits, err error) {
	tree, err := syntax.Parse(compiled.String(), syntax.Perl)
	if err != nil {
		return traits, err
	}
	var isGreedy, hasAlternation bool
	var visit func(node *syntax.Regexp)
	visit = func(node *syntax.Regexp) {
		switch node.Op {
		case syntax.OpAlternate:
			hasAlternation = true
			slices.Reverse(node.Sub)
		case syntax.OpStar, syntax.OpPlus, syntax.OpQuest, syntax.OpRepeat:
			if node.Flags&syntax.NonGreedy != 0 {
				traits.isLazy = true
			} else if node.Op != syntax.OpRepeat || node.Min != node.Max {
				isGreedy = true
			}
		default:
		}
		for _, child := range node.Sub {
			visit(child)
		}
	}
	visit(tree)
	isAnchored := tree.Op == syntax.OpConcat && tree.Sub[len(tree.Sub)-1].Op == syntax.OpEndText
	if traits.mixesGreediness = traits.isLazy && isGreedy && !isAnchored; !hasAlternation {
		return traits, nil
	}
	if traits.mirrored, err = regexp.Compile(tree.String()); err == nil && !traits.isLazy {
		traits.mirrored.Longest()
	}
	return traits, err
}

// checkUnambiguous returns an error if the detail of compiled's first match in subject, or of every
// match if isGlobal is set, depends on a rule in which RE2 differs from PostgreSQL.
func checkUnambiguous(compiled *regexp.Regexp, subject string, isGlobal bool, detail matchDetail) error {
	if detail == needsExistence {
		return nil
	}
	traits, ok := traitsCache.GetIfPresent(compiled)
	if !ok {
		var err error
		if traits, err = analyzeRegex(compiled); err != nil {
			return pg.Errorf(pg.NotSupported, "the regular expression is not supported: %v", err)
		}
		traitsCache.Set(compiled, traits)
	}
	if traits.mixesGreediness {
		return pg.Errorf(pg.NotSupported, "a regular expression with both greedy and non-greedy quantifiers is supported only if it ends with $")
	}
	if traits.mirrored == nil || (!traits.isLazy && (detail == needsExtent || compiled.NumSubexp() == 0)) {
		return nil
	}
	limit := 1
	if isGlobal {
		limit = -1
	}
	if !slices.EqualFunc(compiled.FindAllStringSubmatchIndex(subject, limit), traits.mirrored.FindAllStringSubmatchIndex(subject, limit), slices.Equal) {
		return pg.Errorf(pg.NotSupported, "several alternatives of a regular expression match the same text, so its groups are ambiguous; make the alternatives exclusive")
	}
	return nil
}
