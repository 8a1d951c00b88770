package diagnosis

import (
	"fmt"
	"math"
	"time"

	"ringside/spec"
	"ringside/verdict"
)

const (
	// throttledSamples is how often a GPU must be seen throttled for that to be a fault.
	throttledSamples = 3
	// linkErrorsPerMinute is how many retransmissions a link is allowed. A healthy one has almost none.
	linkErrorsPerMinute = 10
	// hotterThanUsual is how many degrees above the typical temperature earn a note.
	hotterThanUsual = 15
)

// Soak is what a device showed under a lasting load.
type Soak struct {
	Seconds float64 `json:"seconds"`
	// TFLOPS is its speed in the last quarter, when it is as hot as it gets.
	TFLOPS float64 `json:"tflops"`

	// Samples counts the driver's answers, from which the rest is taken.
	Samples         int     `json:"samples,omitempty"`
	Throttled       int     `json:"throttled,omitempty"` // samples
	ThrottledFor    string  `json:"throttled_for,omitempty"`
	ThrottledAfter  float64 `json:"throttled_after,omitempty"` // seconds
	Celsius         float64 `json:"celsius,omitempty"`         // the highest
	SlowdownCelsius float64 `json:"slowdown_celsius,omitempty"`
	// Errors has how much each counter rose, by its name in telemetry.
	Errors map[string]float64 `json:"errors,omitempty"`

	counters map[string]float64 // as last seen
}

var soakCounters = []string{spec.TelemetryGPUECCErrors, spec.TelemetryGPUECCCorrected, spec.TelemetryGPUNVLinkErrors, spec.TelemetryGPUPCIeReplays}

// Observe records one driver reading, taken at the given time after the load began.
func (s *Soak) Observe(after time.Duration, state verdict.GPUState) {
	if len(state.Values) == 0 {
		return
	}
	if s.Samples == 0 {
		s.Errors = map[string]float64{}
		s.counters = map[string]float64{}
	}
	s.Samples++
	s.Celsius = max(s.Celsius, state.Values[spec.TelemetryGPUTemperature])
	s.SlowdownCelsius = state.SlowdownCelsius
	if state.Throttled != "" && s.Throttled == 0 {
		s.ThrottledFor = state.Throttled
		s.ThrottledAfter = after.Seconds()
	}
	if state.Throttled != "" {
		s.Throttled++
	}
	for _, name := range soakCounters {
		count, known := state.Values[name]
		last, seen := s.counters[name]
		if known && seen && count > last {
			s.Errors[name] += count - last
		}
		if known {
			s.counters[name] = max(count, last)
		}
	}
}

var linkCounters = []struct{ name, words string }{{spec.TelemetryGPUNVLinkErrors, "NVLink error"}, {spec.TelemetryGPUPCIeReplays, "PCIe replay"}}

func (s *Soak) linkErrorsAllowed() float64 { return linkErrorsPerMinute * math.Ceil(s.Seconds/60) }

func (s *Soak) judge(floor, usualTFLOPS float64) (faults []Fault) {
	if count := s.Errors[spec.TelemetryGPUECCErrors]; count > 0 {
		faults = append(faults, fault(spec.VerdictWrong, "it had %s during the soak", spec.Count(int(count), "uncorrectable memory error")))
	}
	if s.Throttled >= throttledSamples {
		faults = append(faults, fault(spec.VerdictSlow, "it was throttled for %s from %.0f s into the soak, in %d of %d samples, and reached %.0f °C",
			s.ThrottledFor, s.ThrottledAfter, s.Throttled, s.Samples, s.Celsius))
	} else if s.SlowdownCelsius > 0 && s.Celsius >= s.SlowdownCelsius {
		faults = append(faults, fault(spec.VerdictSlow, "it reached %.0f °C during the soak, and slows down at %.0f", s.Celsius, s.SlowdownCelsius))
	}
	for _, counter := range linkCounters {
		if count := s.Errors[counter.name]; count > s.linkErrorsAllowed() {
			faults = append(faults, fault(spec.VerdictSlow, "it had %s in a soak of %.0f s", spec.Count(int(count), counter.words), s.Seconds))
		}
	}
	if s.TFLOPS > 0 && s.TFLOPS < floor*usualTFLOPS {
		faults = append(faults, fault(spec.VerdictSlow, "it ended the soak at %.3g TFLOPS, where %.3g is typical", s.TFLOPS, usualTFLOPS))
	}
	return faults
}

// notes returns observations that fall short of a fault.
func (s *Soak) notes(usualCelsius float64) (notes []string) {
	if s.Samples == 0 {
		return []string{"NVML gave no reading, so the soak judged only results and speed"}
	}
	if s.Throttled > 0 && s.Throttled < throttledSamples {
		notes = append(notes, fmt.Sprintf("throttled for %s in %d of %d samples", s.ThrottledFor, s.Throttled, s.Samples))
	}
	if s.Celsius >= usualCelsius+hotterThanUsual {
		notes = append(notes, fmt.Sprintf("reached %.0f °C, where %.0f is typical", s.Celsius, usualCelsius))
	}
	if count := s.Errors[spec.TelemetryGPUECCCorrected]; count > 0 {
		notes = append(notes, spec.Count(int(count), "corrected memory error")+" during the soak")
	}
	for _, counter := range linkCounters {
		if count := s.Errors[counter.name]; count > 0 && count <= s.linkErrorsAllowed() {
			notes = append(notes, spec.Count(int(count), counter.words)+" during the soak")
		}
	}
	return notes
}
