package main

import (
	"fmt"
	"strings"
)

// maxNamesPerNote is the maximum number of datasets listed for a shared note.
const maxNamesPerNote = 3

// noteGroups merges identical notes of many datasets into one line, so that unique notes stand out.
type noteGroups struct {
	order    []string
	datasets map[string][]string
}

func (r *noteGroups) add(dataset, note string) {
	if r.datasets == nil {
		r.datasets = map[string][]string{}
	}
	if r.datasets[note] == nil {
		r.order = append(r.order, note)
	}
	r.datasets[note] = append(r.datasets[note], dataset)
}

func (r *noteGroups) lines() []string {
	var lines []string
	for _, note := range r.order {
		datasets := r.datasets[note]
		if omittedCount := len(datasets) - maxNamesPerNote; omittedCount > 0 {
			lines = append(lines, fmt.Sprintf("%s and %s more: %s", strings.Join(datasets[:maxNamesPerNote], ", "), formatNumber(int64(omittedCount)), note))
			continue
		}
		for _, dataset := range datasets {
			lines = append(lines, dataset+": "+note)
		}
	}
	return lines
}
