// Package junit writes runs as the XML report that CI systems read.
package junit

import (
	"encoding/xml"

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

// Report writes a test suite for each spec, with a case for the run and one for each of its checks.
// runs[i] belongs to specs[i]. Specs without a run never ran, and count as failures.
func Report(specs []spec.Spec, runs []spec.Run) []byte {
	var r report
	for i, s := range specs {
		run := spec.Run{Name: s.Name, Reason: "the suite ended before this run"}
		if i < len(runs) {
			run = runs[i]
		}
		one := suite{Name: run.Name, ID: run.ID, Cases: casesOf(run)}
		for _, c := range one.Cases {
			one.add(c)
			r.add(c)
		}
		r.Suites = append(r.Suites, one)
	}
	text, _ := xml.MarshalIndent(r, "", "  ") // these types always encode
	return append(append([]byte(xml.Header), text...), '\n')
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
