package model

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/larder-cache/larder/internal/suggest"
)

var (
	errExpectedMap    = errors.New("takes names, each followed by a colon and its settings")
	errExpectedScalar = errors.New("takes one value; put it in quotes if it starts with [ or {")
)

// choices are the values of each enumerated type.
var choices = map[reflect.Type][]string{
	reflect.TypeFor[Tier]():       {string(Memory), string(SSD), string(Lake), string(Database)},
	reflect.TypeFor[Format]():     {string(Iceberg), string(Delta)},
	reflect.TypeFor[Strategy]():   {string(Full), string(Partitions), string(CDC)},
	reflect.TypeFor[Grain]():      {string(ByHour), string(ByDay), string(ByMonth), string(ByYear), string(ByValue)},
	reflect.TypeFor[Mutability](): {string(Mutable), string(AppendOnly), string(Immutable)},
}

// keyChoices are the valid values of plain string keys, indexed by type and key.
var keyChoices = map[string][]string{
	"Mapping.type":       {string(Fact), string(Dimension), string(Other)},
	"Job.snapshot":       {"shared"},
	"FileOptions.format": {CSV, JSONLines, Parquet},
}

var booleans = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

// A Shorthand is a block that can also be written as one value.
type Shorthand interface{ setShorthand(text string) error }

// SetScalar parses text by the type of its target, not by YAML's inferred type, so that a column
// named no and the value 007 stay as they are written.
func SetScalar(destination reflect.Value, text string) (err error) {
	word := strings.ToLower(strings.TrimSpace(text))
	switch target := destination.Addr().Interface().(type) {
	case Shorthand:
		return target.setShorthand(text)
	case *Duration:
		if word == "never" || word == "none" {
			return nil
		}
		*target, err = ParseDuration(text)
	case *Size:
		*target, err = ParseSize(strings.TrimSpace(text))
	case *Schedule:
		*target = Schedule(strings.Join(strings.Fields(word), " "))
		return checkSchedule(*target)
	case *bool:
		var ok bool
		if *target, ok = booleans[word]; !ok {
			return fmt.Errorf("%q is neither true nor false", text)
		}
	case *int:
		if *target, err = strconv.Atoi(word); err != nil || *target < 0 {
			return fmt.Errorf("%q is not a whole number of 0 or more", text)
		}
	case *string:
		if *target = text; strings.ContainsRune(text, 0) {
			return errors.New("contains the character U+0000")
		}
	default:
		if destination.Kind() != reflect.String {
			return NewTypeMismatchError(destination)
		}
		destination.SetString(word)
		return checkOneOf(word, choices[destination.Type()])
	}
	return err
}

func checkSchedule(s Schedule) error {
	err := s.Check()
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w%s", err, suggest.DidYouMean(string(s), ScheduleKeywords()))
}

// ScheduleKeywords lists the one-word schedules.
func ScheduleKeywords() []string {
	words := []string{string(Never), string(Upstream)}
	for named := range namedSchedules {
		words = append(words, string(named))
	}
	slices.Sort(words)
	return words
}

func checkOneOf(word string, validValues []string) error {
	if slices.Contains(validValues, word) {
		return nil
	}
	return fmt.Errorf("%q is not one of %s%s", word, strings.Join(validValues, ", "), suggest.DidYouMean(word, validValues))
}

// isValidEnum reports whether value is one of the enumerated values of its type.
func isValidEnum[T ~string](value T) bool {
	return slices.Contains(choices[reflect.TypeFor[T]()], string(value))
}

func (c *Cache) setShorthand(text string) error {
	word := strings.ToLower(strings.TrimSpace(text))
	if on, isBoolean := booleans[word]; isBoolean || word == "none" {
		c.None = !on
		return nil
	}
	c.Tier = Tier(word)
	return checkOneOf(word, CacheKeywords())
}

// CacheKeywords lists the shorthand values of a cache, other than booleans.
func CacheKeywords() []string { return append([]string{"none"}, choices[reflect.TypeFor[Tier]()]...) }

func (s *Source) setShorthand(text string) error {
	return SetScalar(reflect.ValueOf(&s.URL).Elem(), text)
}

func (v *View) setShorthand(text string) error {
	return SetScalar(reflect.ValueOf(&v.SQL).Elem(), text)
}

func (s *Split) setShorthand(text string) error {
	return SetScalar(reflect.ValueOf(&s.By).Elem(), text)
}

func (r *Retry) setShorthand(text string) error {
	if strings.EqualFold(text, "none") {
		text = "0"
	}
	return SetScalar(reflect.ValueOf(&r.Count).Elem(), text)
}
