package client

import (
	"context"
	"net/url"

	"ringside/spec"
)

// AddSchedule adds a schedule that submits docs, which take the place of the request's Spec.
// Uploads and faults are as for [Client.SubmitGroup].
func (c *Client) AddSchedule(ctx context.Context, schedule spec.ScheduleRequest, docs []*spec.Document) (spec.CronSchedule, error) {
	list, err := listOfSpecs(docs)
	if err != nil {
		return spec.CronSchedule{}, err
	}
	schedule.Spec = list
	added, err := post[spec.CronSchedule](ctx, c, "/schedules", nil, schedule)
	return added, locateFaults(err, docs)
}

// Schedules lists all users' schedules, by name.
func (c *Client) Schedules(ctx context.Context) (spec.ScheduleList, error) {
	return get[spec.ScheduleList](ctx, c, "/schedules", nil)
}

// DeleteSchedule removes a schedule. A group that it has submitted goes on.
func (c *Client) DeleteSchedule(ctx context.Context, name string) error {
	return c.delete(ctx, "/schedules/"+url.PathEscape(name))
}
