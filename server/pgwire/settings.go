package pgwire

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/larder-cache/larder/internal/suggest"
	"github.com/larder-cache/larder/query/pg"
)

// A setting is a configuration parameter that SHOW supports.
type setting struct {
	name, initial string
	// parse validates a value and returns its canonical form. If parse is nil, the setting is
	// read-only.
	parse func(value string) (string, bool)
	// expected describes the values that parse accepts.
	expected string
}

const maxSettingSize = 4096

var settings = func() map[string]setting {
	singleValueSetting := func(name, value string, spellings ...string) setting {
		return setting{name, value, func(input string) (string, bool) {
			return value, strings.EqualFold(input, value) || slices.Contains(spellings, strings.ToLower(input))
		}, value}
	}
	list := []setting{
		{"TimeZone", "UTC", parseTimeZone, "a name such as Europe/Paris"},
		{"statement_timeout", "0", normalizeTimeout, "milliseconds, or a time such as 30s"},
		{"search_path", `"$user", public`, parseSearchPath, "public; name a source's table as source.table"},
		{"client_encoding", "UTF8", parseEncoding, "UTF8"},
		{"larder.live", "off", parseOnOff, "on or off"},
		{"larder.result_cache", "on", parseOnOff, "on or off"},
		{"larder.projections", "on", parseOnOff, "on or off"},
		singleValueSetting("DateStyle", "ISO, MDY", "iso", "iso,mdy", "mdy", "iso, us", "iso, ymd"),
		singleValueSetting("IntervalStyle", "postgres"), singleValueSetting("bytea_output", "hex"), singleValueSetting("role", "none"),
		singleValueSetting("standard_conforming_strings", "on", "true"),
		singleValueSetting("transaction_isolation", "read committed"), singleValueSetting("default_transaction_isolation", "read committed"),
	}
	// Clients set these routinely, and none affects a result.
	for name, initial := range map[string]string{
		"application_name": "", "extra_float_digits": "1", "client_min_messages": "notice", "lock_timeout": "0",
		"idle_in_transaction_session_timeout": "0", "idle_session_timeout": "0", "transaction_timeout": "0",
		"default_transaction_read_only": "off", "transaction_read_only": "off", "escape_string_warning": "on",
		"jit": "off", "geqo": "off", "work_mem": "4MB", "synchronous_commit": "on", "row_security": "on",
		"plan_cache_mode": "auto", "ssl_renegotiation_limit": "0",
	} {
		list = append(list, setting{name: name, initial: initial, parse: func(value string) (string, bool) { return value, true }})
	}
	for name, value := range map[string]string{
		"server_version": pg.Version, "server_version_num": strings.Replace(pg.Version, ".", "000", 1), "server_encoding": "UTF8",
		"integer_datetimes": "on", "is_superuser": "off", "in_hot_standby": "off", "session_authorization": "",
		"max_identifier_length": "63", "max_index_keys": "32", "lc_collate": "C", "lc_ctype": "C", "lc_monetary": "C",
	} {
		list = append(list, setting{name: name, initial: value})
	}
	byKey := map[string]setting{}
	for _, s := range list {
		byKey[strings.ToLower(s.name)] = s
	}
	return byKey
}()

// reportedSettings are sent to a client when it connects, and whenever they change.
var reportedSettings = []string{
	"application_name", "client_encoding", "datestyle", "default_transaction_read_only", "in_hot_standby", "integer_datetimes",
	"intervalstyle", "is_superuser", "server_encoding", "server_version", "session_authorization", "standard_conforming_strings", "timezone",
}

func settingName(key string) string { return cmp.Or(settings[key].name, key) }

func unknownSettingError(key string) error {
	return pg.Errorf(pg.UndefinedObject, "unrecognized configuration parameter %q%s", key, suggest.DidYouMean(key, slices.Sorted(maps.Keys(settings))))
}

// settingValues holds the explicitly set values by lowercase name. It is immutable.
type settingValues map[string]string

func (v settingValues) get(key string) string {
	if value, ok := v[key]; ok {
		return value
	}
	return settings[key].initial
}

