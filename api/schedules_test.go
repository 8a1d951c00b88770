package api

import (
	"encoding/json"
	"testing"

	"ringside/spec"
)

func TestAScheduleIsCheckedWhenAddedAndRemovedByItsOwnerOrAnAdmin(t *testing.T) {
	s := serve(t)
	ada, bob := s.token("ada", spec.RoleMember), s.token("bob", spec.RoleMember)
	add := func(name, cron, text string) answer {
		body, _ := json.Marshal(spec.ScheduleRequest{Name: name, Cron: cron, TimeZone: "Asia/Tokyo", Spec: text})
		return s.call(ada, "POST", "/schedules", string(body))
	}
	s.want(s.call(adminToken, "PUT", "/limits/default", `{"max_priority": 1}`), 204)
	s.want(add("a/b", "@yearly", trivialSpec), 422, "is not a schedule's name")
	s.want(add("a", "0 0 31 4 *", trivialSpec), 422, "never fires")
	s.want(add("a", "@yearly", trivialSpec+"after: [nothing]"), 422, `"line":3`, "nothing")
	s.want(add("a", "@yearly", trivialSpec+"after: [41]"), 422, `"line":3`, "run 41")
	s.want(add("a", "@yearly", trivialSpec+"priority: 2"), 422, `"line":3`, "over your limit")
	s.want(s.call(bob, "GET", "/schedules", ""), 200, `"schedules":[]`)

	s.want(add("a", "@yearly", trivialSpec), 201, `-12-31T15:00:00Z"`)
	s.want(add("a", "@daily", trivialSpec), 409, "ada already has a schedule named a")
	s.want(add("b", "@yearly", trivialSpec), 201)
	s.want(s.call(bob, "DELETE", "/schedules/a", ""), 403, "belongs to ada")
	s.want(s.call(ada, "DELETE", "/schedules/a", ""), 204)
	s.want(s.call(adminToken, "DELETE", "/schedules/b", ""), 204)
	s.want(s.call(ada, "DELETE", "/schedules/b", ""), 404)
	s.want(s.call(adminToken, "GET", "/audit", ""), 200, "addSchedule", "@yearly (Asia/Tokyo)", "deleteSchedule")
}
