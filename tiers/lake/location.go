package lake

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strings"

	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/internal/objects/cloud"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers/lake/format"
)

const maxPlainNameLength = 64

var (
	plainNamePattern       = regexp.MustCompile(`^[a-z0-9]+(_[a-z0-9]+)*$`)
	nonAlphanumericPattern = regexp.MustCompile(`[^a-z0-9]+`)
	// partNamePattern matches the files of part writers, finished or not.
	partNamePattern = regexp.MustCompile(`^` + format.DataDirectory + `/([0-9a-f-]{36}\.parquet|\.[A-Z0-9]+\.tmp)$`)
)

// directoryNameOf returns a table name for dataset that is valid in any file system and catalog. A
// name that does not match plainNamePattern gets a hash after two underscores, which no plain name
// has.
func directoryNameOf(dataset string) string {
	if len(dataset) <= maxPlainNameLength && plainNamePattern.MatchString(dataset) {
		return dataset
	}
	readable := nonAlphanumericPattern.ReplaceAllString(strings.ToLower(dataset), "_")
	readable = strings.Trim(readable[:min(len(readable), maxPlainNameLength)], "_")
	return cmp.Or(readable, "table") + "__" + shortHash(dataset)
}

func shortHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}

func (t *Tier) locateDataset(dataset string) format.Location {
	return t.locateDirectory(directoryNameOf(dataset))
}

func (t *Tier) locateDirectory(name string) format.Location {
	dir := objects.Join(t.config.Root, t.formatDirectory, name)
	return format.Location{Name: name, Dir: dir, PublicPath: cloud.PublicURL(dir)}
}

func partsOf(loc format.Location, files []format.File) []parts.Part {
	list := make([]parts.Part, len(files))
	for i, file := range files {
		list[i] = parts.Part{Path: objects.Join(loc.Dir, file.Name), Rows: file.Rows, Bytes: file.Bytes}
	}
	return list
}

func namesOf(files []format.File) []string {
	names := make([]string, len(files))
	for i, file := range files {
		names[i] = file.Name
	}
	return names
}

func setOf(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}
