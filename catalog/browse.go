package catalog

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/larder-cache/larder/model"
)

// A Search selects a page of the history, newest first. An empty field matches everything.
type Search struct {
	// Name is the exact dataset name, for runs, or the exact job name, for jobs.
	Name string
	// Text is a case-insensitive substring of a run's dataset, or of a job's name or id.
	Text   string
	Status model.Status
	// Datasets, unless nil, restricts the search to the runs of these datasets.
	Datasets      []string
	Offset, Limit int
}

// whereBuilder builds a WHERE clause with its parameters.
type whereBuilder struct {
	terms []string
	args  []any
}

func (c *whereBuilder) addParam(value any) string {
	c.args = append(c.args, value)
	return fmt.Sprintf("$%d", len(c.args))
}

func (c *whereBuilder) buildInTerm(column string, values []string) string {
	params := []string{"NULL"} // an empty IN list is invalid SQL
	for _, value := range values {
		params = append(params, c.addParam(value))
	}
	return column + " IN (" + strings.Join(params, ", ") + ")"
}

func (c *whereBuilder) add(term string) { c.terms = append(c.terms, term) }

var likeEscaper = strings.NewReplacer(`!`, `!!`, `%`, `!%`, `_`, `!_`)

// buildPageClause adds the filters of s and returns the clause with ORDER BY, LIMIT and OFFSET.
func (c *whereBuilder) buildPageClause(s Search, nameColumn, textColumn, order string) string {
	c.add("1 = 1")
	if s.Name != "" {
		c.add(nameColumn + " = " + c.addParam(s.Name))
	}
	if s.Text != "" {
		c.add("lower(" + textColumn + ") LIKE lower(" + c.addParam("%"+likeEscaper.Replace(s.Text)+"%") + ") ESCAPE '!'")
	}
	if s.Status != "" {
		c.add("status = " + c.addParam(string(s.Status)))
	}
	return fmt.Sprintf("%s ORDER BY %s LIMIT %d OFFSET %d", strings.Join(c.terms, " AND "), order, s.Limit, s.Offset)
}

// Search returns a page of runs.
func (s *RunStore) Search(ctx context.Context, search Search) ([]model.Run, error) {
	tx, where := s.newAutocommit(ctx), &whereBuilder{}
	if search.Datasets != nil {
		where.add(where.buildInTerm("dataset", search.Datasets))
	}
	clause := where.buildPageClause(search, "dataset", "dataset", "seq DESC")
	runs := queryRows(tx, runFields, `SELECT `+runColumns+` FROM runs r WHERE `+clause, where.args...)
	return runs, tx.err
}

// RecentRuns returns the newest runsPerDataset runs of each dataset, newest first, in one round
// trip. It is meant for a short list of datasets.
func (s *RunStore) RecentRuns(ctx context.Context, datasets []string, runsPerDataset int) ([]model.Run, error) {
	if len(datasets) == 0 {
		return nil, nil
	}
	tx, params, subqueries := s.newAutocommit(ctx), &whereBuilder{}, make([]string, len(datasets))
	for i, dataset := range datasets {
		subqueries[i] = fmt.Sprintf(`SELECT seq FROM (SELECT seq FROM runs WHERE dataset = %s ORDER BY seq DESC LIMIT %d) newest`, params.addParam(dataset), runsPerDataset)
	}
	runs := queryRows(tx, runFields, `SELECT `+runColumns+` FROM runs r WHERE seq IN (`+strings.Join(subqueries, " UNION ALL ")+`) ORDER BY seq DESC`, params.args...)
	return runs, tx.err
}

// A JobOverview is a job with its step counts.
type JobOverview struct {
	Job
	// Counts is the number of steps per status, from the job's point of view: a step whose run has
	// been enqueued counts as running.
	Counts map[model.Status]int
	// FirstWork is the work of the first step.
	FirstWork model.Work
}

// Search returns a page of jobs. If s.Datasets is set, it returns only jobs with a step on one
// of those datasets, and counts only those steps.
func (s *JobStore) Search(ctx context.Context, search Search) ([]JobOverview, error) {
	tx, where := s.newAutocommit(ctx), &whereBuilder{}
	if search.Datasets != nil {
		where.add(`EXISTS (SELECT 1 FROM steps WHERE job_id = job_runs.id AND ` + where.buildInTerm("dataset", search.Datasets) + `)`)
	}
	clause := where.buildPageClause(search, "job", "job || ' ' || id", "created_at DESC, id DESC")
	jobs := tx.queryJobs(clause, where.args...)
	overviews := make([]JobOverview, len(jobs))
	for i, job := range jobs {
		overviews[i] = tx.loadOverview(job, search.Datasets)
	}
	return overviews, tx.err
}

var statusOfStep = map[string]model.Status{"waiting": model.Queued, "asked": model.Running, "withdrawn": model.Cancelled}

func (tx *transaction) loadOverview(job Job, datasets []string) JobOverview {
	type group struct {
		state                    string
		firstPosition, stepCount int
	}
	where := &whereBuilder{}
	where.add("job_id = " + where.addParam(job.ID))
	if datasets != nil {
		where.add(where.buildInTerm("dataset", datasets))
	}
	overview := JobOverview{Job: job, Counts: map[model.Status]int{}}
	groups := queryRows(tx, func(g *group) []any { return []any{&g.state, &g.firstPosition, &g.stepCount} },
		`SELECT state, min(position), count(*) FROM steps WHERE `+strings.Join(where.terms, " AND ")+` GROUP BY state ORDER BY 2`, where.args...)
	for _, g := range groups {
		overview.Counts[cmp.Or(statusOfStep[g.state], model.Status(g.state))] += g.stepCount
	}
	if len(groups) > 0 {
		overview.FirstWork, _ = firstItem(queryRows(tx, func(work *model.Work) []any { return []any{jsonColumn{work}} },
			`SELECT work FROM steps WHERE job_id = $1 AND position = $2`, job.ID, groups[0].firstPosition))
	}
	return overview
}
