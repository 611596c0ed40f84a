package model

import (
	"reflect"
	"strconv"
	"strings"
)

// JobSettings are a job's keys as unparsed user input. An empty value selects the default.
type JobSettings struct {
	Refresh, Validate         []string
	Schedule, Timezone        string
	Pool, Timeout             string
	RetryCount, RetryInterval string
	Full                      bool
}

// Settings returns the settings from which NewJob builds the same job.
func (j Job) Settings() JobSettings {
	settings := JobSettings{Refresh: j.Refresh, Validate: j.Validate, Schedule: string(j.Schedule), Timezone: j.Timezone, Full: j.Full}
	if j.Pool != 0 {
		settings.Pool = strconv.Itoa(j.Pool)
	}
	if j.Timeout != 0 {
		settings.Timeout = j.Timeout.String()
	}
	if j.Retry != nil {
		settings.RetryCount, settings.RetryInterval = strconv.Itoa(j.Retry.Count), j.Retry.Interval.String()
	}
	return settings
}

// NewJob parses and validates a runtime-defined job by the same rules as a job in the file. The
// error is Problems.
func (d *Definitions) NewJob(name string, settings JobSettings) (Job, error) {
	job := Job{Refresh: settings.Refresh, Validate: settings.Validate, Full: settings.Full}
	c, retry := &checker{Definitions: d}, DefaultRetry()
	read := func(key, text string, target reflect.Value) {
		if text = strings.TrimSpace(text); text != "" {
			c.reportErr(key, SetScalar(target.Elem(), text))
		}
	}
	read("schedule", settings.Schedule, reflect.ValueOf(&job.Schedule))
	read("timezone", settings.Timezone, reflect.ValueOf(&job.Timezone))
	read("pool", settings.Pool, reflect.ValueOf(&job.Pool))
	read("timeout", settings.Timeout, reflect.ValueOf(&job.Timeout))
	read("retry.count", settings.RetryCount, reflect.ValueOf(&retry.Count))
	read("retry.interval", settings.RetryInterval, reflect.ValueOf(&retry.Interval))
	if settings.RetryCount+settings.RetryInterval != "" {
		job.Retry = &retry
	}
	if job.Pool == 0 && strings.TrimSpace(settings.Pool) == "0" {
		c.report("pool", "must be between 1 and %d", MaxPool)
	}
	c.checkName("name", name)
	c.checkJob("", job)
	for i := range c.problems {
		c.problems[i].File, c.problems[i].Line = "", 0
	}
	return job, c.problems.Err()
}
