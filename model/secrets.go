package model

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Secrets maps the NAME of each ${secret:NAME} placeholder to its password.
type Secrets map[string]string

const secretPrefix = "secret:"

var (
	referencePattern = regexp.MustCompile(`\$\{((?:` + secretPrefix + `)?[A-Za-z_][A-Za-z0-9_]*)\}`)
	// afterUser is all that follows a URL's user: hosts, a path and parameters.
	afterUser     = regexp.MustCompile(`^(?:(?:\[[^\]@]*\]|[^:/?@]*)(?::(?:\d+|\$\{\w+\}))?,?)+(?:/[^?@]*)?(?:\?[\w.-]+=.*)?$`)
	secretSetting = regexp.MustCompile(`(?i)[?&; ][\w.-]*(?:password|passwd|pwd|passphrase|secret|token|credentials?|authorization|sig|` +
		`(?:secret|access|account|api|private)[_-]?key(?:_base64)?)=([^&]*)`)
	// Spark URLs and some JDBC URLs separate settings with semicolons, which SQL Server quotes in
	// braces.
	secretToSemicolon = regexp.MustCompile(strings.Replace(secretSetting.String(), "[^&]*", `\{(?:[^}]|\}\})*\}[^;]*|[^;]*`, 1))
	// These settings affect how to connect, not which data is read.
	connectionSetting     = regexp.MustCompile(`(?i)^(ssl\w*|connect_timeout|application_name|passfile)=`)
	passwordEscapePattern = regexp.MustCompile(`%[0-9A-Fa-f]{2}|[^A-Za-z0-9._~-]`)
)

// A span is a byte range of a string.
type span struct{ from, to int }

// findPasswords returns the spans of a URL's passwords, in order. It does not use net/url, which
// rejects ${NAME} and the unescaped passwords that users write.
func findPasswords(address string) []span {
	var found []span
	rest := 0
	if userinfo, ok := findUserinfoPassword(address); ok {
		found, rest = append(found, userinfo), userinfo.to
	}
	setting := secretSetting
	if scheme := Scheme(address); scheme == SchemeSpark || scheme == SchemeJDBC && !strings.Contains(address, "?") {
		setting = secretToSemicolon
	}
	for _, match := range setting.FindAllStringSubmatchIndex(address[rest:], -1) {
		found = append(found, span{rest + match[2], rest + match[3]})
	}
	return found
}

func findUserinfoPassword(address string) (span, bool) {
	_, rest, ok := strings.Cut(address, "://")
	if !ok {
		return span{}, false
	}
	start := len(address) - len(rest)
	// An @ may also be in the password or in a parameter.
	at := -1
	for strings.Contains(rest[at+1:], "@") && (len(rest)-at > maxURLLength || !afterUser.MatchString(rest[at+1:])) {
		at += 1 + strings.IndexByte(rest[at+1:], '@')
	}
	colon := strings.IndexByte(rest, ':')
	if colon < 0 || colon > at || strings.Contains(rest[:colon], "/") {
		return span{}, false
	}
	return span{start + colon + 1, start + at}, true
}

// Extract moves the literal passwords of address into s and returns the URL with references to
// them. Their names depend on owner and on the rest of the URL, so a password is never sent to a
// host other than the one that it was written for.
func (s Secrets) Extract(owner, address string) string {
	for i, at := range slices.Backward(findPasswords(address)) {
		literal := address[at.from:at.to]
		if literal == "" || referencePattern.FindString(literal) == literal {
			continue
		}
		name := fmt.Sprintf("p%s_%d", computeDigest(owner, canonicalizeURL(address)), i)
		s[name] = literal
		address = address[:at.from] + "${" + secretPrefix + name + "}" + address[at.to:]
	}
	return address
}

// Expand replaces each ${NAME} in address with its value from lookup, and restores extracted
// passwords. Characters that would terminate a password early are escaped.
func (s Secrets) Expand(address string, lookup func(name string) (string, bool)) (string, error) {
	var expanded strings.Builder
	offset := 0
	for _, at := range append(findPasswords(address), span{len(address), len(address)}) {
		before, err := s.substitute(address[offset:at.from], lookup)
		if err != nil {
			return "", err
		}
		password, err := s.substitute(address[at.from:at.to], lookup)
		if err != nil {
			return "", err
		}
		expanded.WriteString(before + passwordEscapePattern.ReplaceAllStringFunc(password, escape))
		offset = at.to
	}
	return expanded.String(), nil
}

func escape(character string) string {
	if len(character) == 3 && character[0] == '%' {
		return character
	}
	return strings.ReplaceAll(url.QueryEscape(character), "+", "%20")
}

func (s Secrets) substitute(text string, lookup func(string) (string, bool)) (string, error) {
	var missing error
	text = referencePattern.ReplaceAllStringFunc(text, func(placeholder string) string {
		name := placeholder[2 : len(placeholder)-1]
		if secretName, isSecret := strings.CutPrefix(name, secretPrefix); isSecret {
			literal, ok := s[secretName]
			if !ok {
				missing = errMissingPassword
				return ""
			}
			value, err := Secrets(nil).substitute(literal, lookup)
			if err != nil {
				missing = err
			}
			return value
		}
		value, ok := lookup(name)
		if !ok {
			missing = fmt.Errorf("%s is not set; set it in the environment of the larder that connects", name)
		}
		return value
	})
	return text, missing
}

var errMissingPassword = errors.New("its password is not in this data directory; apply the file again, or replace it with ${NAME}")

// SecretNames lists the extracted passwords that text refers to.
func SecretNames(text string) []string {
	var names []string
	for _, match := range referencePattern.FindAllStringSubmatch(text, -1) {
		if name, ok := strings.CutPrefix(match[1], secretPrefix); ok {
			names = append(names, name)
		}
	}
	return names
}

// Redact replaces a URL's passwords with xxxxx.
func Redact(address string) string {
	for _, at := range slices.Backward(findPasswords(address)) {
		address = address[:at.from] + "xxxxx" + address[at.to:]
	}
	return address
}

// IsSameData reports whether two URLs differ at most in passwords and connection settings.
func IsSameData(a, b string) bool { return canonicalizeURL(a) == canonicalizeURL(b) }

// IdentityDigest hashes the parts of a URL that determine which rows it reads, excluding secrets.
func IdentityDigest(address string) string { return computeDigest(canonicalizeURL(address)) }

// canonicalizeURL removes the parts of a URL that cannot change which rows it reads.
func canonicalizeURL(address string) string {
	if at, ok := findUserinfoPassword(address); ok {
		address = address[:at.from-1] + address[at.to:]
	}
	base, query, _ := strings.Cut(address, "?")
	settings := slices.DeleteFunc(strings.Split(query, "&"), func(setting string) bool {
		return setting == "" || connectionSetting.MatchString(setting) || secretSetting.MatchString("&"+setting)
	})
	slices.Sort(settings)
	return Redact(base) + "?" + strings.Join(settings, "&")
}
