// Package manual reads the code blocks of the project's Markdown pages, so that
// tests can check every config and command that users are shown.
package manual

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A Page is a Markdown file.
type Page struct {
	Name   string // path relative to the repository root
	Dir    string // directory, relative to the test's working directory
	Text   string
	Blocks []Block
}

// A Block is fenced code.
type Block struct {
	Position string // page:line
	Language string
	Text     string
	// NotRun is true if a <!-- not run: REASON --> comment precedes the block.
	NotRun bool
}

var fencedBlockPattern = regexp.MustCompile("(?ms)^(<!-- not run: [^\n]+ -->\\s*?)?^ *```(\\w*)[^\n]*\n(.*?)^ *```")

// Pages reads README.md and the pages in docs/, examples/ and deploy/. root is the repository's
// root directory.
func Pages(t testing.TB, root string) []Page {
	t.Helper()
	var pages []Page
	require.NoError(t, fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		top, _, _ := strings.Cut(name, "/")
		switch {
		case err != nil:
			return err
		case !slices.Contains([]string{".", "README.md", "docs", "examples", "deploy"}, top) && entry.IsDir():
			return fs.SkipDir
		case filepath.Ext(name) != ".md" || name == top && name != "README.md":
			return nil
		}
		text, err := os.ReadFile(filepath.Join(root, name))
		pages = append(pages, Page{name, filepath.Join(root, filepath.Dir(name)), string(text), parseBlocks(name, string(text))})
		return err
	}))
	require.NotEmpty(t, pages)
	return pages
}

func parseBlocks(page, text string) []Block {
	var found []Block
	for _, match := range fencedBlockPattern.FindAllStringSubmatchIndex(text, -1) {
		found = append(found, Block{
			Position: fmt.Sprintf("%s:%d", page, 1+strings.Count(text[:match[4]], "\n")),
			Language: text[match[4]:match[5]], Text: text[match[6]:match[7]], NotRun: match[2] >= 0,
		})
	}
	return found
}

// BlocksIn returns the page's blocks in language.
func (p Page) BlocksIn(language string) []Block {
	return slices.DeleteFunc(slices.Clone(p.Blocks), func(b Block) bool { return b.Language != language })
}

// Commands splits shell text into its commands, each on one line.
func Commands(shell string) []string {
	var commands []string
	pending := ""
	for line := range strings.Lines(strings.ReplaceAll(shell, "\\\n", " ")) {
		pending = strings.TrimSpace(pending + " " + line)
		if _, complete := splitCommand(pending); complete {
			if pending != "" && pending[0] != '#' {
				commands = append(commands, pending)
			}
			pending = ""
		}
	}
	return commands
}

// LarderArgs returns the arguments of each use of larder in a command. Nothing in
// them is expanded.
func LarderArgs(command string) [][]string {
	var uses [][]string
	simple, _ := splitCommand(command)
	for _, words := range simple {
		for len(words) > 0 && (words[0] == "sudo" || assignment.MatchString(words[0])) {
			words = words[1:]
		}
		if len(words) > 0 && words[0] == "larder" {
			uses = append(uses, words[1:])
		}
	}
	return uses
}

var (
	assignment = regexp.MustCompile(`^\w+=`)
	// A token is a comment, an operator, a word including its quoted segments, or an unclosed
	// quote.
	token  = regexp.MustCompile(`#.*|\d?[<>]+&?|[|&;()]|(?:[^\s"'|&;()<>]|"(?:[^"\\]|\\.)*"|'[^']*')+|["']`)
	quoted = regexp.MustCompile(`"((?:[^"\\]|\\.)*)"|'([^']*)'`)
)

// splitCommand returns the words of each simple command, and whether every quote is closed.
func splitCommand(command string) (simple [][]string, complete bool) {
	var words []string
	for _, word := range token.FindAllString(command, -1) {
		switch {
		case word == `"` || word == `'`:
			return nil, false
		case word[0] == '#':
		case strings.ContainsAny(word, "|&;()<>") && !quoted.MatchString(word):
			simple, words = append(simple, words), nil
		default:
			words = append(words, quoted.ReplaceAllString(word, "$1$2"))
		}
	}
	return append(simple, words), true
}
