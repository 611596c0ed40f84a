package console

import (
	"context"
	"strings"
	"unicode"

	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/coordinator/definitions"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/workflows"
)

func runPageURL(job model.JobRun, err error) (string, error) {
	return pageURL("run", "id", job.ID), err
}

func (c *Console) submit(req userRequest, request workflows.JobRequest) (string, error) {
	return runPageURL(c.ops.Jobs.Submit(req.ctx, req.principal, request))
}

// refresh also handles a backfill, whose form has a time range or values of partition columns.
func (c *Console) refresh(req userRequest) (string, error) {
	work := model.Work{Operation: model.Refresh, Full: req.hasValue("full"), From: strings.TrimSpace(req.formValue("from")), To: strings.TrimSpace(req.formValue("to"))}
	for key := range req.Form {
		if column, ok := strings.CutPrefix(key, "partition."); ok && req.hasValue(key) {
			if work.Partition == nil {
				work.Partition = map[string]string{}
			}
			work.Partition[column] = req.formValue(key)
		}
	}
	if req.hasValue("backfill") && !work.IsBackfill() {
		return "", apierror.Usagef("say which partitions to read again")
	}
	return c.submit(req, workflows.JobRequest{Names: []string{req.formValue("name")}, Work: work})
}

func (c *Console) validate(req userRequest) (string, error) {
	work := model.Work{Operation: model.Validate, Deep: req.hasValue("deep"), DryRun: req.hasValue("dry_run"), Force: req.hasValue("force")}
	return c.submit(req, workflows.JobRequest{Names: []string{req.formValue("name")}, Work: work})
}

func (c *Console) runJob(req userRequest) (string, error) {
	return c.submit(req, workflows.JobRequest{Job: req.formValue("name")})
}

func (c *Console) move(req userRequest) (string, error) {
	request := definitions.CacheRequest{Name: req.formValue("name"), Tier: model.Tier(req.formValue("tier"))}
	if request.Tier.HoldsFiles() {
		request.Format = model.Format(req.formValue("format"))
	}
	return runPageURL(c.ops.Definitions.Cache(req.ctx, req.principal, request))
}

// scheduleAction pauses or resumes a job or a cache.
func scheduleAction(perform func(context.Context, authz.Principal, string) error) func(userRequest) (string, error) {
	return func(req userRequest) (string, error) {
		name, next := req.formValue("name"), "cache"
		if _, isJob := req.permissions.Definitions().Jobs[name]; isJob {
			next = "job"
		}
		return pageURL(next, "name", name), perform(req.ctx, req.principal, name)
	}
}

// controlAction cancels or retries a job or a run.
func controlAction(perform func(context.Context, authz.Principal, string) (model.JobRun, error)) func(userRequest) (string, error) {
	return func(req userRequest) (string, error) {
		return runPageURL(perform(req.ctx, req.principal, req.formValue("id")))
	}
}

// parsePatterns splits text at commas and line breaks.
func parsePatterns(text string) []string {
	var list []string
	for entry := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || unicode.IsControl(r) }) {
		if entry = strings.TrimSpace(entry); entry != "" {
			list = append(list, entry)
		}
	}
	return list
}

// parseJobSettings reads the job dialog's form.
func parseJobSettings(req userRequest) model.JobSettings {
	return model.JobSettings{
		Refresh: parsePatterns(req.formValue("refresh")), Validate: parsePatterns(req.formValue("validate")), Full: req.hasValue("full"),
		Schedule: req.formValue("schedule"), Timezone: req.formValue("timezone"), Pool: req.formValue("pool"), Timeout: req.formValue("timeout"),
		RetryCount: req.formValue("retries"), RetryInterval: req.formValue("retry_interval"),
	}
}

func (c *Console) createJob(req userRequest) (string, error) {
	name := strings.TrimSpace(req.formValue("name"))
	return pageURL("job", "name", name), c.ops.Definitions.CreateJob(req.ctx, req.principal, name, parseJobSettings(req))
}

func (c *Console) editJob(req userRequest) (string, error) {
	name := req.formValue("name")
	return pageURL("job", "name", name), c.ops.Definitions.EditJob(req.ctx, req.principal, name, parseJobSettings(req))
}

func (c *Console) deleteJob(req userRequest) (string, error) {
	return pageURL("jobs"), c.ops.Definitions.DeleteJob(req.ctx, req.principal, req.formValue("name"))
}
