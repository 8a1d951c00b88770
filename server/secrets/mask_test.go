package secrets

import (
	"testing"

	"ringside/spec"
)

func TestOnlyASpecThatUsesAnOrdinarySecretHasItMasked(t *testing.T) {
	t.Parallel()
	values := map[string]string{"STAGE": "test", "PORT": "8080", "HF_TOKEN": "hf_test0123456789"}
	const script = "pytest 8080 hf_test0123456789"
	for name, c := range map[string]struct {
		spec spec.Spec
		want string
	}{
		"unrelated":             {spec.Spec{}, "pytest 8080 [secret:HF_TOKEN]"},
		"an unrelated variable": {spec.Spec{Env: map[string]string{"MODE": "test"}}, "pytest 8080 [secret:HF_TOKEN]"},
		"asks for it":           {spec.Spec{Secrets: []string{"STAGE"}}, "py[secret:STAGE] 8080 [secret:HF_TOKEN]"},
		"mentions it":           {spec.Spec{Env: map[string]string{"P": "[secret:PORT]"}}, "pytest [secret:PORT] [secret:HF_TOKEN]"},
		"spells it out":         {spec.Spec{Env: map[string]string{"PORT": "8080"}}, "pytest [secret:PORT] [secret:HF_TOKEN]"},
	} {
		s := c.spec
		s.Name = "test of hf_test0123456789"
		s.After = []string{"smoke test"}
		s.Command.Script = script
		maskSpec(&s, values)
		if s.Command.Script != c.want {
			t.Errorf("%s: the command is %q, want %q", name, s.Command.Script, c.want)
		}
		if want := "test of [secret:HF_TOKEN]"; s.Name != want {
			t.Errorf("%s: the name is %q, want %q", name, s.Name, want)
		}
		if s.After[0] != "smoke test" {
			t.Errorf("%s: after names %q, want it unchanged", name, s.After[0])
		}
	}
}

func TestWordsAndNumbersAreOrdinaryAndCredentialsAreNot(t *testing.T) {
	t.Parallel()
	for value, want := range map[string]bool{
		"test": true, "Production": true, "über": true, "us-east": true, "gpt2": true, "10.0.0.1": true,
		"hunter2": false, "xKqPzRtw": false, "correct horse battery": false, "4111111111111111": false, "a\nb\nc\nd": false,
	} {
		if got := isOrdinary(value); got != want {
			t.Errorf("isOrdinary(%q) = %v, want %v", value, got, want)
		}
	}
}
