// Package junit writes runs as the XML report that CI systems read.
package junit

import (
	"encoding/xml"
	"slices"

	"ringside/spec"
)

type (
	report struct {
		XMLName xml.Name `xml:"testsuites"`
		counts
		Suites []suite `xml:"testsuite"`
	}
	suite struct {
		Name string `xml:"name,attr"`
		ID   string `xml:"id,attr,omitempty"`
		counts
		Cases []testCase `xml:"testcase"`
	}
	counts struct {
		Tests    int     `xml:"tests,attr"`
		Failures int     `xml:"failures,attr"`
		Skipped  int     `xml:"skipped,attr"`
		Time     float64 `xml:"time,attr"`
	}
	testCase struct {
		Class   string  `xml:"classname,attr"`
		Name    string  `xml:"name,attr"`
		Time    float64 `xml:"time,attr"`
		Failure *note   `xml:"failure"`
		Skipped *note   `xml:"skipped"`
		Output  string  `xml:"system-out,omitempty"`
	}
	note struct {
		Message string `xml:"message,attr"`
		Type    string `xml:"type,attr,omitempty"`
		Text    string `xml:",chardata"`
	}
)

// Report writes a test suite for each run, with a case for the run and one for each of its checks.
func Report(runs []spec.Run) []byte {
	var r report
	for _, run := range runs {
		one := suite{Name: run.Name, ID: run.ID, Cases: casesOf(run)}
		for _, c := range one.Cases {
			one.add(c)
			r.add(c)
		}
		r.Suites = append(r.Suites, one)
	}
	text, _ := xml.MarshalIndent(r, "", "  ") // these types always encode
	return slices.Concat([]byte(xml.Header), text, []byte("\n"))
}

// GroupReport is [Report] for a group with its runs. A run that has not succeeded yet counts as a failure, and so do the deleted ones that did not.
func GroupReport(group spec.Group) []byte {
	runs := slices.Clone(group.Runs)
	allSucceeded := !slices.ContainsFunc(runs, func(run spec.Run) bool { return run.State != spec.Succeeded })
	if allSucceeded && group.State != spec.Succeeded {
		runs = append(runs, spec.Run{Name: "the group's other runs", Reason: group.Reason})
	}
	return Report(runs)
}

func (n *counts) add(c testCase) {
	n.Tests++
	n.Time += c.Time
	if c.Failure != nil {
		n.Failures++
	} else if c.Skipped != nil {
		n.Skipped++
	}
}

func casesOf(run spec.Run) []testCase {
	whole := testCase{Class: run.Name, Name: "the ranks finish"}
	if run.StartedAt != nil && run.EndedAt != nil {
		whole.Time = run.EndedAt.Sub(*run.StartedAt).Seconds()
	}
	switch cause := run.Cause; {
	case cause != nil && cause.Code != spec.CauseCheckFailed:
		whole.Failure = &note{Message: run.Reason, Type: cause.Code, Text: cause.Advice}
	case cause == nil && run.State != spec.Succeeded:
		whole.Failure = &note{Message: run.Reason}
	}
	cases := []testCase{whole}
	for _, check := range run.Checks {
		c := testCase{Class: run.Name, Name: check.Name}
		switch {
		case check.Skipped:
			c.Skipped = &note{Message: check.Detail}
		case check.Passed:
			c.Output = check.Detail
		default:
			c.Failure = &note{Message: check.Detail, Type: spec.CauseCheckFailed}
		}
		cases = append(cases, c)
	}
	return cases
}
