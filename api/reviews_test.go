package api

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ringside/spec"
)

func (s *site) upload(content string) string {
	s.t.Helper()
	return decode[spec.Blob](s, s.want(s.call(adminToken, "POST", "/blobs", content), 201)).Ref
}

func gzipped(t *testing.T, content string) string {
	t.Helper()
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	_, err := zipper.Write([]byte(content))
	if err := errors.Join(err, zipper.Close()); err != nil {
		t.Fatal(err)
	}
	return packed.String()
}

func tarOfOneFile(t *testing.T) string {
	t.Helper()
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	if err := errors.Join(archive.WriteHeader(&tar.Header{Name: "train.py"}), archive.Close()); err != nil {
		t.Fatal(err)
	}
	return packed.String()
}

const trainingSpec = "kind: train\ntrain:\n  model: repeated_mlp\n"

func TestAReviewAndASubmissionFindTheSameFaultsAllAtOnce(t *testing.T) {
	s := serve(t)
	ada := s.token("ada", spec.RoleMember)
	s.want(s.call(adminToken, "PUT", "/limits/users/ada", `{"max_priority": 1}`), 204)
	zip := s.upload("PK\x03\x04")
	for text, want := range map[string][]string{
		"kind: bench\ncolour: red\nsecrets: [A, B]\nbench: {min_bytes: 2G, max_bytes: 1G}":  {"colour", "secrets[0]", "secrets[1]", "bench.min_bytes"},
		"kind: diagnose\npriority: 2\ndiagnose: {drain: true}\nafter: [a, 41, 42, group:7]": {"priority", "diagnose.drain", "after[0]", "after[1]", "after[2]", "after[3]"},

		trivialSpec + "workdir: " + zip:                                 {"workdir"},
		trivialSpec + "workdir: " + s.upload(tarOfOneFile(t)):           {"workdir"},
		trivialSpec + "workdir: " + s.upload(gzipped(t, "print(1)")):    {"workdir"},
		trivialSpec + "workdir: " + zip[:len(zip)-8] + "00000000":       {"workdir"},
		trivialSpec + "submit_env: gone\nworkdir: src\nafter: [41]":     {"submit_env", "workdir", "after[0]"},
		trivialSpec + "secrets: [not a name]":                           {"secrets[0]"},
		trivialSpec + "matrix: {A: []}":                                 {"matrix.A"},
		trainingSpec + "  data: {path: " + zip + "}":                    {"train.data.path"},
		trainingSpec + "  resume: 41":                                   {"train.resume"},
		trainingSpec + "  resume: best\n  init: a.safetensors\nnode: 2": {"train.resume", "train.init", "node"},
	} {
		found := decode[spec.Review](s, s.want(s.call(ada, "POST", "/reviews", text), 200)).Errors
		var fields []string
		for _, fault := range found {
			fields = append(fields, fault.Field)
		}
		if !slices.Equal(fields, want) {
			t.Errorf("the review of %q has faults at %v, want %v", text, fields, want)
		}
		for _, route := range []string{"/runs", "/groups"} {
			refusal := decode[spec.Problem](s, s.want(s.call(ada, "POST", route, text), 422))
			if diff := cmp.Diff(found, refusal.Errors); diff != "" {
				t.Errorf("%s refuses %q otherwise than its review: %s", route, text, diff)
			}
		}
	}
	s.want(s.call(ada, "GET", "/runs", ""), 200, `"runs":[]`)
}

func TestAReviewRefusesWhatOnlyAnAdminMayAskFor(t *testing.T) {
	s := serve(t)
	ada := s.token("ada", spec.RoleMember)
	for _, text := range []string{"kind: diagnose\ndiagnose: {drain: true}", trivialSpec + "preflight: true\ndiagnose: {thorough: true}"} {
		s.want(s.call(ada, "POST", "/reviews", text), 200, "only an admin")
		s.want(s.call(ada, "POST", "/runs", text), 403, "only an admin")
		s.want(s.call(adminToken, "POST", "/reviews", text), 200, `"errors":[]`)
	}
}

func TestUploadsAndCheckpointsThatMayWorkAreAccepted(t *testing.T) {
	s := serve(t)
	for _, text := range []string{
		trivialSpec + "workdir: " + s.upload(gzipped(t, tarOfOneFile(t))),
		trivialSpec + "workdir: " + s.upload(gzipped(t, string(make([]byte, 1024)))), // an empty folder
		trainingSpec + "  data: {path: " + s.upload("rows") + "}",
		trainingSpec + "  resume: 1",
		trainingSpec + "  resume: /shared/41",
		trainingSpec + "  resume: 41\n  checkpoint_dir: /shared",
	} {
		s.want(s.call(adminToken, "POST", "/reviews", text), 200, `{"errors":[],"uploads":[]}`)
		s.want(s.call(adminToken, "POST", "/runs", text), 201)
	}
}

func TestAReviewWarnsOfWhatIsUnlikelyToBeMeant(t *testing.T) {
	s := serve(t)
	s.want(s.call(adminToken, "POST", "/runs", trainingSpec), 201)
	s.want(s.call(adminToken, "POST", "/runs/1/cancel", ""), 200)
	for text, want := range map[string]string{
		"kind: bench\nbench: {min_bytes: 1K, max_bytes: 512K}":          "only that size is measured; set factor: 2",
		"kind: bench\nbench: {min_bytes: 1K, max_bytes: 2K, factor: 4}": "use a smaller factor",
		trainingSpec + "  resume: 1":                                    "left no checkpoint",
	} {
		s.want(s.call(adminToken, "POST", "/reviews", text), 200, `"errors":[]`, want)
	}
}
