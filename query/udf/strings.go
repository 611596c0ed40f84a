package udf

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	ast "github.com/pganalyze/pg_query_go/v6"

	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/query/pg"
)

var stringFunctions = []*function{
	textUDF("initcap", func(a args) (string, error) {
		inWord := false
		return strings.Map(func(c rune) rune {
			first := !inWord
			if inWord = unicode.IsLetter(c) || unicode.IsDigit(c); first {
				return unicode.ToUpper(c)
			}
			return unicode.ToLower(c)
		}, a.text(0)), nil
	}),
	textUDF("reverse", func(a args) (string, error) {
		characters := []rune(a.text(0))
		slices.Reverse(characters)
		return string(characters), nil
	}),
	textUDF("join", func(a args) (string, error) {
		var texts []string
		for _, element := range a.texts(0) {
			if element != nil {
				texts = append(texts, *element)
			}
		}
		const freeSeparatorBytes = 16 // no more than an element itself takes
		if err := checkGrowth("array_to_string", (len(texts)-1)*(len(a.text(1))-freeSeparatorBytes)); err != nil {
			return "", err
		}
		return strings.Join(texts, a.text(1)), nil
	}),
	textUDF("quote_ident", func(a args) (string, error) { return quoteName(a.text(0)), nil }),
	textUDF("quote_literal", func(a args) (string, error) { return quoteLiteral(a.text(0)), nil }),
	textUDF("format", formatString),
	textUDF("encode", encode),
	textUDF("decode", decode),
	textUDF("like_escape", func(a args) (string, error) { return pg.LikeEscape(a.text(0), a.text(1)) }),
	textUDF("similar", func(a args) (string, error) { return pg.SimilarToRegex(a.text(0), a.text(1)) }),
}

var plainName = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)

func quoteName(name string) string {
	if plainName.MatchString(name) {
		if scanned, err := ast.Scan(name); err == nil && scanned.Tokens[0].KeywordKind <= ast.KeywordKind_UNRESERVED_KEYWORD {
			return name
		}
	}
	return sqltext.Name(name)
}

func quoteLiteral(text string) string {
	if strings.Contains(text, `\`) {
		return "E" + sqltext.String(strings.ReplaceAll(text, `\`, `\\`))
	}
	return sqltext.String(text)
}

var formatField = regexp.MustCompile(`(?s)%(?:(\d{1,3})\$)?(-?\d{0,4})(.?)`)

func formatString(a args) (_ string, err error) {
	values, next := a.texts(1), 0
	addedBytes := 0
	for _, value := range values {
		if value != nil {
			addedBytes -= 2 * len(*value) // quoting may double it
		}
	}
	return formatField.ReplaceAllStringFunc(a.text(0), func(field string) string {
		if field == "%%" || err != nil {
			return "%"
		}
		match := formatField.FindStringSubmatch(field)
		if position, parseErr := strconv.Atoi(match[1]); parseErr == nil {
			next = position - 1
		}
		if next < 0 || next >= len(values) {
			err = pg.Errorf(pg.InvalidParameter, "too few arguments for format()")
			return ""
		}
		value, printed := values[next], ""
		switch next++; {
		case match[3] == "s" && value == nil:
		case match[3] == "s":
			printed = *value
		case match[3] == "L" && value == nil:
			printed = "NULL"
		case match[3] == "L":
			printed = quoteLiteral(*value)
		case match[3] == "I" && value != nil:
			printed = quoteName(*value)
		case strings.ContainsAny(match[3], "*0123456789-"):
			err = pg.Errorf(pg.NotSupported, "format() supports only a constant width of up to 4 digits, not %q", field)
		default:
			err = pg.Errorf(pg.InvalidParameter, "format() cannot fill in %q", field)
		}
		width, _ := strconv.Atoi(match[2])
		addedBytes += max(len(printed), width, -width)
		if err = cmp.Or(err, checkGrowth("format", addedBytes)); err != nil {
			return ""
		}
		return fmt.Sprintf("%*s", width, printed)
	}), err
}

var base64Line = regexp.MustCompile(`.{76}`)

// encode takes, and decode returns, bytes as hexadecimal digits.
func encode(a args) (string, error) {
	value, err := hex.DecodeString(a.text(0))
	switch strings.ToLower(a.text(1)) {
	case "hex":
		return hex.EncodeToString(value), err
	case "base64":
		encoded := base64.StdEncoding.EncodeToString(value)
		lines := base64Line.ReplaceAllString(encoded, "$0\n")
		if strings.HasSuffix(encoded, "=") {
			lines = strings.TrimSuffix(lines, "\n")
		}
		return lines, err
	case "escape":
		var out []byte
		for _, c := range value {
			if c == 0 || c >= 0x80 {
				out = fmt.Appendf(out, `\%03o`, c)
			} else if out = append(out, c); c == '\\' {
				out = append(out, c)
			}
		}
		return string(out), err
	}
	return "", pg.Errorf(pg.InvalidParameter, "unrecognized encoding: %q", a.text(1))
}

func decode(a args) (string, error) {
	written := a.text(0)
	switch strings.ToLower(a.text(1)) {
	case "hex":
		written = `\x` + written
	case "escape":
		if strings.HasPrefix(written, `\x`) {
			return "", pg.Errorf(pg.InvalidText, "invalid input syntax for type bytea: %q", written)
		}
	case "base64":
		value, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(written), ""))
		if err != nil {
			return "", pg.Errorf(pg.InvalidParameter, "invalid base64 sequence")
		}
		return hex.EncodeToString(value), nil
	default:
		return "", pg.Errorf(pg.InvalidParameter, "unrecognized encoding: %q", a.text(1))
	}
	printed, err := pg.Input(written, pg.Type{Kind: pg.Bytea}, nil)
	return strings.TrimPrefix(printed, `\x`), err
}
