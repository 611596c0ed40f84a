package workflows

import (
	"cmp"
	"strings"

	"go.temporal.io/sdk/temporal"

	"github.com/larder-cache/larder/model"
)

// The search attributes of larder's workflows. The namespace must have them, as keywords.
var (
	SearchDataset   = temporal.NewSearchAttributeKeyKeyword("Dataset")
	SearchJob       = temporal.NewSearchAttributeKeyKeyword("Job")
	SearchOperation = temporal.NewSearchAttributeKeyKeyword("Operation")
	SearchTier      = temporal.NewSearchAttributeKeyKeyword("Tier")
)

// BuildSearchAttributes returns search attributes for the non-empty arguments.
func BuildSearchAttributes(job string, work model.Work, tier model.Tier) temporal.SearchAttributes {
	var set []temporal.SearchAttributeUpdate
	add := func(key temporal.SearchAttributeKeyKeyword, value string) {
		if value != "" {
			set = append(set, key.ValueSet(Truncate(value)))
		}
	}
	add(SearchJob, job)
	add(SearchDataset, work.Dataset)
	add(SearchOperation, string(work.Operation))
	add(SearchTier, string(tier))
	return temporal.NewSearchAttributes(set...)
}

// Search returns the search attributes of the request's job.
func (r JobRequest) Search() temporal.SearchAttributes {
	var work model.Work
	if r.Job == "" {
		work.Operation = cmp.Or(r.Work.Operation, model.Refresh)
	}
	if len(r.Names) == 1 {
		work.Dataset = r.Names[0]
	}
	return BuildSearchAttributes(r.Job, work, "")
}

// Truncate shortens text to the length that Temporal accepts for a summary or a keyword.
func Truncate(text string) string {
	const maxLength = 200
	return strings.ToValidUTF8(text[:min(len(text), maxLength)], "")
}
