package udf

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/larder-cache/larder/query/pg"
)

var regexFunctions = []*function{
	boolUDF("regexp_like", func(a args) (bool, error) {
		if strings.Contains(a.text(2), "g") {
			return false, errGlobalFlag
		}
		matches, err := findMatches(a.text(0), a.text(1), a.text(2), needsExistence)
		return len(matches) > 0, err
	}),
	listUDF("regexp_match", func(a args) ([]*string, error) {
		if strings.Contains(a.text(2), "g") {
			return nil, errGlobalFlag
		}
		matches, err := findMatches(a.text(0), a.text(1), a.text(2), needsGroups)
		if len(matches) == 0 {
			return nil, err
		}
		return captureGroups(a.text(0), matches[0]), nil
	}),
	listUDF("regexp_matches", func(a args) ([]*string, error) {
		matches, err := findMatches(a.text(0), a.text(1), a.text(2), needsGroups)
		arrays := make([]string, len(matches))
		for i, match := range matches {
			arrays[i] = pg.FormatArray(captureGroups(a.text(0), match))
		}
		return toPointers(arrays), err
	}),
	listUDF("regexp_split", func(a args) ([]*string, error) {
		if strings.Contains(a.text(2), "g") {
			return nil, errGlobalFlag
		}
		subject, start := a.text(0), 0
		matches, err := findMatches(subject, a.text(1), a.text(2)+"g", needsExtent)
		var pieces []string
		for _, match := range matches {
			if match[0] < len(subject) && match[1] > start {
				pieces, start = append(pieces, subject[start:match[0]]), match[1]
			}
		}
		return toPointers(append(pieces, subject[start:])), err
	}),
	textUDF("regexp_replace", replaceRegex),
}

var errGlobalFlag = pg.Errorf(pg.InvalidParameter, `this function does not support the option "g"; use regexp_matches`)

func findMatches(subject, pattern, flags string, detail matchDetail) ([][]int, error) {
	compiled, err := pg.CompileRegex(pattern, flags)
	if err == nil {
		err = checkUnambiguous(compiled, subject, strings.Contains(flags, "g"), detail)
	}
	switch {
	case err != nil:
		return nil, err
	case !strings.Contains(flags, "g"):
		return compiled.FindAllStringSubmatchIndex(subject, 1), nil
	}
	var matches [][]int
	all := compiled.FindAllStringSubmatchIndex(subject, -1)
	for i, match := range all {
		matches = append(matches, match)
		// Unlike Go, PostgreSQL also finds an empty match right after another.
		followed := i+1 < len(all) && all[i+1][0] == match[1]
		if match[1] > match[0] && !followed && !strings.ContainsAny(pattern, "^$") {
			if empty := compiled.FindStringSubmatchIndex(""); empty != nil {
				for j := range empty {
					empty[j] += match[1] * (empty[j] + 1) // an unmatched group stays -1
				}
				matches = append(matches, empty)
			}
		}
	}
	return matches, nil
}

// captureGroups returns the groups of match, or the whole match if there are none.
func captureGroups(subject string, match []int) []*string {
	if len(match) > 2 {
		match = match[2:]
	}
	found := make([]*string, len(match)/2)
	for i := range found {
		if match[2*i] >= 0 {
			found[i] = new(subject[match[2*i]:match[2*i+1]])
		}
	}
	return found
}

var (
	replacementEscape = regexp.MustCompile(`\\[1-9&\\]`)
	groupReference    = regexp.MustCompile(`\\[1-9]`)
)

func replaceRegex(a args) (string, error) {
	subject, replacement, start := a.text(0), a.text(2), 0
	detail := needsExtent
	if groupReference.MatchString(replacement) {
		detail = needsGroups
	}
	matches, err := findMatches(subject, a.text(1), a.text(3), detail)
	if err != nil {
		return "", err
	}
	escapes := replacementEscape.FindAllStringIndex(replacement, -1)
	var out strings.Builder
	for _, match := range matches {
		out.WriteString(subject[start:match[0]])
		start = match[1]
		copied := 0
		for _, escape := range escapes {
			out.WriteString(replacement[copied:escape[0]])
			copied = escape[1]
			name := replacement[copied-1 : copied]
			if group, _ := strconv.Atoi(name); name == `\` { // \& is group 0
				out.WriteString(name)
			} else if 2*group < len(match) && match[2*group] >= 0 {
				out.WriteString(subject[match[2*group]:match[2*group+1]])
			}
			if err := checkGrowth("regexp_replace", out.Len()-start); err != nil {
				return "", err
			}
		}
		out.WriteString(replacement[copied:])
		if err := checkGrowth("regexp_replace", out.Len()-start); err != nil {
			return "", err
		}
	}
	return out.String() + subject[start:], nil
}
