package collate

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
)

// icuSettings lists the values of each keyword of a language tag that DuckDB implements.
var icuSettings = map[string][]string{
	"ks": {"level1", "level2", "level3", "level4"},
	"ka": {"noignore", "shifted"},
	"kf": {"upper", "lower", "false"},
	"kb": {"true", "false"},
	"kc": {"true", "false"},
	"kk": {"true", "false"},
}

// legacyICUNames maps the keywords and values of the syntax en@colStrength=primary to those of a
// language tag.
var legacyICUNames = map[string]string{
	"colstrength": "ks", "colalternate": "ka", "colcasefirst": "kf", "colbackwards": "kb", "colcaselevel": "kc", "colnormalization": "kk",
	"primary": "level1", "secondary": "level2", "tertiary": "level3", "quaternary": "level4",
	"non-ignorable": "noignore", "yes": "true", "no": "false",
}

// icuScriptLocales maps a language and script to the locale with the same rules, because DuckDB
// ignores scripts.
var icuScriptLocales = map[string]string{"sr-latn": "hr", "bs-cyrl": "sr", "zh-hant": "zh-tw", "zh-hans": "zh", "yue-hant": "zh-tw", "yue-hans": "zh"}

var icuLocalePattern = regexp.MustCompile(`^([a-z]{2,3}(?:-[a-z]{4})?)(?:-[a-z]{2}|-[0-9]{3})?$`)

func icuKeySQL(c parts.Collation, text string) (string, error) {
	tag, err := normalizeICULocale(c.Locale)
	if err != nil {
		return "", err
	}
	keySQL := func(text string) string { return "icu_sort_key(" + text + ", " + sqltext.String(tag) + ")" }
	switch {
	case c.Nondeterministic:
		return keySQL(text), nil
	case strings.ContainsAny(text, "(\x00"):
		return "list_transform([" + text + "], lambda collated: " + appendTieBreaker(keySQL("collated"), "collated") + ")[1]", nil // evaluates text once
	}
	return appendTieBreaker(keySQL(text), text), nil
}

// appendTieBreaker relies on a space sorting before the hexadecimal digits of key.
func appendTieBreaker(key, text string) string { return "(" + key + " || ' ' || " + text + ")" }

// normalizeICULocale converts an ICU locale to a language tag that DuckDB interprets as ICU does.
func normalizeICULocale(locale string) (string, error) {
	if strings.HasSuffix(locale, "@rules") {
		return "", errors.New("it has custom ICU rules")
	}
	base, legacySettings, _ := strings.Cut(strings.ToLower(locale), "@")
	base, _, _ = strings.Cut(base, ".")
	base, extension, _ := strings.Cut(strings.ReplaceAll(base, "_", "-"), "-u-")
	if base == "" || base == "root" {
		base = "und"
	}
	match := icuLocalePattern.FindStringSubmatch(base)
	if match == nil {
		return "", fmt.Errorf("the ICU locale %q is not supported", locale)
	}
	if equivalent, ok := icuScriptLocales[match[1]]; ok {
		base = equivalent
	}
	words := strings.FieldsFunc(extension, func(c rune) bool { return c == '-' })
	for _, word := range strings.FieldsFunc(legacySettings, func(c rune) bool { return c == '=' || c == ';' }) {
		if name, ok := legacyICUNames[word]; ok {
			word = name
		}
		words = append(words, word)
	}
	separator := "-u-"
	for len(words) > 0 {
		keyword, value := words[0], "true"
		if words = words[1:]; len(words) > 0 && len(words[0]) > 2 {
			value, words = words[0], words[1:]
		}
		if !slices.Contains(icuSettings[keyword], value) {
			return "", fmt.Errorf("the ICU setting %s-%s is not supported", keyword, value)
		}
		base, separator = base+separator+keyword+"-"+value, "-"
	}
	return base, nil
}
