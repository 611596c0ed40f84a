package console

import (
	"fmt"
	"strconv"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/model"
)

const (
	pageSize      = 50
	maxPageNumber = 100_000
)

// A pager describes which rows of a table are shown, and links to the adjacent pages.
type pager struct {
	Text, Previous, Next string
}

func pageNumber(req userRequest) int {
	number, _ := strconv.Atoi(req.formValue("page")) // an invalid value selects the first page
	return min(max(1, number), maxPageNumber)
}

func newPager(req userRequest, number int, more bool, text string) pager {
	p := pager{Text: text}
	if number > 1 {
		p.Previous = req.urlWith("page", strconv.Itoa(number-1))
	}
	if more {
		p.Next = req.urlWith("page", strconv.Itoa(number+1))
	}
	return p
}

// paginate returns the requested page of all.
func paginate[T any](req userRequest, all []T) ([]T, pager) {
	number := min(pageNumber(req), max(1, (len(all)+pageSize-1)/pageSize))
	from, to := (number-1)*pageSize, min(len(all), number*pageSize)
	text := fmt.Sprintf("%s–%s of %s", formatCount(from+1), formatCount(to), formatCount(len(all)))
	return all[from:to], newPager(req, number, to < len(all), text)
}

// searchHistory fetches one page of the history, plus one row to detect whether there is a next
// page.
func searchHistory[T any](req userRequest, name string, rows int, find func(catalog.Search) ([]T, error)) ([]T, pager, error) {
	number := pageNumber(req)
	found, err := find(catalog.Search{
		Name: name, Text: req.formValue("q"), Status: model.Status(req.formValue("status")), Offset: (number - 1) * rows, Limit: rows + 1,
	})
	return found[:min(rows, len(found))], newPager(req, number, len(found) > rows, fmt.Sprintf("Page %d", number)), err
}

// A filter is the form above a table: a search field and dropdowns.
type filter struct {
	Text, Hint string
	Lists      []dropdown
	// PreservedParams are the query parameters that the form resubmits as hidden fields.
	PreservedParams map[string]string
	// Active reports that the filter excludes rows.
	Active   bool
	ClearURL string
}

type dropdown struct {
	Key, Label, Selected string
	Values               []string
}

func newFilter(req userRequest, hint string, lists ...dropdown) filter {
	g := filter{Text: req.formValue("q"), Hint: hint, Lists: lists, PreservedParams: map[string]string{}, Active: req.hasValue("q")}
	cleared := []string{"q", "", "page", ""}
	for i, list := range lists {
		lists[i].Selected, cleared = req.formValue(list.Key), append(cleared, list.Key, "")
		g.Active = g.Active || req.hasValue(list.Key)
	}
	for _, key := range []string{"name", "source", "id", "sort"} {
		if req.hasValue(key) {
			g.PreservedParams[key] = req.formValue(key)
		}
	}
	g.ClearURL = req.urlWith(cleared...)
	return g
}

func statusDropdown() dropdown {
	list := dropdown{Key: "status", Label: "Any status"}
	for _, status := range statuses {
		list.Values = append(list.Values, string(status))
	}
	return list
}

// matchesFilter reports whether value passes the filter for key.
func (req userRequest) matchesFilter(key, value string) bool {
	return !req.hasValue(key) || req.formValue(key) == value
}
