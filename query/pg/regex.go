package pg

import (
	"regexp"
	"strings"

	"github.com/maypok86/otter/v2"
)

var regexCache = otter.Must(&otter.Options[[2]string, *regexp.Regexp]{MaximumSize: 256})

// regexEscapes maps the escapes that PostgreSQL interprets differently from RE2. Those that map to
// "" have no equivalent.
var regexEscapes = map[byte]string{
	'y': `\b`, 'Y': `\B`, 'Z': `\z`, 'b': `\x08`, 'B': `\\`, 'e': `\x1b`,
	's': `[[:space:]]`, 'S': `[^[:space:]]`, 'w': `[\pL\pN_]`, 'W': `[^\pL\pN_]`,
	'p': "", 'P': "", 'Q': "", 'z': "", 'C': "",
}

var (
	classEscapes   = map[byte]string{'s': `[:space:]`, 'w': `\pL\pN_`}
	classNames     = strings.NewReplacer("[:alpha:]", `\pL`, "[:alnum:]", `\pL\pN`, "[:upper:]", `\p{Lu}`, "[:lower:]", `\p{Ll}`)
	advancedSyntax = regexp.MustCompile(`\\[1-9mMcU]|\(\?[^:]|^\*\*\*|\[[.=]|\[:[<>]`)
	lazySyntax     = regexp.MustCompile(`(^|[^\\(])[*+?}]\?`)
)

// CompileRegex compiles pattern with flags, ignoring the flag g. The result's String is the same
// expression in RE2's syntax.
func CompileRegex(pattern, flags string) (*regexp.Regexp, error) {
	if compiled, ok := regexCache.GetIfPresent([2]string{pattern, flags}); ok {
		return compiled, nil
	}
	cacheKey := [2]string{pattern, flags}
	pattern, flags, isASCII := cutRegexMarkers(pattern, flags)
	caseFlag, lineFlag := "", "s"
	for _, flag := range flags {
		switch flag {
		case 'i':
			caseFlag = "i"
		case 'c':
			caseFlag = ""
		case 'n', 'm':
			lineFlag = "m"
		case 's':
			lineFlag = "s"
		case 'g':
		case 'b', 'e', 'p', 'q', 't', 'w', 'x':
			return nil, Errorf(NotSupported, "regular expression option %q is not supported", string(flag))
		default:
			return nil, Errorf(InvalidParameter, "invalid regular expression option %q", string(flag))
		}
	}
	rewritten, ok := rewriteRegex(pattern, lineFlag == "m")
	if !ok {
		return nil, Errorf(NotSupported, "regular expression %q uses an escape that is not supported", pattern)
	}
	if rewritten = "(?" + caseFlag + lineFlag + ")" + rewritten; isASCII {
		rewritten = restrictRegexToASCII(rewritten)
	}
	compiled, err := regexp.Compile(rewritten)
	if err != nil && advancedSyntax.MatchString(pattern) {
		return nil, Errorf(NotSupported, "regular expression %q is not supported: it has a back reference, look-around, an option or an unknown escape", pattern)
	} else if err != nil {
		return nil, Errorf(InvalidRegex, "invalid regular expression %q: %s", pattern, strings.TrimPrefix(err.Error(), "error parsing regexp: "))
	}
	if !lazySyntax.MatchString(pattern) {
		compiled.Longest()
	}
	regexCache.Set(cacheKey, compiled)
	return compiled, nil
}

func rewriteRegex(pattern string, byLine bool) (string, bool) {
	var out strings.Builder
	classStart := -1
	for i := 0; i < len(pattern); i++ {
		c := pattern[i]
		switch {
		case c == '\\' && i+1 < len(pattern):
			i++
			escape, special := regexEscapes[pattern[i]]
			switch {
			case pattern[i] == 'm' && startsWord(pattern[i+1:]), pattern[i] == 'M' && i >= 2 && startsWord(pattern[i-2:i-1]):
				escape = `\b`
			case pattern[i] == 'u' && i+4 < len(pattern):
				escape, i = `\x{`+pattern[i+1:i+5]+"}", i+4
			case classStart >= 0 && classEscapes[pattern[i]] != "":
				escape = classEscapes[pattern[i]]
			case !special || (classStart >= 0 && strings.HasPrefix(escape, "[")):
				escape = pattern[i-1 : i+1]
			case escape == "":
				return "", false
			}
			out.WriteString(escape)
		case classStart >= 0 && strings.HasPrefix(pattern[i:], "[:") && strings.Contains(pattern[i:], ":]"):
			end := i + strings.Index(pattern[i:], ":]") + 2
			out.WriteString(classNames.Replace(pattern[i:end]))
			i = end - 1
		case classStart < 0 && c == '[':
			if classStart = i + 1; strings.HasPrefix(pattern[i:], "[^") {
				classStart++
			}
			out.WriteByte(c)
		case c == ']' && classStart >= 0 && i > classStart:
			if byLine && pattern[classStart-1] == '^' && pattern[i-1] != '-' {
				out.WriteString(`\n`)
			}
			classStart = -1
			out.WriteByte(c)
		default:
			out.WriteByte(c)
		}
	}
	return out.String(), true
}

func startsWord(text string) bool {
	return strings.HasPrefix(text, `\w`) || text != "" && (text[0] == '_' || (text[0]|0x20 >= 'a' && text[0]|0x20 <= 'z') || (text[0] >= '0' && text[0] <= '9'))
}

// rewritePattern calls write for each character of a LIKE or SIMILAR TO pattern, with escaped set
// if the character follows escape.
func rewritePattern(pattern, escape string, write func(c rune, escaped bool) string) (string, error) {
	if len([]rune(escape)) > 1 {
		return "", Errorf(InvalidEscape, "invalid escape string: it must be empty or one character")
	}
	var out strings.Builder
	escaped := false
	for _, c := range pattern {
		if !escaped && string(c) == escape {
			escaped = true
			continue
		}
		out.WriteString(write(c, escaped))
		escaped = false
	}
	if escaped {
		return "", Errorf(NotSupported, "a pattern that ends with its escape character is not supported")
	}
	return out.String(), nil
}

// LikeEscape rewrites a LIKE pattern so that its escape is the backslash.
func LikeEscape(pattern, escape string) (string, error) {
	return rewritePattern(pattern, escape, func(c rune, escaped bool) string {
		if escaped || c == '\\' {
			return `\` + string(c)
		}
		return string(c)
	})
}

// SimilarToRegex rewrites a SIMILAR TO pattern as a regular expression.
func SimilarToRegex(pattern, escape string) (string, error) {
	inClass := false
	special := map[rune]string{'%': ".*", '_': ".", '(': "(?:", '.': `\.`, '^': `\^`, '$': `\$`}
	body, err := rewritePattern(pattern, escape, func(c rune, escaped bool) string {
		switch {
		case escaped || c == '\\':
			return `\` + string(c)
		case c == '[' || c == ']':
			inClass = c == '['
		case !inClass && special[c] != "":
			return special[c]
		}
		return string(c)
	})
	return "^(?:" + body + ")$", err
}
