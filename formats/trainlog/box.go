package trainlog

import (
	"bytes"
	"strings"
	"unicode/utf8"
)

// mostBoxBytes bounds the rows of a box that are kept. It has room for about a hundred.
const mostBoxBytes = 4000

// box is a table with a row for each value, as Stable-Baselines3 and OpenAI's loggers print it. Any row may have the step, so all wait for its end.
//
//	| rollout/           |      |
//	|    ep_rew_mean     | 22.1 |
//	| time/              |      |
//	|    total_timesteps | 2048 |
//	-----------------------------
type box struct {
	// Rows is spelled as a line, "name: 1 | name: 2 | ".
	Rows  string `json:"rows,omitempty"`
	Group string `json:"group,omitempty"`
	Step  *int64 `json:"step,omitempty"`
}

func isRule(text []byte) bool { return bytes.HasSuffix(text, []byte("--------")) }

func mayBeOfBox(text []byte) bool {
	text = bytes.TrimRight(text, " \t")
	return isRule(text) || bytes.HasSuffix(text, []byte(" |"))
}

// readBox takes a box's row or the rule that ends it, and reports whether the line was one.
func (r *Reader) readBox(text []byte, emit Emit) bool {
	text = bytes.TrimSpace(text)
	if len(text) == 0 {
		return false
	}
	if r.Box != nil && isRule(text) && text[0] == '-' {
		r.closeBox(emit)
		return true
	}
	name, number, isRow := cutBoxRow(text)
	if !isRow {
		if text[0] != '|' {
			r.Box = nil
		}
		return false
	}
	if r.Box == nil {
		r.Box = &box{}
	}
	r.Box.add(name, number)
	return true
}

// cutBoxRow takes apart "| name | 3 |", or the "| group/ | |" that heads some rows.
func cutBoxRow(text []byte) (name, number string, isRow bool) {
	if text[0] != '|' || bytes.Count(text, []byte("|")) != 3 || !utf8.Valid(text) {
		return "", "", false
	}
	parts := strings.Split(string(text), "|")
	name = strings.TrimSpace(parts[1])
	number = strings.TrimSpace(parts[2])
	if name == "" || !isLetter(name[0]) || len(name) > longestLabel || strings.Contains(name, " ") {
		return "", "", false
	}
	if number == "" {
		return name, "", strings.HasSuffix(name, "/")
	}
	return name, number, numberLength([]byte(number)) == len(number)
}

func (b *box) add(name, number string) {
	switch {
	case name == "time/": // it has no times, but the step and the frame rate
		b.Group = ""
	case number == "":
		b.Group = name
	case name == "total_timesteps", name == keyStep:
		if step := parseNumber([]byte(number)); isStep(step) {
			b.Step = new(int64(step))
		}
	case name != "iterations" && len(b.Rows)+len(number) < mostBoxBytes:
		b.Rows += b.Group + name + ": " + number + " | "
	}
}

// closeBox reads the rows as one line. A box with no step and no epoch is a list of settings.
func (r *Reader) closeBox(emit Emit) {
	b := r.Box
	r.Box = nil
	line := r.newReport()
	line.scan([]byte(b.Rows))
	if b.Step != nil {
		line.step = *b.Step
		line.stepConfidence = globalStep
	}
	if line.stepConfidence == 0 && !line.hasEpoch || line.settings > len(line.values) {
		return
	}
	line.stepLeads = true
	line.epochLeads = line.hasEpoch
	line.settings = 0
	r.readReport(line, nil, -1, emit)
}
