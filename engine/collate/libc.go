package collate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/larder-cache/larder/parts"
)

var (
	libcLocalePattern = regexp.MustCompile(`^([a-z]{2,3}_[A-Z]{2})(?:\.[A-Za-z0-9-]+)?(@[a-z]+)?$`)
	// untailoredLocalePattern matches the locales that use glibc's ISO 14651 table unchanged.
	untailoredLocalePattern = regexp.MustCompile(`^(en_(AG|AU|BW|DK|GB|HK|IE|IL|IN|NG|NZ|PH|SC|SG|US|ZA|ZM|ZW)|de_..|fr_(BE|CH|FR|LU)|it_..|nl_..|pt_..|` +
		`el_..|ru_..|af_ZA|eu_ES|ga_IE|he_IL|hi_IN|id_ID|ms_MY|zh_(HK|SG|TW))\b`)
)

// embeddedGlibcTables are the ISO 14651 tables of glibc since 2.28, and of the earlier releases.
var embeddedGlibcTables = []string{embeddedGlibcPrefix + "2.28", embeddedGlibcPrefix + "2.17"}

func isByteOrderLocale(locale string) bool {
	return locale == "C" || locale == "POSIX" || strings.HasPrefix(locale, "C.")
}

var verifiedTables sync.Map // table name by [locale, probe digest]

// findLibcTable returns the name of the table that sorts the probes as the source did.
func findLibcTable(c parts.Collation) (string, error) {
	if isByteOrderLocale(c.Locale) {
		return byteOrder, nil
	}
	key := [2]string{c.Locale, c.ProbeDigest}
	if name, ok := verifiedTables.Load(key); ok {
		return name.(string), nil
	}
	if matchesProbes(strings.Compare, c.ProbeDigest) { // musl ignores the locale
		verifiedTables.Store(key, byteOrder)
		return byteOrder, nil
	}
	match := libcLocalePattern.FindStringSubmatch(c.Locale)
	if match == nil {
		return "", fmt.Errorf("%q is not a locale of glibc", c.Locale)
	}
	candidates := []string{hostLocalePrefix + match[1] + match[2]}
	if untailoredLocalePattern.MatchString(c.Locale) {
		candidates = embeddedGlibcTables
	}
	for _, name := range candidates {
		table, err := loadTable(name)
		if err != nil {
			return "", err
		}
		compare := func(a, b string) int { return bytes.Compare(table.appendKey(nil, a), table.appendKey(nil, b)) }
		if c.ProbeDigest == "" || matchesProbes(compare, c.ProbeDigest) {
			verifiedTables.Store(key, name)
			return name, nil
		}
	}
	return "", fmt.Errorf("the source's C library sorts %s differently from larder's tables", c.Locale)
}

func matchesProbes(compare func(a, b string) int, digest string) bool {
	return slices.ContainsFunc([]bool{false, true}, func(asciiOnly bool) bool {
		return parts.DigestProbes(slices.SortedFunc(slices.Values(parts.CollationProbes(asciiOnly)), compare)) == digest
	})
}

func loadGlibcTable(name string) (weightTable, error) {
	read := readEmbeddedTable
	name, isHostLocale := strings.CutPrefix(name, hostLocalePrefix)
	if isHostLocale {
		read = readHostLocale
	}
	file, err := read(name)
	if err != nil {
		return nil, err
	}
	return parseGlibcTable(file)
}

const localedefTimeout = time.Minute

// readHostLocale returns the LC_COLLATE file of a locale such as sv_SE. It compiles the locale's
// source if the host has no compiled copy.
func readHostLocale(locale string) ([]byte, error) {
	match := libcLocalePattern.FindStringSubmatch(locale)
	if match == nil {
		return nil, errors.New("invalid locale name")
	}
	if file, err := os.ReadFile("/usr/lib/locale/" + match[1] + ".utf8" + match[2] + "/LC_COLLATE"); err == nil {
		return file, nil
	}
	if _, err := os.Stat("/usr/share/i18n/locales/" + locale); err != nil {
		return nil, fmt.Errorf("larder's host has no locale %s (install the package locales, or glibc-langpack-%s)", locale, locale[:strings.Index(locale, "_")])
	}
	outputDirectory, err := os.MkdirTemp("", "larder-locale-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(outputDirectory) }()
	ctx, cancel := context.WithTimeout(context.Background(), localedefTimeout)
	defer cancel()
	if output, err := exec.CommandContext(ctx, "localedef", "-i", locale, "-f", "UTF-8", outputDirectory).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("localedef -i %s: %w: %.200s", locale, err, output)
	}
	return os.ReadFile(filepath.Join(outputDirectory, "LC_COLLATE"))
}
