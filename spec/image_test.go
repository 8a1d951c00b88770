package spec

import (
	"strings"
	"testing"
)

func TestImagesAndMountsThatCannotWorkAreRefusedWithTheReason(t *testing.T) {
	for keys, want := range map[string]string{
		"image: torch.sif":                              "nor the absolute path of a .sif",
		"image: /images/torch.sqsh":                     "convert it with `apptainer build`",
		"image: ubuntu:24.04":                           "neither a reference",
		"image: docker://reg.test/Team/app":             "lower case",
		"image: docker://reg.test/../app":               "is not a reference",
		"image: docker://reg.test/app@sha256:12":        "is not a reference",
		"image: docker://me:hunter2@reg.test/app":       "holds a login",
		"image: /" + strings.Repeat("a", 1000) + ".sif": "longer than 1000 bytes",
		"mounts: [/data]":                               "needs an image",
		"image: /a.sif\nmounts: [data]":                 "absolute paths",
		"image: /a.sif\nmounts: ['/a:/b:z']":            "absolute paths",
		"image: /a.sif\nmounts: ['/a:/']":               "hide the whole image",
		"image: /a.sif\nmounts: ['/a:/c', '/b:/c/']":    "second mount on /c",
		"image: /a.sif\nimage_login: me:hunter2":        "is not a secret's name",
	} {
		_, err := Parse([]byte("kind: command\ncommand: [env]\n" + keys))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.60q gives %v, want %q and no password", keys, err, want)
		}
	}
}

func TestEachFormOfAMountIsRead(t *testing.T) {
	for text, want := range map[string]Mount{
		"/data/":        {"/data", "/data", false},
		"/data:ro":      {"/data", "/data", true},
		"/a,b:/c d":     {"/a,b", "/c d", false},
		"/src:/dst:ro":  {"/src", "/dst", true},
		"/:/the/top:rw": {"/", "/the/top", false},
	} {
		if got, err := ParseMount(text); got != want || err != nil {
			t.Errorf("%s gives %+v and %v, want %+v", text, got, err, want)
		}
	}
}

func TestPyxisSpellingsBecomeImageKeys(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("0", 64)
	for text, want := range map[string]string{
		"reg.test:5000#team/app:v1":     "docker://reg.test:5000/team/app:v1",
		"docker://reg.test#team/app":    "docker://reg.test/team/app",
		"reg.test/team/app:v1" + digest: "docker://reg.test/team/app:v1" + digest,
		"/images/a#b.sif":               "/images/a#b.sif",
		"ubuntu":                        "docker://ubuntu",
		"nvidia/cuda:12":                "docker://nvidia/cuda:12",
		"ubuntu" + digest:               "docker://ubuntu" + digest,
		"ann@reg.test#team/app":         "docker://reg.test/team/app",
		"harbor#team/app":               "docker://harbor:443/team/app",
		"localhost#app":                 "docker://localhost/app",
	} {
		if got, err := ImageFromPyxis(text); got != want || err != nil {
			t.Errorf("%s gives %s and %v, want %s", text, got, err, want)
		}
	}
}

func TestPyxisFilesAndLoginsAreNotTakenForNamesOnDockerHub(t *testing.T) {
	for text, want := range map[string]string{
		"app.sqsh":                      "not a .sif file",
		"images/app.sqsh":               "not a .sif file",
		"./app.sif":                     "absolute path",
		"app.sif":                       "absolute path",
		"ann:hunter2@reg.test#team/app": "holds a login",
	} {
		if _, err := ImageFromPyxis(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", text, err, want)
		}
	}
}

func TestAReferenceWithoutAHostIsOnDockerHub(t *testing.T) {
	for reference, want := range map[string]string{
		"ubuntu:22.04":           "index.docker.io",
		"pytorch/pytorch":        "index.docker.io",
		"docker.io/ubuntu":       "index.docker.io",
		"reg.test:5000/team/app": "reg.test:5000",
		"localhost/app":          "localhost",
	} {
		if got, err := ParseImage(ImageScheme + reference); got.Registry != want || err != nil {
			t.Errorf("%s is on %q, with %v, want %s", reference, got.Registry, err, want)
		}
	}
}

func TestTheLoginForARunsImageGoesToNoOtherRegistry(t *testing.T) {
	for _, test := range []struct{ own, step, want string }{
		{"docker://reg.test/app", "docker://reg.test/other:v2", "LOGIN"},
		{"docker://reg.test/app", "docker://ubuntu", ""},
		{"docker://docker.io/team/app", "docker://ubuntu", "LOGIN"},
		{"", "docker://reg.test/app", "LOGIN"},
		{"/a.sif", "docker://reg.test/app", "LOGIN"},
	} {
		s := Spec{Image: test.own, ImageLogin: "LOGIN"}
		if got := s.ImageLoginFor(test.step); got != test.want {
			t.Errorf("in a run with the image %q, %s gets the login %q, want %q", test.own, test.step, got, test.want)
		}
	}
}
