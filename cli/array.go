package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"ringside/client"
	"ringside/spec"
)

const arrayIDHelp = "The id that sbatch printed for an array stands for all its tasks, and ID_3 for the one with index 3."

// meansArray reports whether the id by which a run was read stands for a whole array.
func meansArray(id string, run spec.Run) bool { return run.NamesArray() && !strings.Contains(id, "_") }

// updateArray updates each task that the update applies to, and returns those.
func updateArray(ctx context.Context, c *client.Client, first spec.Run, update spec.RunUpdate) ([]spec.Run, error) {
	group, err := c.Group(ctx, first.Group)
	if err != nil {
		return nil, err
	}
	tasks := group.Runs
	if update.Priority != nil || update.Timeout != nil || update.Held != nil { // Only tags and notes outlast a run's end.
		tasks = slices.DeleteFunc(tasks, func(task spec.Run) bool { return task.State.Ended() })
	}
	if len(tasks) == 0 {
		return nil, fmt.Errorf("all tasks of array %s have ended", first.ID)
	}
	for i, task := range tasks {
		tasks[i], err = c.Update(ctx, task.ID, update)
		if err == nil {
			continue
		}
		now, readErr := c.Run(ctx, task.ID)
		if readErr != nil || task.State.Ended() || !now.State.Ended() {
			return nil, fmt.Errorf("update run %s, after %s of the array: %w", task.ID, spec.Count(i, "other"), err)
		}
		tasks[i] = now // It has ended meanwhile.
	}
	return tasks, nil
}
