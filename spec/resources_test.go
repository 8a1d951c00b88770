package spec_test

import (
	"encoding/json"
	"strings"
	"testing"

	"ringside/spec"
)

func TestMemoryIsReadAsPeopleWriteItAndSurvivesJSON(t *testing.T) {
	for text, want := range map[string]spec.Memory{
		"16G": 16 << 30, "16GB": 16 << 30, "16Gi": 16 << 30, "16 GiB": 16 << 30, "512m": 512 << 20, "1.5T": 3 << 39, "1M": 1 << 20, "17179869184": 16 << 30,
	} {
		doc, err := spec.Parse([]byte("{kind: command, command: x, memory: " + text + "}"))
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		encoded, err := json.Marshal(doc.Spec)
		if err != nil {
			t.Fatal(err)
		}
		again, err := spec.Parse(encoded)
		if err != nil {
			t.Fatalf("%s: %v", encoded, err)
		}
		if again.Spec.Memory != want {
			t.Errorf("%s is %d bytes, want %d", text, again.Spec.Memory, want)
		}
	}
}

func TestBadCPUsAndMemoryAreRefusedWithTheWayOut(t *testing.T) {
	for keys, want := range map[string]string{
		"memory: 16":                  "write 16G or 16M",
		"memory: 16000":               "write 16000G or 16000M",
		"memory: 16K":                 "at least 1M",
		"memory: -1G":                 "such as 16G",
		"memory: 5000T":               "at most 4096T",
		"memory: 4000T, nodes: 16384": "in all",
		"memory: 0":                   "too small",
		"cpus: 0":                     "at least 1",
		"cpus: 0.5":                   "whole number",
	} {
		_, err := spec.Parse([]byte("{kind: command, command: x, " + keys + "}"))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
}
