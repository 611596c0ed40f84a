package console

import (
	"cmp"
	"slices"
	"time"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/coordinator/jobs"
	"github.com/larder-cache/larder/model"
)

// A runRow is a run in a table. It has a Span if the table has a timeline, and otherwise an
// Initiator.
type runRow struct {
	model.Run
	Span      *bar
	Initiator jobs.Initiator
}

func runRows(runs []model.Run) []runRow {
	rows := make([]runRow, len(runs))
	for i, run := range runs {
		rows[i].Run = run
	}
	return rows
}

func (c *Console) runTable(req userRequest, runs []model.Run) ([]runRow, error) {
	initiators, err := c.ops.Jobs.FindRunInitiators(req.ctx, req.principal, runs)
	rows := runRows(runs)
	for i := range rows {
		rows[i].Initiator = initiators[rows[i].ID]
	}
	return rows, err
}

type runsView struct {
	pageMetadata
	Dataset string // the only one shown, if any
	Filter  filter
	Runs    []runRow
	Pager   pager
}

func (c *Console) runsPage(req userRequest) (runsView, error) {
	runs, pager, err := searchHistory(req, req.formValue("name"), pageSize, func(search catalog.Search) ([]model.Run, error) {
		return c.ops.Jobs.SearchRuns(req.ctx, req.principal, search)
	})
	if err != nil {
		return runsView{}, err
	}
	rows, err := c.runTable(req, runs)
	return runsView{
		pageMetadata{"Runs", "runs", pollInterval(slices.ContainsFunc(runs, isUnfinished))},
		req.formValue("name"), newFilter(req, "Search by dataset", statusDropdown()), rows, pager,
	}, err
}

// A runView is one execution of a job, or one run.
type runView struct {
	pageMetadata
	model.JobRun
	Initiator jobs.Initiator
	// SingleRun is set if there is exactly one run.
	SingleRun           *model.Run
	IsNamed             bool // its named job still exists, and the user may see it
	MayCancel, MayRetry bool
	// Temporal is its URL in the Temporal UI, which only the owner can access.
	Temporal string

	Segments []segment
	Graph    graph
	Length   string
	Filter   filter
	Timeline []runRow
	Pager    pager
}

func (c *Console) runPage(req userRequest) (runView, error) {
	job, err := c.ops.Jobs.Wait(req.ctx, req.principal, req.formValue("id"), 0)
	if err != nil {
		return runView{}, err
	}
	view := runView{JobRun: job}
	if view.Initiator, err = c.ops.Jobs.FindJobInitiator(req.ctx, req.principal, job); err != nil {
		return view, err
	}
	if req.permissions.IsOwner() {
		if view.Temporal = job.Link; len(job.Runs) == 1 {
			view.Temporal = cmp.Or(job.Runs[0].Link, job.Link)
		}
	}
	var first model.Work
	counts := map[model.Status]int{}
	for _, run := range slices.Backward(job.Runs) {
		counts[run.Status]++
		first = model.Work{Dataset: run.Dataset, Operation: run.Operation}
	}
	view.pageMetadata = pageMetadata{Title: executionTitle(job, first, len(job.Runs)), Section: "jobs"}
	if !job.Status.Ended() {
		view.PollMillis = pollInterval(true)
	}
	_, view.IsNamed = req.permissions.Definitions().Jobs[job.Job]
	view.IsNamed = view.IsNamed && (req.permissions.CanAdministerAll() || req.permissions.AuthorizeSchedule(job.Job) == nil)
	mayControl := len(job.Runs) > 0 && req.permissions.AuthorizeControl(job) == nil
	view.MayCancel = mayControl && !job.Status.Ended()
	view.MayRetry = mayControl && job.Status.Ended() && job.Status != model.Succeeded
	if len(job.Runs) == 1 {
		if view.SingleRun = &job.Runs[0]; job.Job == "" {
			view.Section = "runs"
		}
		return view, nil
	}

	view.Segments, view.Graph = statusSegments(counts), runGraph(req.permissions.Definitions(), job.Runs)
	view.Filter = newFilter(req, "Search by dataset", statusDropdown())
	rows, length := buildTimeline(job.Runs)
	view.Length = formatDuration(length)
	view.Timeline, view.Pager = paginate(req, slices.DeleteFunc(rows, func(row runRow) bool {
		return !containsFold(row.Dataset, req.formValue("q")) || !req.matchesFilter("status", string(row.Status))
	}))
	return view, nil
}

// buildTimeline sorts runs by start time and positions each within their total duration.
func buildTimeline(runs []model.Run) (rows []runRow, length time.Duration) {
	rows = runRows(runs)
	slices.SortStableFunc(rows, func(a, b runRow) int { return compareTimes(a.StartedAt, b.StartedAt) })
	if len(rows) == 0 || rows[0].StartedAt == nil {
		return rows, 0
	}
	start, lengths := *rows[0].StartedAt, make([]time.Duration, len(rows))
	for i, row := range rows {
		if row.StartedAt != nil {
			lengths[i] = durationBetween(row.StartedAt, row.FinishedAt)
			length = max(length, row.StartedAt.Sub(start)+lengths[i])
		}
	}
	const minSpanWidth = 0.5
	for i, row := range rows {
		if row.StartedAt != nil {
			offset := row.StartedAt.Sub(start)
			rows[i].Span = &bar{
				X: min(100-minSpanWidth, percentOf(float64(offset), float64(length))), Width: max(minSpanWidth, percentOf(float64(lengths[i]), float64(length))),
				Class: string(tones[row.Status]), Label: "began after " + formatDuration(offset),
			}
		}
	}
	return rows, length
}

// runGraph draws each run after its dependencies: an earlier run of the same cache, or the last run
// of each nearest input in the job. If there are more than maxNodes, it retains those that most
// need attention.
func runGraph(defs *model.Definitions, runs []model.Run) graph {
	nodes, last := make([]node, len(runs)), map[string]int{}
	for i, run := range runs {
		nodes[i] = node{Name: run.Dataset, Detail: string(run.Operation), Tone: quiet, Link: pageURL("cache", "name", run.Dataset)}
		if run.ID != "" {
			nodes[i].Detail += " " + string(run.Status)
			nodes[i].Tone, nodes[i].Link = tones[run.Status], pageURL("run", "id", run.ID)
		}
		if earlier, again := last[run.Dataset]; again {
			nodes[i].inputs = []int{earlier}
		} else {
			nodes[i].inputs = nearestRuns(defs, run.Dataset, last, map[string]bool{})
		}
		last[run.Dataset] = i
	}
	linked := make([]bool, len(nodes))
	for i, n := range nodes {
		for _, input := range n.inputs {
			linked[i], linked[input] = true, true
		}
	}
	urgent := indexesByRank(len(nodes), func(i int) int {
		urgency := 2 * slices.Index(statuses, runs[i].Status)
		if !linked[i] {
			urgency++
		}
		return urgency
	})[:min(len(nodes), maxNodes)]
	return layOutGraph(subgraph(nodes, urgent), len(nodes)-len(urgent))
}

func nearestRuns(defs *model.Definitions, dataset string, last map[string]int, seen map[string]bool) (found []int) {
	for _, input := range defs.CachedInputs(dataset) {
		if seen[input] {
			continue
		}
		seen[input] = true
		if run, ok := last[input]; ok {
			found = append(found, run)
		} else {
			found = append(found, nearestRuns(defs, input, last, seen)...)
		}
	}
	return found
}
