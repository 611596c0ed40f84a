package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/larder-cache/larder/model"
)

// The limits of a definitions file.
const (
	MaxFileSize = 8 << 20
	maxDepth    = 32
	maxValues   = 1_000_000 // with every alias expanded
)

var (
	yamlMessage   = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	noBreakSpace  = regexp.MustCompile(`(?m)^ *(?:[\pL\w-]+:)?\x{A0}`)
	unknownAnchor = regexp.MustCompile(`unknown anchor '(.*)'`)

	// syntaxHints explain common syntax errors, by a pattern that matches the line.
	syntaxHints = []struct {
		line *regexp.Regexp
		hint string
	}{
		{regexp.MustCompile(`^ *\t\s*[^\s#]`), "a tab indents this line; YAML indents with spaces"},
		{regexp.MustCompile(`^[^#"']*[{\[][^"']*\$\{`), `inside { } or [ ], a value with ${NAME} needs quotes: "${NAME}"`},
		{regexp.MustCompile(`^[^#"']*(?:[:,-] +|\[)(?:\*[^\w]|\*$|@)`), "a value that starts with * or @ needs quotes"},
	}
)

// readYAML parses one document. The node is nil for an empty file. No problem quotes the text,
// which may contain a password.
func readYAML(text []byte) (*yaml.Node, *model.Problem) {
	if len(text) > MaxFileSize {
		return nil, &model.Problem{Message: fmt.Sprintf("the file is larger than %s", model.Size(MaxFileSize))}
	}
	// Text pasted from a web page has no-break spaces, which YAML does not treat as whitespace.
	if at := noBreakSpace.FindIndex(text); at != nil {
		return nil, &model.Problem{Line: 1 + bytes.Count(text[:at[0]], []byte("\n")), Message: "this line has a no-break space (U+00A0) where YAML needs a plain one"}
	}
	var root *yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return root, nil
		} else if err != nil {
			return nil, syntaxProblem(text, err)
		}
		if len(document.Content) == 0 || isNull(document.Content[0]) {
			continue
		}
		if root != nil {
			return nil, &model.Problem{Line: document.Line, Message: "a second YAML document starts here; the file holds one"}
		}
		root = document.Content[0]
		budget := maxValues
		if problem := checkLimits(root, 0, &budget); problem != nil {
			return nil, problem
		}
	}
}

func syntaxProblem(text []byte, err error) *model.Problem {
	match := yamlMessage.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(match[1])
	lines := strings.Split(strings.ReplaceAll(string(text), "\r\n", "\n"), "\n")
	if anchor := unknownAnchor.FindStringSubmatch(match[2]); anchor != nil {
		before, _, _ := bytes.Cut(text, []byte("*"+anchor[1]))
		return &model.Problem{
			Line:    1 + bytes.Count(before, []byte("\n")),
			Message: "no anchor has the name after *; if that is a value, put it in quotes",
		}
	}
	if strings.Contains(match[2], "UTF-") || strings.Contains(match[2], "control characters") {
		return &model.Problem{Line: findFirstInvalidLine(lines), Message: "this is not UTF-8 text; save the file as UTF-8"}
	}
	// The parser reports the line of the error, the previous line, or the start of its block.
	for i := max(0, line-1); i < len(lines); i++ {
		for _, candidate := range syntaxHints {
			if candidate.line.MatchString(lines[i]) {
				return &model.Problem{Line: i + 1, Message: candidate.hint}
			}
		}
	}
	return &model.Problem{Line: max(1, line), Message: "not valid YAML here or just below: " + match[2]}
}

func findFirstInvalidLine(lines []string) int {
	unreadable := func(r rune) bool { return r == '\uFFFD' || (r < ' ' && r != '\t' && r != '\r') }
	for i, line := range lines {
		if strings.ContainsFunc(line, unreadable) {
			return i + 1
		}
	}
	return 0
}

// checkLimits enforces maxDepth and the value budget. It follows aliases, so it also rejects a
// recursive one.
func checkLimits(n *yaml.Node, depth int, budget *int) *model.Problem {
	*budget -= 1 + len(n.Value)/64
	switch {
	case depth > maxDepth:
		return &model.Problem{Line: n.Line, Message: fmt.Sprintf("values are nested more than %d deep", maxDepth)}
	case *budget < 0:
		return &model.Problem{Line: n.Line, Message: fmt.Sprintf("with its aliases expanded, the file has more than %d values", maxValues)}
	case n.Alias != nil:
		return checkLimits(n.Alias, depth+1, budget)
	}
	for _, child := range n.Content {
		if problem := checkLimits(child, depth+1, budget); problem != nil {
			return problem
		}
	}
	return nil
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

func unalias(n *yaml.Node) *yaml.Node {
	for n.Alias != nil {
		n = n.Alias
	}
	return n
}

// An entry is a key of a YAML mapping, with its value.
type entry struct{ key, value *yaml.Node }

// entries lists a mapping's own entries, and then those that it merges in with <<.
func (d *decoder) entries(path string, n *yaml.Node) []entry {
	var own, merged []entry
	lines := map[string]int{}
	for i := 0; i+1 < len(n.Content); i += 2 {
		key, value := unalias(n.Content[i]), unalias(n.Content[i+1])
		switch {
		case key.Kind != yaml.ScalarNode:
			d.report(key, path, "a key must be a name")
		case key.ShortTag() == "!!merge":
			for _, other := range asList(value) {
				if other = unalias(other); other.Kind != yaml.MappingNode {
					d.report(key, path, "<< takes keys with values, or a list of such")
					continue
				}
				merged = append(merged, d.entries(path, other)...)
			}
		case lines[key.Value] > 0:
			d.report(key, model.JoinPath(path, key.Value), "is written twice; the first is on line %d", lines[key.Value])
		default:
			lines[key.Value] = max(1, key.Line)
			own = append(own, entry{key, value})
		}
	}
	for _, e := range merged {
		if lines[e.key.Value] == 0 {
			lines[e.key.Value] = max(1, e.key.Line)
			own = append(own, e)
		}
	}
	return own
}

// asList treats a single value as a one-element list.
func asList(n *yaml.Node) []*yaml.Node {
	if n.Kind == yaml.SequenceNode {
		return n.Content
	}
	return []*yaml.Node{n}
}
