package rsh

import (
	"strings"
	"testing"
)

func TestOptionsOfSSHAreSkipped(t *testing.T) {
	for line, want := range map[string]string{
		"n1 prted -x": "n1|prted -x",
		"-o PasswordAuthentication=no n1 hostname":  "n1|hostname",
		"-2 -a -x -l ada -p22 ada@n1 -tt -- -ls -l": "n1|-ls -l",
		"-qi key n1 cd /; ls":                       "n1|cd /; ls",
		"n1":                                        "|",
		"-p":                                        "|",
	} {
		if host, script, err := parse(strings.Fields(line)); host+"|"+script != want || (err != nil) != (want == "|") {
			t.Errorf("%s gives %q, %q, %v", line, host, script, err)
		}
	}
}
