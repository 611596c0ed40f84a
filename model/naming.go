package model

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

var invalidNameCharacters = regexp.MustCompile(`[^\pL\pN_]+`)

// NormalizeName converts text to a lower-case name of only letters, digits and _.
func NormalizeName(text string) string {
	return strings.Trim(invalidNameCharacters.ReplaceAllString(strings.ToLower(text), "_"), "_")
}

// DeriveSourceName derives a source name from the database, file or directory in address.
func DeriveSourceName(address string) string {
	location, _, _ := strings.Cut(Redact(address), "?")
	stem, _, _ := strings.Cut(path.Base(strings.TrimPrefix(location, SchemeSQLite+":")), ".")
	if name := NormalizeName(stem); CheckSourceName(name) == nil && !strings.ContainsAny(stem, "@;=") {
		return name
	}
	return "source"
}

var invalidVariableCharacters = regexp.MustCompile(`[^A-Z0-9_]`)

// ReplacePasswordsWithVariables replaces each literal password in address with ${SOURCE_PASSWORD},
// numbered from the second on, and also returns the variable names.
func ReplacePasswordsWithVariables(source, address string) (string, []string) {
	literals := slices.DeleteFunc(findPasswords(address), func(at span) bool {
		text := address[at.from:at.to]
		return referencePattern.FindString(text) == text
	})
	names := make([]string, len(literals))
	for i, at := range slices.Backward(literals) {
		if names[i] = invalidVariableCharacters.ReplaceAllString(strings.ToUpper(source), "_") + "_PASSWORD"; i > 0 {
			names[i] += fmt.Sprint("_", i+1)
		}
		address = address[:at.from] + "${" + names[i] + "}" + address[at.to:]
	}
	return address, names
}