// all returns every setting's value by name.
func (v settingValues) all() map[string]string {
	all := map[string]string{}
	for _, definition := range settings {
		all[definition.name] = definition.initial
	}
	for key, value := range v {
		all[settingName(key)] = value
	}
	return all
}

// with returns a copy of v with key set to value. key is a known setting or a custom one, whose
// name contains a dot.
func (v settingValues) with(key, value string) (settingValues, error) {
	switch definition := settings[key]; {
	case len(key)+len(value) > maxSettingSize || len(v) >= maxSettings:
		return nil, pg.Errorf(pg.TooLarge, "a connection can have at most %d settings of up to %d bytes", maxSettings, maxSettingSize)
	case definition.parse != nil:
		canonical, ok := definition.parse(value)
		if !ok {
			return nil, pg.Errorf(pg.InvalidParameter, "invalid value for parameter %q: %q; use %s", definition.name, value, definition.expected)
		}
		value = canonical
	case definition.name != "":
		return nil, pg.Errorf(readOnlySetting, "parameter %q cannot be changed", key)
	case !strings.Contains(key, ".") || strings.HasPrefix(key, "larder."):
		return nil, unknownSettingError(key)
	}
	next := maps.Clone(v)
	next[key] = value
	return next, nil
}

func (v settingValues) reset(key string, initial settingValues) (settingValues, error) {
	if key == "session_authorization" {
		return v, nil
	}
	return v.with(key, initial.get(key))
}

func parseOnOff(value string) (string, bool) {
	parsed, err := pg.Input(value, pg.Type{Kind: pg.Bool}, nil)
	return map[string]string{"t": "on", "f": "off"}[parsed], err == nil
}

func parseEncoding(value string) (string, bool) {
	switch strings.ToLower(strings.Trim(value, "'")) {
	case "utf8", "utf-8", "unicode":
		return "UTF8", true
	case "sql_ascii": // no conversion
		return "SQL_ASCII", true
	}
	return "", false
}

func parseSearchPath(value string) (string, bool) {
	for schema := range strings.SplitSeq(value, ",") {
		if !slices.Contains([]string{"", "$user", "public", "pg_catalog", "pg_temp"}, strings.Trim(schema, ` "`)) {
			return "", false
		}
	}
	return value, true
}

var wholeHours = regexp.MustCompile(`(?i)^(gmt|utc)?([+-]?\d{1,2})(:00)?$`)

// parseTimeZone also accepts an offset in whole hours. A bare number is east of Greenwich, and any
// other form is west, as in POSIX.
func parseTimeZone(value string) (string, bool) {
	if match := wholeHours.FindStringSubmatch(value); match != nil {
		west, _ := strconv.Atoi(match[2])
		if match[2] == value {
			west = -west
		}
		if value = "Etc/GMT" + strconv.Itoa(west); west > 0 {
			value = "Etc/GMT+" + strconv.Itoa(west)
		}
	}
	zone, err := pg.LoadZone(value)
	return zone.String(), err == nil
}

func normalizeTimeout(value string) (string, bool) {
	limit, ok := parseTimeout(value)
	for _, unit := range []string{"d", "h", "min", "s", "ms"} {
		if size := timeUnits[unit]; limit > 0 && limit%size == 0 {
			return strconv.FormatInt(int64(limit/size), 10) + unit, true
		}
	}
	return "0", ok
}

var timeUnits = map[string]time.Duration{
	"": time.Millisecond, "ms": time.Millisecond, "s": time.Second, "min": time.Minute, "h": time.Hour, "d": 24 * time.Hour,
}

func parseTimeout(value string) (time.Duration, bool) {
	const maxTimeout = 1 << 31 * time.Millisecond
	digits := strings.TrimRight(value, "dhimns ")
	count, err := strconv.ParseFloat(digits, 64)
	unit := timeUnits[strings.TrimSpace(value[len(digits):])]
	if limit := count * float64(unit); err == nil && unit > 0 && limit >= 0 && limit < float64(maxTimeout) {
		return time.Duration(limit).Round(time.Millisecond), true
	}
	return 0, false
}
