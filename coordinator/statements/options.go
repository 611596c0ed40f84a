package statements

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/internal/suggest"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/model/config"
	"github.com/larder-cache/larder/query/pg"
)

// The options that are aliases for one or more keys of cache:.
const (
	expireInSec = "expireInSec"
	deltaColumn = "deltaColumn"
	deltaCycle  = "deltaCycle"
	partCount   = "partCount"
)

var optionNames = append([]string{expireInSec, deltaColumn, deltaCycle, partCount}, slices.Sorted(maps.Keys(config.CacheKeys()))...)

// cycleGrains maps each deltaCycle to its partition grain.
var cycleGrains = map[string]model.Grain{"hourly": model.ByHour, "daily": model.ByDay, "weekly": model.ByDay, "monthly": model.ByMonth}

// Options are a WITH list, by the keys of cache: that it sets.
type Options map[string]Option

// An Option is a value in the file's syntax, with the name of the option that set it.
type Option struct {
	Value
	Name string
}

// Settings returns the values by their keys.
func (o Options) Settings() map[string]string {
	settings := make(map[string]string, len(o))
	for key, option := range o {
		settings[key] = option.Text
	}
	return settings
}

// deltaHintReplacer rewrites the model's hints in terms of deltaColumn and deltaCycle.
var deltaHintReplacer = strings.NewReplacer(", or `by: value`", "", "use `by: day`", "Hourly needs a timestamp, so use Daily")

// LocateError returns an error positioned at the option that caused the first matching problem in
// err, a model.Problems. It returns nil if no problem refers to an option.
func (o Options) LocateError(err error) error {
	problems, _ := errors.AsType[model.Problems](err)
	for _, problem := range problems {
		path := strings.TrimPrefix(problem.Path, "cache.")
		key := path[:strings.IndexAny(path+".", ".[")]
		switch option, given := o[key]; {
		case !given:
		case option.Name == key:
			return option.Errorf(pg.InvalidParameter, "%s: %s", path, problem.Message)
		default:
			return option.Errorf(pg.InvalidParameter, "%s: %s", option.Name, deltaHintReplacer.Replace(problem.Message))
		}
	}
	return nil
}

// parseOptions parses an optional WITH (name value, …).
func (p *parser) parseOptions(tier model.Tier) Options {
	if !p.accept("WITH") {
		return nil
	}
	p.expect("(")
	parsed := Options{}
	if !p.accept(")") {
		p.parseList(func() { p.parseOption(parsed) }, ",")
		p.expect(")")
	}
	if p.err != nil || p.param == nil && p.paramCount > 0 {
		return parsed
	}
	options, err := parsed.expandAliases()
	if other, given := options["tier"]; err == nil && given && tier != "" {
		err = other.Errorf(pg.Syntax, "the statement has named its tier already")
	}
	if err == nil {
		if _, err = config.ApplySettings(model.Cache{}, options.Settings()); options.LocateError(err) != nil {
			err = options.LocateError(err)
		}
	}
	p.fail(err)
	return options
}

func (p *parser) parseOption(parsed Options) {
	if p.token.Kind != sqltext.Word && p.token.Kind != sqltext.QuotedName {
		p.failExpected("the name of an option")
	}
	input := p.parseValue("")
	i := slices.IndexFunc(optionNames, func(name string) bool { return strings.EqualFold(name, input.Text) })
	if i < 0 {
		p.fail(input.Errorf(pg.InvalidParameter, "no option %s; the options are %s%s",
			quote(input.Text), strings.Join(optionNames, ", "), suggest.DidYouMean(input.Text, optionNames)))
		return
	}
	name := optionNames[i]
	if _, isDuplicate := parsed[name]; isDuplicate {
		p.fail(input.Errorf(pg.Syntax, "%s is given twice", name))
	}
	p.accept("=")
	parsed[name] = Option{p.parseValue("a value in quotes"), name}
}

// expandAliases replaces the alias options with the keys of cache: that they set.
func (o Options) expandAliases() (Options, error) {
	expanded := Options{}
	var errs []error
	set := func(key string, from Option, text string) {
		if other, given := o[key]; given {
			errs = append(errs, other.Errorf(pg.Syntax, "%s sets %s; give only one of them", from.Name, key))
		}
		from.Text = text
		expanded[key] = from
	}
	for _, name := range optionNames {
		option, given := o[name]
		if !given {
			continue
		}
		number, parseErr := strconv.ParseInt(strings.TrimSpace(option.Text), 10, 64)
		reject := func(expected string) {
			errs = append(errs, option.Errorf(pg.InvalidParameter, "%s takes %s, not %s", name, expected, quote(option.Text)))
		}
		switch {
		case name == expireInSec && number == -1:
			set("uncache_after", option, "never")
		case name == expireInSec && (parseErr != nil || number < 1):
			reject("a number of seconds, or -1 for never")
		case name == expireInSec:
			set("uncache_after", option, strconv.FormatInt(number, 10)+"s")
		case name == partCount && (parseErr != nil || number < 1):
			reject("a whole number of 1 or more")
		case name == partCount:
			set("part_count", option, option.Text)
		case name == deltaColumn && o[deltaCycle].Name == "":
			errs = append(errs, option.Errorf(pg.InvalidParameter, "deltaColumn needs a deltaCycle: Hourly, Daily, Weekly or Monthly"))
		case name == deltaColumn:
			partition, _ := json.Marshal(model.Partition{Column: option.Text, By: cycleGrains[strings.ToLower(o[deltaCycle].Text)]}) // A Partition is always serializable.
			set("partition", option, string(partition))
			set("refresh", option, string(model.Partitions))
		case name == deltaCycle && cycleGrains[strings.ToLower(option.Text)] == "":
			reject("Hourly, Daily, Weekly or Monthly")
		case name == deltaCycle && o[deltaColumn].Name == "":
			errs = append(errs, option.Errorf(pg.InvalidParameter, "deltaCycle needs a deltaColumn, which is a date or a timestamp"))
		case name == deltaCycle:
			set("schedule", option, option.Text)
		default:
			expanded[name] = option
		}
	}
	if len(errs) > 0 {
		return nil, errs[0]
	}
	return expanded, nil
}
