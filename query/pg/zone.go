package pg

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // zones must mean the same on every machine
)

var zoneCache sync.Map

// LoadZone loads a time zone by its IANA name, in any common capitalization.
func LoadZone(name string) (*time.Location, error) {
	switch strings.ToLower(name) {
	case "", "utc", "gmt", "z", "zulu", "etc/utc", "etc/gmt":
		return time.UTC, nil
	}
	if cached, ok := zoneCache.Load(name); ok {
		return cached.(*time.Location), nil
	}
	if hours := posixZone.FindStringSubmatch(name); hours != nil && hours[1]+hours[3] != "" {
		return LoadZone("Etc/GMT" + hours[2][:1] + strconv.Itoa(atoi(hours[2][1:])))
	}
	titled := wordStart.ReplaceAllStringFunc(strings.ToLower(name), strings.ToUpper)
	for _, spelling := range []string{name, titled, strings.ToUpper(name)} {
		if zone, err := time.LoadLocation(spelling); err == nil && zone != time.Local {
			zoneCache.Store(name, zone)
			return zone, nil
		}
	}
	return nil, Errorf(InvalidParameter, "time zone %q not recognized; use a name such as Europe/Paris", name)
}

var (
	wordStart = regexp.MustCompile(`(^|[/_-])[a-z]`)
	// posixZone counts whole hours west of Greenwich, as the zones named Etc/GMT do.
	posixZone = regexp.MustCompile(`^(?i:(utc|gmt))?([+-]\d\d?)(:00)?$`)
)

// abbreviations maps each time zone abbreviation to its fixed offset, in hours west of Greenwich.
var abbreviations = map[string]int{
	"wet": 0, "bst": -1, "cet": -1, "met": -1, "cest": -2, "eet": -2, "eest": -3, "jst": -9,
	"edt": 4, "est": 5, "cdt": 5, "cst": 6, "mdt": 6, "mst": 7, "pdt": 7, "pst": 8,
}

// LoadZoneOrAbbreviation is LoadZone for a name in a timestamp or after AT TIME ZONE. There an
// abbreviation has no daylight saving time, even if a zone of that name does.
func LoadZoneOrAbbreviation(name string) (*time.Location, error) {
	if hours, ok := abbreviations[strings.ToLower(name)]; ok {
		name = fmt.Sprintf("Etc/GMT%+d", hours)
	}
	zone, err := LoadZone(name)
	switch {
	case name == "":
		return nil, Errorf(InvalidParameter, `time zone "" not recognized`)
	case err != nil && possibleZone.MatchString(name):
		return nil, Errorf(NotSupported, "time zone %q is invalid or not supported; use a name such as Europe/Paris", name)
	}
	return zone, err
}

// possibleZone matches the offsets and abbreviations that PostgreSQL may accept.
var possibleZone = regexp.MustCompile(`\d|(?i)^[a-z]{2,5}t$|^msk$`)

// LocalToInstant converts the local time in zone to microseconds since 1970 UTC. As in PostgreSQL,
// a skipped time uses the offset before the transition, and a repeated time uses the offset after
// it.
func LocalToInstant(local int64, zone *time.Location) int64 {
	offsetAt := func(micros int64) int64 {
		_, offset := time.UnixMicro(micros).In(zone).Zone()
		return int64(offset) * Second
	}
	before, after := offsetAt(local-Day), offsetAt(local+Day)
	if offsetAt(local-after) == after {
		return local - after
	}
	return local - before
}
